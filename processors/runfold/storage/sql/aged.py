"""The records that have left Redis, and their index entries, in two ordinary tables.

Each generation of the views has its own pair of tables, called its tier. Keys and members are stored as bytes, since
they may hold a NUL and must sort as Redis sorts them. `tiers.py` opens a tier, and keeps the log of moves.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from hashlib import blake2b
from typing import Any, NamedTuple

import zstandard

from runfold.engine.index_queries import Count, Members, Newest, Query
from runfold.engine.reading import Scored
from runfold.storage.sql.database import Session, hashed

Entry = tuple[str, str, int]
"""An index's name, a member and its score."""

# PostgreSQL cannot index a long value, so only the head of a key or a member is indexed. An index that is ordered by
# time needs less of the member, which only breaks ties there.
_HEAD_BYTES, _HEAD_BYTES_WITH_A_SCORE = 400, 15
_NO_LIMIT = 1 << 62

_ENTRIES_OF_INDEX = "SELECT score, head, tail FROM {} WHERE index_id = ?1"
_OLDEST = f"{_ENTRIES_OF_INDEX} ORDER BY score, head, tail LIMIT ?2"
_NEWEST = f"{_ENTRIES_OF_INDEX} AND score <= ?3 ORDER BY score DESC, head DESC, tail DESC LIMIT ?2"
_BY_MEMBER = f"""{_ENTRIES_OF_INDEX} AND score = 0 AND head BETWEEN ?3 AND ?5
    AND (head > ?3 OR tail >= ?4) AND (head < ?5 OR tail < ?6) ORDER BY head, tail LIMIT ?2"""
_COUNT = "SELECT count(*) FROM {} WHERE index_id = ?1"


class Moving(NamedTuple):
    """A record on its way into or out of Redis."""

    table: str
    key: str
    content: bytes
    """The record as Redis stores it."""
    entries: list[Entry]


class AgedTables:
    """Reads and writes one tier, within its session's transaction."""

    def __init__(self, session: Session, tier_id: str) -> None:
        self._session = session
        self._records, self._entries = f"aged_records_{tier_id}", f"aged_entries_{tier_id}"

    def create(self) -> None:
        run = self._session.run
        run(f"""CREATE TABLE {self._records} (
            kind TEXT NOT NULL, id BYTES NOT NULL, long_key BYTES, content BYTES NOT NULL, PRIMARY KEY (kind, id))""")
        columns = "index_id BIGINT NOT NULL, score BIGINT NOT NULL, head BYTES NOT NULL, tail BYTES NOT NULL"
        if self._session.is_postgres:
            run(f"CREATE TABLE {self._entries} ({columns})")
            run(f"CREATE INDEX ON {self._entries} (index_id, score, head)")
        else:
            run(f"CREATE TABLE {self._entries} ({columns}, PRIMARY KEY (index_id, score, head, tail)) WITHOUT ROWID")

    def drop(self) -> None:
        for table in (self._records, self._entries):
            self._session.run(f"DROP TABLE {table}")

    def contents(self, keys: Sequence[tuple[str, str]]) -> list[bytes | None]:
        """Read the record of each (table, key), or None where the tier has none."""
        statement = f"SELECT content FROM {self._records} WHERE kind = ?1 AND id = ?2"
        found = self._session.select_for_each(statement, [(table, _record_id(key)) for table, key in keys])
        return [zstandard.decompress(rows[0][0]) if rows else None for rows in found]

    def page(self, table: str, after: str | None, size: int) -> list[tuple[str, bytes]]:
        """Read the keys and contents of some of a table's records. Pass the last key to get the next page."""
        statement = f"SELECT coalesce(long_key, id), content FROM {self._records} WHERE kind = ? AND id >= ?"
        start = b"" if after is None else _record_id(after) + b"\0"
        rows = self._session.run(f"{statement} ORDER BY id LIMIT ?", table, start, size)
        return [(key.decode(), zstandard.decompress(content)) for key, content in rows]

    def answers(self, queries: Sequence[Query]) -> list[Any]:
        """Answer each query with a count, or with scored entries in no order. An offset is left to the caller."""
        asked: defaultdict[str, defaultdict[tuple[object, ...], list[int]]] = defaultdict(lambda: defaultdict(list))
        for position, query in enumerate(queries):
            statement, parameters = _as_sql(query)
            asked[statement][parameters].append(position)
        answers: list[Any] = [None] * len(queries)
        for statement, positions in asked.items():
            found = self._session.select_for_each(statement.format(self._entries), list(positions))
            for rows, same in zip(found, positions.values(), strict=True):
                answer = (
                    rows[0][0] if statement is _COUNT else [(at, (head + tail).decode()) for at, head, tail in rows]
                )
                for position in same:
                    answers[position] = answer
        return answers

    def add(self, records: Sequence[Moving]) -> None:
        compressor = zstandard.ZstdCompressor(write_checksum=True)
        rows = []
        for table, key, content, _ in sorted(records):
            id_, whole = _record_id(key), key.encode()
            rows.append((table, id_, None if id_ == whole else whole, compressor.compress(content)))
        self._session.insert(self._records, rows)
        self._add_entries(entry for record in records for entry in record.entries)

    def remove(self, records: Sequence[Moving]) -> None:
        keys = [(record.table, _record_id(record.key)) for record in records]
        self._session.run_for_each(f"DELETE FROM {self._records} WHERE kind = ? AND id = ?", keys)
        self._remove_entries(entry for record in records for entry in record.entries)

    def add_shared(self, entries: Sequence[Entry]) -> None:
        """Add entries of shared indexes. A member that is there already keeps the greater of its two scores."""
        indexes = list({index for index, _, _ in entries})
        pages: list[list[Scored]] = self.answers([Members(index) for index in indexes])
        scores = {(index, member): at for index, page in zip(indexes, pages, strict=True) for at, member in page}
        risen = [entry for entry in entries if entry[:2] not in scores or scores[entry[:2]] < entry[2]]
        self._remove_entries(
            (index, member, scores[index, member]) for index, member, _ in risen if (index, member) in scores
        )
        self._add_entries(risen)

    def _add_entries(self, entries: Iterable[Entry]) -> None:
        self._session.insert(self._entries, _entry_rows(entries))

    def _remove_entries(self, entries: Iterable[Entry]) -> None:
        statement = f"DELETE FROM {self._entries} WHERE index_id = ? AND score = ? AND head = ? AND tail = ?"
        self._session.run_for_each(statement, _entry_rows(entries))


def _record_id(key: str) -> bytes:
    whole = key.encode()
    return whole if len(whole) <= _HEAD_BYTES else whole[:_HEAD_BYTES] + blake2b(whole, digest_size=16).digest()


def _head_and_tail(member: bytes, score: int = 0) -> tuple[bytes, bytes]:
    length = _HEAD_BYTES_WITH_A_SCORE if score else _HEAD_BYTES
    return member[:length], member[length:]


def _entry_rows(entries: Iterable[Entry]) -> list[tuple[int, int, bytes, bytes]]:
    return sorted({(hashed(index), score, *_head_and_tail(member.encode(), score)) for index, member, score in entries})


def _as_sql(query: Query) -> tuple[str, tuple[object, ...]]:
    index_id = hashed(query.key)
    if isinstance(query, Count):
        return _COUNT, (index_id,)
    limit = _NO_LIMIT if query.limit < 0 else query.limit
    if isinstance(query, Newest):
        return _NEWEST, (index_id, limit + query.offset, _NO_LIMIT if query.at_most is None else query.at_most)
    if isinstance(query, Members) and (query.prefix or query.start):
        # No UTF-8 text holds the byte FF, so the upper bound follows every member that has the prefix.
        low, high = max(query.prefix, query.start).encode(), query.prefix.encode() + b"\xff"
        return _BY_MEMBER, (index_id, limit, *_head_and_tail(low), *_head_and_tail(high))
    return _OLDEST, (index_id, limit)
