"""The names of its dirty keys and indexes; see engine/keys.py."""

# Kinds of dirty key.
DIRTY_RESTATED = "a"  # a later event gave this dataset name the same facets, which may now beat those of an alias

# Kinds that have nothing but dependents.
DIRTY_LABELS = "b"  # this job's own labels changed, or the jobs above it

# Indexes: derived, by member.
LABELLED_JOBS = "jobs-labelled"
