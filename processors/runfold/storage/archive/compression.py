"""Each event is compressed alone, so that it can be read and deleted alone, against a dictionary of recent ones.

A dictionary serves a range of event ids. Ranges double in length up to a limit, which follows producers as they change.
"""

import sys
from collections.abc import Sequence
from functools import lru_cache

from runfold.storage.archive.database import Session

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

TABLE = """CREATE TABLE IF NOT EXISTS dictionaries (
    first_id BIGINT PRIMARY KEY, last_id BIGINT NOT NULL, content BYTES NOT NULL)"""

_DICTIONARY_BYTES = 256 << 10
_SAMPLE_BYTES = 16 << 10
_RECENT_EVENTS = 500
_LONGEST_RANGE = 100_000
_OPTIONS: dict[int, int] = {zstd.CompressionParameter.checksum_flag: 1}


def compress(session: Session, first_id: int, payloads: Sequence[bytes]) -> list[bytes]:
    """For the events that take the ids from `first_id` on, in the transaction that adds them."""
    last_id, content = _dictionary_at(session, first_id)
    if first_id > last_id:
        content = zstd.compress(_samples([*_recent(session, first_id), *payloads]))
        last_id = first_id + len(payloads) - 1
        last_id += min(last_id, _LONGEST_RANGE)
        session.run("INSERT INTO dictionaries VALUES (?, ?, ?)", first_id, last_id, content)
    elif first_id + len(payloads) - 1 > last_id:
        room = last_id - first_id + 1
        return compress(session, first_id, payloads[:room]) + compress(session, last_id + 1, payloads[room:])
    compressor = zstd.ZstdCompressor(options=_OPTIONS, zstd_dict=_loaded(content).as_digested_dict)
    return [compressor.compress(payload, compressor.FLUSH_FRAME) for payload in payloads]


def decompress(session: Session, rows: Sequence[tuple[int, bytes]]) -> list[bytes]:
    """Each row is an event's id and body."""
    payloads, last_id = {}, 0
    for id_, body in sorted(rows):
        if id_ > last_id:
            last_id, content = _dictionary_at(session, id_)
            dictionary = _loaded(content)
        payloads[id_] = zstd.decompress(body, dictionary)
    return [payloads[id_] for id_, _ in rows]


def delete_unused(session: Session) -> None:
    """A dictionary is made of events, so it goes with the last one that needs it."""
    in_use = "SELECT 1 FROM events WHERE id BETWEEN first_id AND last_id"
    session.run(f"DELETE FROM dictionaries WHERE NOT EXISTS ({in_use})")


def _dictionary_at(session: Session, id_: int) -> tuple[int, bytes]:
    latest = "SELECT last_id, content FROM dictionaries WHERE first_id <= ? ORDER BY first_id DESC LIMIT 1"
    return next(iter(session.run(latest, id_)), (0, b""))


@lru_cache(maxsize=16)
def _loaded(content: bytes) -> zstd.ZstdDict:
    return zstd.ZstdDict(zstd.decompress(content), is_raw=True)


def _recent(session: Session, before: int) -> list[bytes]:
    small = "SELECT id, body FROM events WHERE id >= ? AND size <= ? ORDER BY id"
    return decompress(session, session.run(small, before - _RECENT_EVENTS, _SAMPLE_BYTES))


def _samples(payloads: Sequence[bytes]) -> bytes:
    size = sum(min(len(payload), _SAMPLE_BYTES) for payload in payloads)
    step = size // _DICTIONARY_BYTES + 1
    return b"".join(payload[:_SAMPLE_BYTES] for payload in payloads[::step])[-_DICTIONARY_BYTES:]
