"""The names of the indexes of labels."""

# Indexes: derived, by member.
JOBS_WITH_LABEL = "jobs-with:"  # the digest of an owner or a tag; the jobs that have it of their own
JOBS_BELOW = "jobs-below:"  # job; the jobs that inherit its labels
