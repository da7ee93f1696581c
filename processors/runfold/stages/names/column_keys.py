"""The names of the indexes of column lineage; see `Entries` in engine/tables.py."""

# Indexes: by member.
DECLARED_READERS = "cols:"  # dataset name; the names whose dataset events take columns from it
