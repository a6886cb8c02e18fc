"""Rows into sums that merge."""
