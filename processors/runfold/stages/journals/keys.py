"""The names of the indexes of journals."""

# Indexes: by member.
JOURNAL_PAGES = "jour:"  # execution; keys of its pages

# Indexes: derived, by member.
JOURNALS = "journals"
