"""Generalised additive models: the driver, the search for pairs, cross-validation, and ACE."""
