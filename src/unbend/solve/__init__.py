"""Moments into answers, as pure functions of small arrays."""
