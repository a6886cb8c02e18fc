"""Bayesian regression on given features: `fit_curve`, `fit_linear` and their priors."""
