"""Formulas with unknown coefficients: read them, search for the best fit, and profile it."""
