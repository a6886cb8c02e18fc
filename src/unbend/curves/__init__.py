"""Bayesian linear regression: the state of a curve or a linear model, and its algorithms."""
