"""Building and sending one call of the commit script."""

import secrets
from dataclasses import dataclass, field
from typing import Any

from msgspec import Raw, json, msgpack

from runfold.engine.changes import Change
from runfold.engine.tables import SHARED, Record, Table
from runfold.storage.records import encoded
from runfold.storage.redis.moves import move_in
from runfold.storage.redis.store import Store

_pack = msgpack.Encoder().encode
_to_json = json.Encoder().encode


@dataclass
class Receipt:
    """Counts a batch's commits in Redis too. If the two counts differ, Redis has lost one of them."""

    id: str = field(default_factory=lambda: secrets.token_hex(8))
    calls: int = 0


class Commit:
    """It travels as two arguments, because redis-py spends about a microsecond on each."""

    def __init__(self, none_cold_at: str = "") -> None:
        """`none_cold_at` is the tier's `last_out` when its records were seen not to be cold. It saves a second try."""
        self._none_cold_at = none_cold_at
        self.dirty_keys: set[str] = set()
        self.deferred: list[str] = []
        self.done: list[str] = []
        self.size = 0
        """Records and index entries."""
        self.keys: list[tuple[Table[Any], str]] = []
        self._records: list[Raw] = []
        self._contents: list[bytes] = []
        self._changes: list[tuple[int, str]] = []

    def write(
        self, table: Table[Record], key: str, old: Record | None, new: Record | None, expected: bytes = b""
    ) -> None:
        """Replace `old`, stored as `expected`, and write the difference between their index entries."""
        content, entries = (b"", {}) if new is None else (encoded(table, new), table.entries(key, new))
        removed: Any = ()
        if old is not None and (before := table.entries(key, old)):
            removed = [entry for entry in before.keys() - entries.keys() if entry[0][0] != SHARED]
            entries = dict(entries.items() - before.items())
        self.keys.append((table, key))
        self._records.append(Raw(_pack((table.name, key, len(expected), len(content), removed, entries))))
        self._contents += (expected, content)
        self.size += 1 + len(entries)

    def announce(self, change: Change) -> None:
        """Announce a change, if the record written last is accepted."""
        self._changes.append((len(self._records), _to_json(change).decode()))

    def send(
        self, store: Store, receipt: Receipt | None = None, round_token: str = ""
    ) -> list[tuple[Table[Any], str, bytes]]:
        """Return the facts that had changed since they were read, each as it is stored now.

        Cold records come back to Redis first. After `ArchiveAway`, nothing has been written.
        """
        header = store.access.format, round_token, receipt.id if receipt else "", secrets.randbits(48)
        plan = _pack((self._records, self._changes, self.dirty_keys, self.deferred, self.done))
        contents, none_cold_at = b"".join(self._contents), self._none_cold_at
        brought: set[int] = set()
        while (reply := store.call("commit", *header, plan, contents, none_cold_at, *brought))[:1] == [b"cold"]:
            _, none_cold_at, suspects = reply
            numbers = {self.keys[number - 1]: number for number in suspects}
            brought = brought.difference(suspects).union(numbers[key] for key in move_in(store, list(numbers)))
        if receipt is not None:
            receipt.calls += 1
        return [(*self.keys[number - 1], stored) for number, stored in zip(reply[::2], reply[1::2], strict=True)]
