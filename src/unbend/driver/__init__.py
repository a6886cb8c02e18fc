"""The one loop that fits every model, and the solvers that take its steps."""
