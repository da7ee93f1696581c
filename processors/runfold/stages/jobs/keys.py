"""The names of its dirty keys and indexes; see engine/keys.py."""

# Kinds of dirty key.
DIRTY_JOB = "j"

# Kinds that have nothing but dependents.
DIRTY_RETIREMENT = "z"  # this job was retired, or came back
DIRTY_TASKS = "k"  # this workflow listed its tasks
DIRTY_TYPE = "t"  # this job turned from batch to streaming, or back

# Indexes: by time.

# Indexes: by member.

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
FAILED_JOBS = "jobs-failed"  # the same, for the other jobs
