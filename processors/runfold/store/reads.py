"""Answering a reader's questions, a round trip at a time."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any

from msgspec import msgpack

from runfold.rules.reading import Members, Newest, Query, Reader
from runfold.rules.tables import Table
from runfold.store.store import Store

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
    words: list[Any] = []
    for table, keys in wanted.items():
        for first in range(0, len(keys), _KEYS_A_COMMAND):
            some = keys[first : first + _KEYS_A_COMMAND]
            words += (len(some), "HMGET", hash_of(table), *some)
    for query in queries:
        words += _command(query)
    replies = iter(store.call("read", *words))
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
            return b"2", b"ZRANGE", query.key, b"0", query.limit - 1 if query.limit > 0 else b"-1"
        # No UTF-8 text holds the byte FF, so it sorts after all that have the prefix.
        low, high = "[" + max(query.prefix, query.start), b"(" + query.prefix.encode() + b"\xff"
        return b"6", b"ZRANGE", query.key, low, high, b"BYLEX", b"LIMIT", b"0", query.limit
    if isinstance(query, Newest):
        if query.at_most is None:
            return b"3", b"ZREVRANGE", query.key, b"0", query.limit - 1 if query.limit > 0 else b"-1", b"WITHSCORES"
        page = b"LIMIT", query.offset, query.limit
        return b"6", b"ZREVRANGEBYSCORE", query.key, query.at_most, b"-inf", b"WITHSCORES", *page
    return b"0", b"ZCARD", query.key


def _answer(query: Query, reply: Any) -> Any:
    if isinstance(query, Members):
        return [member.decode() for member in reply]
    if isinstance(query, Newest):
        return [(int(float(reply[at + 1])), reply[at].decode()) for at in range(0, len(reply), 2)]
    return reply
