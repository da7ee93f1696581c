"""The names of its dirty keys and indexes; see engine/keys.py."""

# Indexes: by member.
CAPTURE_PARTS = "cap:"  # run id; see facts.py
RECORDS = "rec:"  # run id, kind and snapshot id; see facts.py

# Indexes: derived, by member.
CAPTURES_OF_JOB = "caps:"  # job; see captures.py
