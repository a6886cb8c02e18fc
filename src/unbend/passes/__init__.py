"""Ways to run a pass over a table's parts: on threads or on a cluster, with its progress."""
