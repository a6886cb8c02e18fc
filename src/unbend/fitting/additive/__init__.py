"""Sums of terms, whose form the evidence chooses: what `fit` does."""
