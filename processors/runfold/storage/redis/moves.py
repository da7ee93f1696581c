"""Moving records, with their index entries, between Redis and the cold tier. No answer changes.

1. Under the move's lease and the database's lock, write the next version of the tier.
2. In one script, if nothing has changed meanwhile, take up that version and delete or restore the records.

Stopped before step 2, nothing has moved, and the next move undoes the version.
"""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from msgspec import msgpack

from runfold.engine.reading import Reader, Scored, together
from runfold.engine.tables import SHARED, Table
from runfold.storage.cold import trees
from runfold.storage.cold.reading import cold_reader, rows_of
from runfold.storage.cold.rows import ArchiveAway, Tier
from runfold.storage.records import decoder
from runfold.storage.redis.lease import Lease
from runfold.storage.redis.reads import hash_of, tier_of
from runfold.storage.redis.store import Store

_LEASE_MS = 3_000
_PATIENCE_SECONDS = 10
_POLL_SECONDS = 0.005
_LARGEST_MOVE = 12_000
"""Records and entries. Redis serves nobody else during a script, and this keeps one to about 30 milliseconds."""
_LARGEST_MOVE_BYTES = 8 << 20

Entry = tuple[str, str, int]
"""Index, member and score."""


class Moving(NamedTuple):
    table: Table[Any]
    key: str
    content: bytes
    entries: list[Entry]


def moving(table: Table[Any], key: str, content: bytes) -> Moving:
    entries = table.entries(key, decoder(table)(content)).items()
    return Moving(table, key, content, [(*entry, score) for entry, score in entries if entry[0][0] != SHARED])


def in_moves(records: Iterator[Moving]) -> Iterator[list[Moving]]:
    """As many at a time as one move should take."""
    move: list[Moving] = []
    size = length = 0
    for record in records:
        move.append(record)
        size, length = size + 1 + len(record.entries), length + len(record.content)
        if size >= _LARGEST_MOVE or length >= _LARGEST_MOVE_BYTES:
            yield move
            move, size, length = [], 0, 0
    if move:
        yield move


def move_out(store: Store, records: Sequence[Moving], shared: Sequence[Entry], filter_bytes: int) -> bool:
    """Return False, with nothing moved, if one of them is no longer in Redis as given."""
    with _turn(store) as lease:
        return _move(lease, tier_of(store), records, shared, filter_bytes)


def move_in(store: Store, keys: Sequence[tuple[Table[Any], str]]) -> set[tuple[Table[Any], str]]:
    """Bring back those that are cold, and return them. Most are not, and only looked so to the filter."""
    brought: set[tuple[Table[Any], str]] = set()
    while cold := _cold_among(store, tier_of(store), keys):
        keys = [(record.table, record.key) for record in cold]
        brought.update(keys)
        with _turn(store) as lease:
            tier = tier_of(store)
            if move := next(in_moves(iter(_cold_among(store, tier, keys))), None):
                _move(lease, tier, move)
    return brought


def _cold_among(store: Store, tier: Tier, keys: Sequence[tuple[Table[Any], str]]) -> list[Moving]:
    if not tier.id:
        return []
    read = cold_reader(tier, partial(store.cold.get, tier))
    rows = read.run(together(read.get(rows_of(table), key) for table, key in keys))
    return [moving(table, *row) for (table, _), row in zip(keys, rows, strict=True) if row]


@contextmanager
def _turn(store: Store) -> Iterator[Lease]:
    lease, give_up_at = Lease(store, "move", _LEASE_MS), time.monotonic() + _PATIENCE_SECONDS
    while not lease.take():
        if time.monotonic() > give_up_at:
            raise ArchiveAway(f"The archive has kept another process waiting for {_PATIENCE_SECONDS} seconds")
        time.sleep(_POLL_SECONDS)
    with lease.held():
        yield lease


class _Overtaken(Exception):
    pass


def _move(
    lease: Lease, before: Tier, records: Sequence[Moving], shared: Sequence[Entry] = (), filter_bytes: int = 0
) -> bool:
    """Only a move out of Redis needs the filter."""
    store, is_out = lease.store, filter_bytes > 0
    entries = [*shared, *(entry for record in records for entry in record.entries)]

    def current() -> Tier:
        if not lease.renew() or tier_of(store) != before:
            raise _Overtaken
        return before

    try:
        with store.cold.next_version(current) as draft:
            read = cold_reader(draft.tier, draft.get)
            read.run(_change_indexes(read, entries, is_out))
            for table, key, content, _ in records:
                read.known(rows_of(table))[key] = None if is_out else (key, content)
                read.put(rows_of(table), key, (key, content) if is_out else None)
            for table, replaced in read.replaced.items():
                for key, old in replaced.items():
                    new, rows = read.known(table)[key], draft.new if old is None else draft.replaced
                    if new != old:
                        rows[draft.tier.row_id(table.name, key)] = None if new is None else msgpack.encode(new)
    except _Overtaken:
        return False
    tier = draft.tier
    if is_out:
        tier = tier._replace(last_out=tier.token, highest_score=max([tier.highest_score, *(one[2] for one in entries)]))
    fields = [str(word) for field in tier._asdict().items() for word in field]
    plan = [(hash_of(table), key, len(content), of_record) for table, key, content, of_record in records]
    header = lease.token, "out" if is_out else "in", before.token, filter_bytes
    contents = b"".join(record.content for record in records)
    return bool(store.call("move", *header, msgpack.encode((fields, plan, shared)), contents))


async def _change_indexes(read: Reader, entries: Sequence[Entry], is_out: bool) -> None:
    by_index: defaultdict[str, list[Scored]] = defaultdict(list)
    for index, member, score in set(entries):
        by_index[index].append((score, member))
    await together(
        trees.change(read, index, *(((), moved) if is_out else (moved, ()))) for index, moved in by_index.items()
    )
