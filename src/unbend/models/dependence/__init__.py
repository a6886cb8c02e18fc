"""Maximal correlation: for one pair of columns, and as a scan of a whole table."""
