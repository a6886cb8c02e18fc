# These folders hold records. Collecting their scripts for doctests would run them.
collect_ignore = ["format1-more", "programs"]
