"""The names of its dirty keys and indexes; see engine/keys.py."""

# Kinds of dirty key. Each of the first four, with its key, also names a subject's status.
DIRTY_JOB_CAUSES = "J"
DIRTY_QUALITY = "Q"
DIRTY_LATE = "L"
DIRTY_DIVERGENCE = "N"
DIRTY_SUSPECT = "U"  # this run may have become a cause, or ceased to be one

# Kinds that have nothing but dependents.
DIRTY_COVERED = "H"  # this dataset was derived, or its readers changed
DIRTY_UNWRITTEN = "S"  # this dataset may no longer stop a walk
DIRTY_DROPPED = "D"  # this dataset is dropped or retired, or was until now
DIRTY_OUTPUTS = "O"  # this job was derived
DIRTY_TASK_RUNS = "T"  # this run may have gained or lost a task

# Indexes: by member.
FAILED_TESTS = "tests-failed:"  # dataset name; see failed_tests.py
FAILED_TESTS_OF_RUN = "tests-failed-by:"  # run id

# Indexes: derived, keys of subjects' statuses by member.
OPEN = "incidents"
SUSPECTS = "incident-suspects"  # those with a failure, a stalled run or the like, whoever's incident it is

# Indexes: derived, by time.
STARTS_DUE = "starts-due"  # jobs, by when their next run must start
