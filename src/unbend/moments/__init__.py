"""Rows into sums that merge, and the threads that compute them."""
