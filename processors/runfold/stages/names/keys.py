"""The names of its dirty keys and indexes; see engine/keys.py."""

# Kinds of dirty key.
DIRTY_LINKS = "l"  # the symlinks or rules that touch this dataset name changed
DIRTY_GROUP = "g"  # this name gained or lost an alias

# Kinds that have nothing but dependents.
DIRTY_LISTED = "e"  # an event listed this dataset name for the first time

# Indexes: by member.
LINKED_FROM = "link:"  # dataset name; the names that declare a symlink to it
PARTITIONS = "parts:"  # dataset name; partition ids

# Indexes: derived, by member.
NAMES = "names:"  # canonical name; all the names of a dataset that has several
ALIKE = "alike:"  # a usual spelling; the other names that are spelled so, or that a rule leads there
JOINED_DATASETS = "datasets-joined"  # the names that a rule leads elsewhere
