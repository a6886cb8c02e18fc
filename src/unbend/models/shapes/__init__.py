"""What `ace` and `fit` share: the columns of a study, a sum of terms, and one term."""
