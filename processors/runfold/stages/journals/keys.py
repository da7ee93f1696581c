"""The names of its dirty keys and indexes; see engine/keys.py."""

# Kinds of dirty key.
DIRTY_JOURNAL = "n"

# Indexes: by member.
JOURNAL_PAGES = "jour:"  # execution; keys of its pages

# Indexes: derived, by member.
JOURNALS = "journals"
