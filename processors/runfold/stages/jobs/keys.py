"""The names of this stage's indexes; see `Entries` in engine/tables.py."""

# Indexes: derived, by member.
JOBS = "jobs"
HIDDEN_JOBS = "jobs-hidden"
WORKFLOWS = "workflows"
RETIRED_JOBS = "jobs-retired"
RETIRED_WORKFLOWS = "workflows-retired"
CONSUMERS = "in:"  # dataset; the jobs that read it now
PRODUCERS = "out:"  # dataset; the jobs that write it now

# Indexes: derived, by other times.
FAILED_WORKFLOWS = "workflows-failed"  # by the first_seen_at of the newest open failure
FAILED_JOBS = "jobs-failed"  # jobs that are not workflows, scored in the same way
