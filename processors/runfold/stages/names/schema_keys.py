"""The names of the indexes of schemas; see `Entries` in engine/tables.py."""

# Indexes: by member.
SCHEMAS = "schemas:"  # dataset name; the key of each distinct schema's content
