"""How the store remembers what each derived record was read from, and when its alarm is due."""

from typing import Any, TypeAlias

from runfold.engine.tables import Entries

DEPENDENTS = "dep:"
"""The prefix of an index for each dirty key. The index lists the dirty keys of the derivations that read that key."""
DEADLINES = "deadlines"
"""This index lists dirty keys by the time to wake them."""

Reads: TypeAlias = dict[str, tuple[str, ...]] | None
"""The `reads` field of a derived record: for each derivation's name, the dirty keys of what it read."""


def dependency_entries(key: str, reads: Reads) -> Entries:
    """Give the index entries that lead from what a record's derivations read back to them."""
    if not reads:
        return {}
    return {(DEPENDENTS + one, f"{name}:{key}"): 0 for name, dirty_keys in reads.items() for one in dirty_keys}


def with_reads(reads: Reads, name: str, dirty_keys: set[str]) -> Reads:
    """Replace what one derivation read. The result is `reads` itself if nothing has changed."""
    before: Any = reads.get(name, ()) if reads else ()
    if len(before) == len(dirty_keys) and dirty_keys.issuperset(before):
        return reads
    changed = {**(reads or {}), name: tuple(sorted(dirty_keys))}
    return {one: found for one, found in changed.items() if found} or None
