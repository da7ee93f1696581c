"""Building and sending one call of the commit script."""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from msgspec import json, msgpack

from runfold.rules.changes import Change
from runfold.rules.tables import Record, Table
from runfold.store.reads import hash_of
from runfold.store.store import FORMAT, Store

_pack = msgpack.Encoder().encode
_to_json = json.Encoder().encode


@dataclass
class Receipt:
    """Counts a batch's commits in Redis too. If the two counts differ, Redis has lost one of them."""

    id: str = field(default_factory=lambda: secrets.token_hex(8))
    calls: int = 0


class Commit:
    def __init__(self) -> None:
        self.records: list[tuple[Table[Any], str]] = []
        self.marks: set[str] = set()
        self.words: list[Any] = []
        self._changes: list[Any] = []

    def write(
        self, table: Table[Record], key: str, old: Record | None, new: Record | None, expected: bytes = b""
    ) -> None:
        """Replace `old`, stored as `expected`, and write the difference between their index entries."""
        words = self.words
        entries = {} if new is None else table.entries(key, new)
        removed: Iterable[tuple[str, str]] = ()
        if old is not None and (before := table.entries(key, old)):
            removed = before.keys() - entries.keys()
            entries = {entry: score for entry, score in entries.items() if before.get(entry) != score}
        removals = [word for entry in removed for word in entry]
        words += (hash_of(table), key, expected, b"" if new is None else _pack(new), len(removals) // 2, len(entries))
        words += removals
        for (index, member), score in entries.items():
            words += (index, score, member)
        self.records.append((table, key))

    def announce(self, change: Change) -> None:
        """Announce a change, if the record written last is accepted."""
        self._changes += (len(self.records), _to_json(change))

    def send(
        self, store: Store, receipt: Receipt | None = None, round_token: str = "", ends_round: bool = False
    ) -> list[tuple[Table[Any], str, bytes]]:
        """Return the facts that had changed since they were read, each as it is stored now."""
        header = FORMAT, round_token, int(ends_round), receipt.id if receipt else "", secrets.randbits(48)
        counted_marks, counted_changes = (len(self.marks), *self.marks), (len(self._changes) // 2, *self._changes)
        reply = store.call("commit", *header, *counted_marks, *counted_changes, *self.words)
        if receipt is not None:
            receipt.calls += 1
        return [(*self.records[number - 1], stored) for number, stored in zip(reply[::2], reply[1::2], strict=True)]
