"""ACE: the transformations of target and predictors that make their relation straight."""
