"""The exact solver for polynomials, splines and planes: a triangular factor, and a normal prior."""
