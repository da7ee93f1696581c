"""Producers whose events come from the future."""

from runfold.rules import indexes
from runfold.rules.tables import FactTable

FAST_CLOCKS = FactTable[tuple[int, int]](
    "fast-clock", tuple[int, int], lambda producer, seen: {(indexes.FAST_CLOCKS, producer): seen[0]}, merge=max
)
"""By namespace and producer: when such an event was last received, and how far ahead it was."""
