"""The names of its dirty keys and indexes; see engine/keys.py."""

# Kinds of dirty key.
DIRTY_DATASET = "d"
DIRTY_FACETS = "o"  # its facets changed but not its claims, so its readers may have nothing to learn
DIRTY_PARTITION = "q"  # the key is a dataset name and a partition's id

# Kinds that have nothing but dependents.
DIRTY_WHOLE = "w"  # something that all this dataset's partitions share changed

# Indexes: by the time of the claim; see claim_index.py.

# Indexes: by member.

# Indexes: derived, by member.
DATASETS = "datasets"
RETIRED_DATASETS = "datasets-retired"
DATASETS_WITH_POLICY = "datasets-watched"
DATASETS_WITH_CHANGES = "datasets-changed"
DATASETS_FAILING = "datasets-failing"
STALE_PARTITIONS = "stale:"  # dataset; partition ids
NAMES_WITH_PARTITIONS = "names-parts:"  # dataset; see summaries.py
NAMES_WITH_BUILDS = "names-built:"  # dataset; likewise

# Indexes: derived, datasets with a policy.
DATASETS_DUE = "datasets-due"  # by when they reach their first level
WATCHED_BY_WRITE = "datasets-written"  # by the time of their data

# Indexes: derived, by the time of the latest claim.
NAMES_CLAIMED = "names-w:"  # dataset, part and claimant; names
