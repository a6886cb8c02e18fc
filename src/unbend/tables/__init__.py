"""Files and data frames into typed columns, a chunk at a time."""
