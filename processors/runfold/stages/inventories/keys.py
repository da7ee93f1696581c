"""The names of the indexes of inventories; see `Entries` in engine/tables.py."""

# Indexes: by member.
CAPTURE_PARTS = "cap:"  # run id; see facts.py
RECORDS = "rec:"  # run id, kind and snapshot id; see facts.py
