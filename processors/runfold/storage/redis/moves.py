"""Moving records, with their index entries, between Redis and the database. No answer changes.

1. Under the lease on moves, add the records to the database or delete them from it.
2. In one script, if none has changed meanwhile, delete them from Redis or restore them there.

If step 2 does not happen, whoever next needs the database undoes step 1.
"""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from msgspec import json, msgpack

from runfold.engine.index_queries import Count, Newest
from runfold.engine.tables import SHARED, Table
from runfold.storage.records import decoder
from runfold.storage.redis.aged_indexes import AgedPart, decode_part
from runfold.storage.redis.lease import Lease
from runfold.storage.redis.reads import MOVE_LEASE_MS, MOVE_POLL_SECONDS, between_moves, tier_of, undo_unknown_moves
from runfold.storage.redis.store import Store
from runfold.storage.sql.aged import AgedTables, Entry, Moving
from runfold.storage.sql.tiers import ArchiveAway, Tier, make_move, undo_one_after

_PATIENCE_SECONDS = 10
_INDEXES_A_COMMAND = 2_000
_LARGEST_MOVE = 12_000
"""The most records and entries in one move. Redis serves nobody else during a script, and this takes about 30 ms."""
_LARGEST_MOVE_BYTES = 8 << 20

Key = tuple[Table[Any], str]


def moving(table: Table[Any], key: str, content: bytes) -> Moving:
    entries = table.entries(key, decoder(table)(content)).items()
    return Moving(table.name, key, content, [(*entry, score) for entry, score in entries if entry[0][0] != SHARED])


def in_moves(records: Iterator[Moving]) -> Iterator[list[Moving]]:
    """Group the records into lists that are each small enough for one move."""
    move: dict[tuple[str, str], Moving] = {}
    size = length = 0
    for record in records:
        move[record.table, record.key] = record  # A scan may give a record twice.
        size, length = size + 1 + len(record.entries), length + len(record.content)
        if size >= _LARGEST_MOVE or length >= _LARGEST_MOVE_BYTES:
            yield list(move.values())
            move, size, length = {}, 0, 0
    if move:
        yield list(move.values())


def move_out(store: Store, records: Sequence[Moving], shared: Sequence[Entry], filter_bytes: int) -> None:
    """Move the records to the database, with the given entries of shared indexes. Skip any record that has changed."""
    with _turn(store) as lease:
        # Under the lease nothing else leaves Redis, so a record that is there is not in the database.
        while (records := _unchanged(store, records)) or shared:
            if _move(lease, tier_of(store), records, shared, filter_bytes) or shared or not lease.renew():
                return
            undo_unknown_moves(lease)


def move_in(store: Store, keys: Sequence[Key]) -> set[Key]:
    """Bring back any of these records that have left Redis, and return their keys."""
    store.cold.fail_fast(tier_of(store))
    brought: set[Key] = set()

    def still_aged() -> list[Key]:
        return list(_aged_among(store, tier_of(store), keys))

    while keys := between_moves(store, still_aged):
        brought.update(keys)
        with _turn(store) as lease:
            tier = tier_of(store)
            records = (moving(*key, content) for key, content in _aged_among(store, tier, keys).items())
            if move := next(in_moves(records), None):
                _move(lease, tier, move)
    return brought


def _aged_among(store: Store, tier: Tier, keys: Sequence[Key]) -> dict[Key, bytes]:
    if not tier.id:
        return {}
    with store.cold.reading(tier) as tables:
        contents = tables.contents([(table.name, key) for table, key in keys])
    return {key: content for key, content in zip(keys, contents, strict=True) if content is not None}


def _unchanged(store: Store, records: Sequence[Moving]) -> list[Moving]:
    stored = store.read(*(("HGET", "t:" + record.table, record.key) for record in records))
    return [record for record, content in zip(records, stored, strict=True) if content == record.content]


@contextmanager
def _turn(store: Store) -> Iterator[Lease]:
    """Take the lease on moves, and bring the database into step with Redis."""
    lease, give_up_at = Lease(store, "move", MOVE_LEASE_MS), time.monotonic() + _PATIENCE_SECONDS
    while not lease.take():
        if time.monotonic() > give_up_at:
            raise ArchiveAway(f"The archive has kept another process waiting for {_PATIENCE_SECONDS} seconds")
        time.sleep(MOVE_POLL_SECONDS)
    with lease.held():
        undo_unknown_moves(lease)
        yield lease


def _move(
    lease: Lease, before: Tier, records: Sequence[Moving], shared: Sequence[Entry] = (), filter_bytes: int = 0
) -> bool:
    """Make the move that follows `before`, and return whether Redis took it. Only a move out sizes the filter."""
    store, is_out = lease.store, filter_bytes > 0
    growth = Counter(index for record in records for index, _, _ in record.entries)
    growth.update(index for index, _, _ in shared)
    after, sizes = before.following(is_out), _known_sizes(store, list(growth))
    # Step 1.
    with store.cold.writing() as session:
        if not lease.renew() or tier_of(store) != before or undo_one_after(session, before):
            return False
        tables = make_move(session, after, records)
        tables.add_shared(shared)
        sizes = {index: size + (growth[index] if is_out else -growth[index]) for index, size in sizes.items()}
        parts = _aged_parts(tables, list(growth), sizes)
    # Step 2.
    fields = [str(word) for field in after._asdict().items() for word in field]
    plan = [(table, key, len(content), entries) for table, key, content, entries in records]
    summaries = [(index, part.size, json.encode(part).decode()) for index, part in parts.items()]
    header = lease.token, "out" if is_out else "in", before.token, filter_bytes
    contents = b"".join(record.content for record in records)
    return bool(store.call("move", *header, msgpack.encode((fields, plan, shared, summaries)), contents))


def _known_sizes(store: Store, indexes: list[str]) -> dict[str, int]:
    """Read how many aged entries each index has, where Redis has a summary that says."""
    starts = range(0, len(indexes), _INDEXES_A_COMMAND)
    pages = store.read(*(("HMGET", "cold-indexes", *indexes[at : at + _INDEXES_A_COMMAND]) for at in starts))
    summaries = zip(indexes, (summary for page in pages for summary in page), strict=True)
    return {index: decode_part(summary).size for index, summary in summaries if summary and index[0] != SHARED}


def _aged_parts(tables: AgedTables, indexes: list[str], sizes: dict[str, int]) -> dict[str, AgedPart]:
    uncounted = [index for index in indexes if index not in sizes]
    sizes = sizes | dict(zip(uncounted, tables.answers([Count(index) for index in uncounted]), strict=True))
    tops = tables.answers([Newest(index) for index in indexes])
    return {index: AgedPart(sizes[index], max(top, default=None)) for index, top in zip(indexes, tops, strict=True)}
