"""Reading the cold tier, and joining its part of an answer to Redis's."""

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

from runfold.engine.index_queries import Count, Members, Newest, Query
from runfold.engine.reading import Reader, Scored
from runfold.engine.tables import Table
from runfold.storage.cold import trees
from runfold.storage.cold.rows import Tier
from runfold.storage.records import decoder

Row = tuple[str, bytes]
"""A record's key, and its content as Redis held it."""


@cache
def rows_of(table: Table[Any]) -> Table[Row]:
    return Table("t:" + table.name, tuple[str, bytes])


def cold_reader(tier: Tier, get: Callable[[Sequence[bytes]], list[bytes | None]]) -> Reader:
    """It reads the tables of `rows_of`, and the trees."""

    def fetch(wanted: Mapping[Table[Any], Sequence[str]], _: Sequence[Query]) -> tuple[list[list[Any]], list[Any]]:
        bodies = iter(get([tier.row_id(table.name, key) for table, keys in wanted.items() for key in keys]))
        return [[(body := next(bodies)) and decoder(table)(body) for _ in keys] for table, keys in wanted.items()], []

    return Reader(fetch)


def is_answered(query: Query, hot: Any, tier: Tier) -> bool:
    """Whether Redis's part is all of it, since all that is cold is older."""
    return isinstance(query, Newest) and len(hot) == query.offset + query.limit and hot[-1][0] > tier.highest_score


async def whole_answer(read: Reader, tier: Tier, query: Query, hot: Any) -> Any:
    """`hot` is a count, or scored entries that no offset has been taken from."""
    if isinstance(query, Count):
        return hot + await trees.count(read, query.key)
    skipped, newest_first = (query.offset, True) if isinstance(query, Newest) else (0, False)
    end = None if query.limit < 0 else skipped + query.limit
    cold = [] if is_answered(query, hot, tier) else await _cold_entries(read, query, end)
    entries = _distinct([*hot, *cold], newest_first)[skipped:end]
    return [member for _, member in entries] if isinstance(query, Members) else entries


async def _cold_entries(read: Reader, query: Query, count: int | None) -> list[Scored]:
    low = high = None
    if isinstance(query, Members) and (query.prefix or query.start):
        low, high = (0, max(query.prefix, query.start)), _after_all_with(query.prefix)
    elif isinstance(query, Newest) and query.at_most is not None:
        high = query.at_most + 1, ""
    limit = -1 if count is None else count
    while True:
        entries = await trees.between(read, query.key, low, high, limit, isinstance(query, Newest))
        if count is None or len(entries) < limit or len({member for _, member in entries}) >= count:
            return entries
        limit *= 2


def _distinct(entries: list[Scored], newest_first: bool) -> list[Scored]:
    """A shared index has a member again each time that it has come back to Redis. Its greatest score counts."""
    scores = {member: score for score, member in sorted(entries)}
    return sorted(((score, member) for member, score in scores.items()), reverse=newest_first)


def _after_all_with(prefix: str) -> Scored | None:
    prefix = prefix.rstrip(chr(sys.maxunicode))
    return (0, prefix[:-1] + chr(ord(prefix[-1]) + 1)) if prefix else None
