"""The names of this stage's indexes; see `Entries` in engine/tables.py."""

# The names of the derivations that other modules must know before those are declared.
HOLDINGS = "holdings"
LATENESS = "lateness"

# Indexes: derived, by member.
DATASETS = "datasets"
RETIRED_DATASETS = "datasets-retired"
DATASETS_WITH_POLICY = "datasets-watched"
DATASETS_WITH_CHANGES = "datasets-changed"
DATASETS_FAILING = "datasets-failing"
STALE_PARTITIONS = "stale:"  # dataset; partition ids
NAMES_WITH_PARTITIONS = "names-parts:"  # dataset; see many_names.py
NAMES_WITH_BUILDS = "names-built:"  # dataset; see many_names.py

# Indexes: derived, datasets with a policy.
DATASETS_DUE = "datasets-due"  # by when they reach their first level
WATCHED_BY_WRITE = "datasets-written"  # by the time of their data

# Indexes: derived, by the time of the latest claim.
NAMES_CLAIMED = "names-w:"  # dataset, part and claimant; names
