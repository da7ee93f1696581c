"""The engine's own dirty keys and indexes. Each feature names its own in a `keys.py`. All are part of the format.

A dirty key is a letter for its kind and then a key; it asks for that thing to be derived again. A fact dirties only
what it names, and derivation finds the rest, mostly through the index of each dirty key's dependents.

An index is ordered by a time and then by member, or by member alone. A name that ends in a colon is completed by the
key in its comment.
"""

DIRTY_POLICIES = "p"

DEPENDENTS = "dep:"  # dirty key; the dirty keys of what was derived from it
DEADLINES = "deadlines"  # dirty keys, by the time to wake them
