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
ATTEMPTS = "try:"  # job; batch runs that name a dataset and have not completed
RUNS_OF_EXECUTION = "exec:"  # job and execution
FAILED_QUERIES = "badq:"  # run id; its FAILED queries

# Run ids by their end. Each ended run is in one of the three.
DEFINING_SUCCESSES = "def:"  # job; completed batch runs that name a dataset
OTHER_SUCCESSES = "ok:"  # job
FAILURES = "bad:"  # job; FAILED and ABORTED

# By the time of the claim; see claim_index.
CLAIMS = "w:"  # scope and claimant; run ids
CLAIMANTS = "^w:"  # scope; whoever has ever claimed it
BUILDS = "built:"  # dataset name; runs whose tests follow

FAST_CLOCKS = "fast-clocks"  # producers, by when an event from the future was last received

# By member.
CHILDREN = "kids:"  # run id; see run_table
TRIES = "tries:"  # run id; see run_table
RUNS_BY_PERIOD = "per:"  # job; see run_table
EARLIER_USES = "uses:"  # run id; see streams
FED_BY_PARTITION = "^pp:"  # dataset name; partitions that a run which named input partitions has claimed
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
RETIRED_JOBS = "jobs-retired"
DATASETS = "datasets"
DATASETS_WITH_POLICY = "datasets-watched"
DATASETS_WITH_CHANGES = "datasets-changed"
DATASETS_FAILING = "datasets-failing"
JOURNALS = "journals"
CONSUMERS = "in:"  # dataset; the jobs that read it now
PRODUCERS = "out:"  # dataset; the jobs that write it now
DEPENDENTS = "dep:"  # mark; the marks whose derivation read it
CAPTURES_OF_JOB = "caps:"  # job; see inventories.placements
FAILED_TASKS = "failed-under:"  # task group; each failed descendant's job digest and id
UNMENDED_TASKS = "open-under:"  # task group; those that keep it open
WAITING_FAILURES = "wait:"  # job, and perhaps a period; see failures
STALE_PARTITIONS = "stale:"  # dataset; partition ids

# Derived: run ids by first_seen_at.
RUNS_WITH_OUTCOME = "outcome:"  # outcome; those whose state alone does not give it
OPEN_FAILURES = "open:"  # job
OTHER_MENDERS = "mend:"  # job; runs that may mend a failure though they have not completed

# Derived, by other times.
FAILED_PERIODS = "periods:"  # job; run ids by period
FAILED_WORKFLOWS = "workflows-failed"  # by the first_seen_at of the newest open failure
FAILED_JOBS = "jobs-failed"  # the same, for the other jobs

# Derived: marks by the time to wake them.
DEADLINES = "deadlines"
