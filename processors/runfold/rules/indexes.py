"""Every index. One that ends in a colon is a family, completed by the key in its comment.

An index is ordered either by a time, then by member, or by member alone. These names are part of the storage format.
"""

# Run ids by first_seen_at.
RUNS_IN_STATE = "state:"  # state
HIDDEN_RUNS_IN_STATE = "hidden:"  # state
RUNS_IN_NAMESPACE = "ns:"  # namespace
RUNS_WITH_EXTERNAL_ID = "ext:"  # external id
RUNS_OF_JOB = "runs:"  # job
WORKFLOW_RUNS = "top:"  # job; runs that are nobody's task
RUNS_WITH_CODE = "code:"  # job; runs with a code version
STREAMS = "stream:"  # job; streaming runs that name a dataset
ATTEMPTS = "try:"  # job; batch runs that name a dataset and are not COMPLETED
RUNS_OF_EXECUTION = "exec:"  # job and execution

# Run ids by ended_at. Each ended run is in one of the three.
DEFINING_SUCCESSES = "def:"  # job; COMPLETED batch runs that name a dataset
OTHER_SUCCESSES = "ok:"  # job
FAILURES = "bad:"  # job; FAILED and ABORTED

# Run ids by the time of the write.
WHOLE_WRITES = "w:"  # dataset name; writes that name no partition
PARTITIONED_WRITES = "wp:"  # dataset name; writes that name some
WRITES_OF_PARTITION = "p:"  # dataset name and partition

# By member.
CHILDREN = "kids:"  # run id; see run_table
LINKED_FROM = "link:"  # dataset name; the names that declare a symlink to it
PARTITIONS = "parts:"  # dataset name; partition ids
DECLARATIONS = "decl:"  # job; keys of its job events' versions
CAPTURE_PARTS = "cap:"  # run id; see inventories.part_entries
RECORDS = "rec:"  # run id, kind and snapshot id; see inventories.part_entries
JOURNAL_PAGES = "jour:"  # execution; keys of its pages

# Derived, by member.
JOBS = "jobs"
HIDDEN_JOBS = "jobs-hidden"
WORKFLOWS = "workflows"
FAILED_WORKFLOWS = "workflows-failed"
DATASETS = "datasets"
DATASETS_WITH_POLICY = "datasets-watched"
DATASETS_WITH_CHANGES = "datasets-changed"
DATASETS_FAILING = "datasets-failing"
JOURNALS = "journals"
CONSUMERS = "in:"  # dataset; the jobs that read it now
PRODUCERS = "out:"  # dataset; the jobs that write it now
DEPENDENTS = "dep:"  # mark; the marks whose derivation read it
CAPTURES_OF_JOB = "caps:"  # job; see inventories.placements

# Derived: marks by the time to wake them.
DEADLINES = "deadlines"
