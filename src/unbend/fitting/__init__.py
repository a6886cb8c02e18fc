"""From a table to a fitted model: the choice of its form, the fit, and the checks."""
