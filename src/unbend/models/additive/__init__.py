"""The additive model that `fit` returns."""
