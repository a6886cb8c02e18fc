"""Maximal correlation, its test and its strength, from tables of counts."""
