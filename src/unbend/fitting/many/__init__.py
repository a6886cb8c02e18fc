"""Many curves of one law: one for each level of `by`, or for each subject of `groups`."""
