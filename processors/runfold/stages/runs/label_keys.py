"""The names of its dirty keys and indexes; see engine/keys.py."""

# Kinds of dirty key.
DIRTY_RESTATED = "a"  # a later event gave this dataset name the same facets, which may now beat those of an alias

# Kinds that have nothing but dependents.
DIRTY_LABELS = "b"  # this job's own labels changed, or the jobs above it

# Indexes: derived, by member.
JOBS_WITH_LABEL = "jobs-with:"  # the digest of an owner or a tag; the jobs that have it of their own
JOBS_BELOW = "jobs-below:"  # job; the jobs that inherit its labels
