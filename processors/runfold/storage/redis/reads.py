"""Answering a reader's questions, a round trip at a time."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any

from msgspec import msgpack

from runfold.engine.index_queries import Members, Newest, Oldest, Query
from runfold.engine.reading import Reader
from runfold.engine.tables import Table
from runfold.storage.redis.store import Store

_KEYS_A_COMMAND = 2_000


@cache
def decoder(table: Table[Any]) -> Callable[[bytes], Any]:
    return msgpack.Decoder(table.type).decode


def hash_of(table: Table[Any]) -> str:
    return "t:" + table.name


def reader(store: Store) -> Reader:
    return Reader(partial(fetch, store))


def fetch_stored(
    store: Store, wanted: Mapping[Table[Any], Sequence[str]], queries: Sequence[Query] = ()
) -> tuple[list[list[bytes | None]], list[Any]]:
    """The records of each table as they are stored, and the reply to each query."""
    lookups = [
        ("HMGET", hash_of(table), *keys[first : first + _KEYS_A_COMMAND])
        for table, keys in wanted.items()
        for first in range(0, len(keys), _KEYS_A_COMMAND)
    ]
    replies = iter(store.read(*lookups, *map(_command, queries)))
    found = [[one for _ in range(0, len(keys), _KEYS_A_COMMAND) for one in next(replies)] for keys in wanted.values()]
    return found, list(replies)


def fetch(
    store: Store, wanted: Mapping[Table[Any], Sequence[str]], queries: Sequence[Query]
) -> tuple[list[list[Any]], list[Any]]:
    found, replies = fetch_stored(store, wanted, queries)
    records = [
        [stored and decode(stored) for stored in page] for decode, page in zip(map(decoder, wanted), found, strict=True)
    ]
    return records, [reply and _answer(query, reply) for query, reply in zip(queries, replies, strict=True)]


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


def _last_rank(limit: int) -> str:
    return str(limit - 1 if limit > 0 else -1)


def _answer(query: Query, reply: Any) -> Any:
    if isinstance(query, Members):
        return [member.decode() for member in reply]
    if isinstance(query, Newest | Oldest):
        return [(int(float(reply[at + 1])), reply[at].decode()) for at in range(0, len(reply), 2)]
    return reply
