"""Building and sending one call of the commit script."""

import secrets
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from msgspec import Raw, json, msgpack

from runfold.engine.changes import Change
from runfold.engine.signals import URGENT
from runfold.engine.tables import SHARED, Entries, Record, Table
from runfold.storage.records import encoded
from runfold.storage.redis.moves import move_in
from runfold.storage.redis.store import Store

_pack = msgpack.Encoder().encode
_to_json = json.Encoder().encode
_NO_ENTRIES: Entries = {}
_LARGEST_GROUP = 2_000
"""The script reads a group with one command, and Lua can give a command fewer than 8,000 arguments."""


@dataclass
class Receipt:
    """Counts a batch's commits in Redis too. If the two counts differ, Redis has lost one of them."""

    id: str = field(default_factory=lambda: secrets.token_hex(8))
    calls: int = 0


class Commit:
    """The writes for one call of the commit script.

    They are packed into two arguments, because redis-py spends about a microsecond on each argument.
    """

    def __init__(self, none_cold_at: str = "") -> None:
        """Start an empty commit.

        If the caller saw that none of the records is aged, it passes the tier's `last_out` at that time as
        `none_cold_at`. That saves a second try.
        """
        self._none_cold_at = none_cold_at
        self.dirty_keys: set[str] = set()
        self.deferred: dict[str, int] = {}
        """The dirty keys that are left for a later round, each with its turn."""
        self.done: list[str] = []
        self.parked: list[str] = []
        self.size = 0
        """How many records and index entries the commit writes."""
        self.keys: list[tuple[Table[Any], str]] = []
        self._groups: list[tuple[str, list[str], list[int]]] = []
        """Consecutive records of one table, as the table's name, their keys, and the sizes of their contents."""
        self._contents: list[bytes] = []
        self._index_changes: list[Raw] = []
        self._changes: list[tuple[int, str]] = []

    def write(
        self, table: Table[Record], key: str, old: Record | None, new: Record | None, expected: bytes = b""
    ) -> None:
        """Add a write that replaces `old` with `new`, and updates their index entries.

        `expected` is `old` as stored.
        """
        content = b"" if new is None else encoded(table, new)
        if not self._groups or (group := self._groups[-1])[0] != table.name or len(group[1]) == _LARGEST_GROUP:
            self._groups.append(group := (table.name, [], []))
        group[1].append(key)
        group[2].extend((len(expected), len(content)))
        self._contents += (expected, content)
        self.keys.append((table, key))
        self.size += 1
        if old is None or new is None or not (table.indexed_alike and table.indexed_alike(old, new)):
            before = _NO_ENTRIES if old is None else table.entries(key, old)
            if before != (after := _NO_ENTRIES if new is None else table.entries(key, new)):
                self._change_entries(before, after)

    def _change_entries(self, before: Entries, after: Entries) -> None:
        removed = [word for entry in before if entry not in after and entry[0][0] != SHARED for word in entry]
        added = {entry: score for entry, score in after.items() if before.get(entry) != score} if before else after
        # The entries are packed at once, since a large round's would take several times the memory as objects.
        change = len(self.keys), removed, list(chain.from_iterable(added)), list(added.values())
        self._index_changes.append(Raw(_pack(change)))
        self.size += len(added)

    def announce(self, change: Change) -> None:
        """Add a change to the feed, provided that the record which was written last is accepted."""
        self._changes.append((len(self.keys), _to_json(change).decode()))

    def send(
        self, store: Store, receipt: Receipt | None = None, round_token: str = ""
    ) -> list[tuple[Table[Any], str, bytes]]:
        """Run the commit script. Return the facts that had changed since they were read, each as it is stored now.

        Aged records are brought back to Redis first. If this raises `ArchiveAway`, the commit has written nothing.
        """
        header = store.access.format, round_token, receipt.id if receipt else "", secrets.randbits(48)
        urgent = [dirty_key for dirty_key in self.dirty_keys if dirty_key[0] == URGENT]
        deferred = [word for dirty_key, turn in self.deferred.items() for word in (str(turn), dirty_key)]
        work = self.dirty_keys, urgent, deferred, self.done, self.parked
        plan = _pack((self._groups, self._index_changes, self._changes, *work))
        contents, none_cold_at = b"".join(self._contents), self._none_cold_at
        brought: set[int] = set()
        while (reply := store.call("commit", *header, plan, contents, none_cold_at, *brought))[:1] == [b"cold"]:
            _, none_cold_at, suspects = reply
            numbers = {self.keys[number - 1]: number for number in suspects}
            brought = brought.difference(suspects).union(numbers[key] for key in move_in(store, list(numbers)))
        if receipt is not None:
            receipt.calls += 1
        return [(*self.keys[number - 1], stored) for number, stored in zip(reply[::2], reply[1::2], strict=True)]
