# Each folder here is a record. Collecting its scripts for doctests would run them.
collect_ignore_glob = ["*/*"]
