"""The names of its dirty keys and indexes; see engine/keys.py."""

# Kinds of dirty key.
DIRTY_PROGRESS = "y"  # the key is how many passes are left until new rules have had their whole effect
