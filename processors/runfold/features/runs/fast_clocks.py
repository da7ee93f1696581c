"""Producers whose events come from the future."""

from runfold.engine.tables import FactTable
from runfold.features.runs import keys as run_keys

FAST_CLOCKS = FactTable[tuple[int, int]](
    "fast-clock", tuple[int, int], lambda producer, seen: {(run_keys.FAST_CLOCKS, producer): seen[0]}, merge=max
)
"""By namespace and producer: when such an event was last received, and how far ahead it was."""
