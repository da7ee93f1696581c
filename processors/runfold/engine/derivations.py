"""A derivation is a rule that keeps one kind of derived record true, with what wakes it."""

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Generic, TypeAlias

from runfold.engine.reading import Rule
from runfold.engine.signals import Signal
from runfold.engine.tables import Entries, Record, Table

if TYPE_CHECKING:
    from runfold.engine.rounds import Round

DEPENDENTS = "dep:"
"""Followed by a dirty key, this index lists the dirty keys of the derivations that read it."""
DEADLINES = "deadlines"
"""This index lists dirty keys by the time to wake them."""

Reads: TypeAlias = dict[str, tuple[str, ...]] | None
"""The `reads` field of a derived record: for each derivation's name, the dirty keys of what it read."""

Follow: TypeAlias = Callable[["Round", set[str]], Rule[Iterable[str]]]
"""Finds the keys to derive again, given the subjects of a signal."""


class Derivation(Signal, Generic[Record]):
    """Derives the records of `table`, or some of their fields, one key at a time.

    `rule` gets the round, the key and the present record, and returns the new record or None. It must not change the
    record that it is given. It is run again when:

    - a recorded signal that it read is sent. The engine keeps those in the record's `reads` field;
    - one of its `inputs` is sent. Each has a function that finds the keys, or None if the subjects are the keys;
    - its own dirty key is sent, as by an alarm.

    A derivation with no `rule` only collects keys, for a stage that derives them together.
    """

    def __init__(
        self,
        name: str,
        table: Table[Record],
        rule: Callable[["Round", str, Record | None], Rule[Record | None]] | None = None,
        inputs: Mapping[Signal, Follow | None] | None = None,
    ) -> None:
        super().__init__(name)
        self.table, self.rule, self.inputs = table, rule, dict(inputs or {})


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
