"""A column into basis functions. Plain descriptions: `moments` evaluates them on rows."""
