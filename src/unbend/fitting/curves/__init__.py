"""Models whose form the user gives: polynomials, splines, planes and laws."""
