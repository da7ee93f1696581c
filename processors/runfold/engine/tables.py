"""How a kind of record is declared to the store, which itself knows no rules."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeAlias, TypeVar

from runfold.engine.changes import Change

Record = TypeVar("Record")

Entries: TypeAlias = dict[tuple[str, str], int]
"""Maps (index, member) to a score.

Entries are a function of one record, so the store writes only the difference between the old and the new entries.
"""

SHARED = "^"
"""The prefix of a shared index, in which several records may give the same entry.

A shared entry is never removed, and its score only rises.
"""


@dataclass(frozen=True, eq=False)
class Table(Generic[Record]):
    """A table of records of one type, by key. The records are derived, unless the table is a `FactTable`."""

    name: str
    type: type[Record]
    entries: Callable[[str, Record], Entries] = lambda key, record: {}
    compressed: bool = False
    """Whether to compress the records. That pays if there are many, and each repeats its own times and names."""
    indexed_alike: Callable[[Record, Record], bool] | None = None
    """A quick test that two versions of a record give the same entries, for a table whose entries are slow to make."""
    watchers: list[tuple[str, Callable[[str, Any, Any], Iterable[str]]]] = field(default_factory=list)
    """Each signal's prefix, and how to find its subjects. Signals add themselves; see signals.py."""

    def dirty_keys(self, key: str, old: Record | None, new: Record | None) -> list[str]:
        """List the signals that a change to one record sends, each with its subject."""
        return [prefix + subject for prefix, subjects in self.watchers for subject in subjects(key, old, new)]


@dataclass(frozen=True, eq=False, kw_only=True)
class FactTable(Table[Record]):
    """A table of facts. A fact is what events say about one thing, merged."""

    merge: Callable[[Record, Record], Record]
    change: Callable[[str, Record | None, Record], Change | None] | None = None
    """Gives the change, if any, that the feed announces when a fact changes."""
    recurs: bool = False
    """Whether most events give the same few keys. Under a backlog, such facts are merged in memory for longer."""
    shed: Callable[[str, Record], tuple[Record, "Facts"]] | None = None
    """Splits a fact that has outgrown its record. The facts that it sheds are stored before what is left."""

    def send_on_change(self, dirty_keys: Callable[[str, Record | None, Record], Iterable[str]]) -> None:
        """Have one function find the dirty keys of several signals, which is quicker where they share their tests."""
        self.watchers.append(("", dirty_keys))


Facts: TypeAlias = list[tuple[FactTable[Any], str, Any]]
"""(table, key, fact) triples."""
