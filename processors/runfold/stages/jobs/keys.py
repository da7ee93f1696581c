"""The names of its dirty keys and indexes; see engine/keys.py."""

# Kinds of dirty key.
DIRTY_JOB = "j"

# Kinds that have nothing but dependents.
DIRTY_RETIREMENT = "z"  # this job was retired, or came back
DIRTY_TASKS = "k"  # this workflow listed its tasks
DIRTY_TYPE = "t"  # this job turned from batch to streaming, or back

# Indexes: by time.
JOB_EVENTS = "job-events:"  # job
EVER_CONSUMERS = "^in:"  # dataset name; every job that has read it
EVER_PRODUCERS = "^out:"  # dataset name; every job that has written it

# Indexes: by member.
JOB_NAMES = "job-names"  # every name that has a fact
DECLARATIONS = "decl:"  # job; keys of its job events' versions

# Indexes: derived, by member.
JOINED_NAMES = "joined:"  # job; the names that rules lead to it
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
