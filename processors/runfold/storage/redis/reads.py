"""Answering a reader's questions, a round trip at a time, from Redis and the cold tier as one."""

from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from itertools import compress, count
from typing import Any, NamedTuple

from msgspec import msgpack

from runfold.engine.index_queries import Count, Members, Newest, Oldest, Query
from runfold.engine.reading import Reader, Rule, together
from runfold.engine.tables import Table
from runfold.storage.cold.reading import cold_reader, rows_of, whole_answer
from runfold.storage.cold.rows import Tier
from runfold.storage.records import decoder
from runfold.storage.redis.store import Store

_KEYS_A_COMMAND = 2_000

Wanted = Mapping[Table[Any], Sequence[str]]


class Reading(NamedTuple):
    """Redis's part of the answers, until `add_cold` puts in the rest."""

    records: dict[Table[Any], list[bytes | None]]
    answers: list[Any]
    tier: Tier
    facts_wait: bool
    suspect_records: list[tuple[Table[Any], int]]
    suspect_queries: list[int]
    """The positions of those that the cold tier may add to."""


def hash_of(table: Table[Any]) -> str:
    return rows_of(table).name


def reader(store: Store) -> Reader:
    return Reader(partial(fetch, store))


def tier_of(store: Store) -> Tier:
    return read_redis(store, {}).tier


def read_redis(store: Store, wanted: Wanted, queries: Sequence[Query] = ()) -> Reading:
    pages = [(table, first) for table, keys in wanted.items() for first in range(0, len(keys), _KEYS_A_COMMAND)]
    lookups = [("HMGET", hash_of(table), *wanted[table][first : first + _KEYS_A_COMMAND]) for table, first in pages]
    commands = msgpack.encode([*lookups, *map(_command, queries)])
    replies, tier, facts_wait, suspects = store.call("fetch", commands, int(not store.sees_cold))
    reading = Reading({table: [] for table in wanted}, [], _tier(*tier), bool(facts_wait), [], [])
    for (table, _), page in zip(pages, replies, strict=False):
        reading.records[table] += page
    for number, place in zip(suspects[::2], suspects[1::2], strict=True):
        if place:
            table, first = pages[number - 1]
            reading.suspect_records.append((table, first + place - 1))
        else:
            reading.suspect_queries.append(number - 1 - len(pages))
    scored, answers = set(reading.suspect_queries), reading.answers
    answers += replies[len(pages) :]
    for at in compress(count(), answers):  # Most are empty.
        answers[at] = _answer(queries[at], answers[at], at in scored)
    return reading


def add_cold(store: Store, reading: Reading, wanted: Wanted, queries: Sequence[Query] = ()) -> bool:
    """Return whether any record was cold."""
    if not (reading.suspect_records or reading.suspect_queries):
        return False
    read = cold_reader(reading.tier, partial(store.cold.get, reading.tier))

    async def add_record(table: Table[Any], at: int) -> bool:
        if row := await read.get(rows_of(table), wanted[table][at]):
            reading.records[table][at] = row[1]
        return row is not None

    async def add_entries(at: int) -> bool:
        reading.answers[at] = await whole_answer(read, reading.tier, queries[at], reading.answers[at])
        return False

    rules: list[Rule[bool]] = [add_record(*suspect) for suspect in reading.suspect_records]
    return any(read.run(together([*rules, *map(add_entries, reading.suspect_queries)])))


def fetch_stored(
    store: Store, wanted: Wanted, queries: Sequence[Query] = ()
) -> tuple[list[list[bytes | None]], list[Any]]:
    """The records of each table as they are stored, and the answer to each query."""
    add_cold(store, reading := read_redis(store, wanted, queries), wanted, queries)
    return list(reading.records.values()), reading.answers


def fetch(store: Store, wanted: Wanted, queries: Sequence[Query]) -> tuple[list[list[Any]], list[Any]]:
    found, answers = fetch_stored(store, wanted, queries)
    records = [
        [stored and decode(stored) for stored in page] for decode, page in zip(map(decoder, wanted), found, strict=True)
    ]
    return records, answers


def _tier(id_: bytes | None, version: bytes, token: bytes, last_out: bytes, highest_score: bytes) -> Tier:
    return Tier(id_.decode(), int(version), token.decode(), last_out.decode(), int(highest_score)) if id_ else Tier()


def _command(query: Query) -> tuple[Any, ...]:
    if isinstance(query, Members):
        if not query.prefix and not query.start:
            return "ZRANGE", query.key, "0", _last_rank(query.limit)
        low, high = "[" + max(query.prefix, query.start), "(" + query.prefix
        return "ZRANGEBYLEX", query.key, low, high, "LIMIT", "0", str(query.limit)
    if isinstance(query, Newest):
        if query.at_most is None:
            return "ZREVRANGE", query.key, "0", _last_rank(query.limit), "WITHSCORES"
        page = "LIMIT", str(query.offset), str(query.limit)
        return "ZREVRANGEBYSCORE", query.key, str(query.at_most), "-inf", "WITHSCORES", *page
    if isinstance(query, Oldest):
        return "ZRANGE", query.key, "0", _last_rank(query.limit), "WITHSCORES"
    return "ZCARD", query.key


@lru_cache
def _last_rank(limit: int) -> str:
    return str(limit - 1 if limit > 0 else -1)


def _answer(query: Query, reply: Any, with_scores: bool) -> Any:
    if isinstance(query, Count):
        return reply
    if isinstance(query, Members) and (query.prefix or query.start or not with_scores):
        return [(0, member.decode()) for member in reply] if with_scores else list(map(bytes.decode, reply))
    return [(int(float(reply[at + 1])), reply[at].decode()) for at in range(0, len(reply), 2)]
