"""The names of its indexes; see engine/keys.py."""

# Indexes: by member.
SCHEMAS = "schemas:"  # dataset name; the key of each distinct schema's content
