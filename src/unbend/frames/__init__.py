"""The model frame: the rows and columns that take part in a fit, encoded as numbers."""
