"""Typed columns, and what any table must do to give them a chunk at a time."""
