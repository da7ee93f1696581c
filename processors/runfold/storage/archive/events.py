"""Every accepted event once, without its secrets, with the earliest time that it was received."""

from collections.abc import Iterator, Mapping, Sequence
from hashlib import blake2b
from itertools import accumulate, takewhile
from typing import NamedTuple

from runfold.events.redaction import redacted
from runfold.pipeline.batch import Accepted, Incoming
from runfold.storage.archive import compression
from runfold.storage.archive.database import Database, Row, Session

LOCK = "events"
TABLES = (
    # `key` is the eventTime and then a digest, so one index finds repeats and times, and grows at its end.
    """CREATE TABLE IF NOT EXISTS events (
        id BIGINT PRIMARY KEY, key BYTES NOT NULL, run BYTES, job BYTES,
        received_at BIGINT NOT NULL, size INTEGER NOT NULL, body BYTES NOT NULL)""",
    "CREATE UNIQUE INDEX IF NOT EXISTS events_by_key ON events (key)",
    "CREATE INDEX IF NOT EXISTS events_by_run ON events (run, key)",
    "CREATE INDEX IF NOT EXISTS events_by_job ON events (job, key)",
    """CREATE TABLE IF NOT EXISTS positions (
        topic_id TEXT, partition INTEGER, next_offset BIGINT NOT NULL, PRIMARY KEY (topic_id, partition))""",
    compression.TABLE,
)

_LAST_ID = "last event id"
_PAGE_EVENTS = 2_000
_PAGE_BYTES = 8 << 20


class Progress(NamedTuple):
    """How far a topic is archived once a batch is. The batch must start at or before the positions that are saved."""

    topic_id: str
    offsets: Mapping[int, int]


def add(database: Database, events: Sequence[Accepted], progress: Progress | None = None) -> None:
    """Durable once it returns."""
    fresh: dict[bytes, Accepted] = {}
    for event in events:
        payload = redacted(event.payload)
        key = _time_key(event.event_time) + blake2b(payload, digest_size=12).digest()
        if key not in fresh or event.received_at < fresh[key].received_at:
            fresh[key] = Accepted(payload, *event[1:])
    with database.writing(LOCK, *TABLES) as session:
        for key, received_at in session.run_on_keys("SELECT key, received_at FROM events WHERE key IN (?)", [*fresh]):
            if (again := fresh.pop(key).received_at) < received_at:
                session.run("UPDATE events SET received_at = ? WHERE key = ?", again, key)
        if fresh:
            _insert(session, fresh)
        if progress is not None:
            session.run_for_each(
                """INSERT INTO positions VALUES (?, ?, ?) ON CONFLICT (topic_id, partition)
                DO UPDATE SET next_offset = excluded.next_offset WHERE positions.next_offset < excluded.next_offset""",
                [(progress.topic_id, *position) for position in progress.offsets.items()],
            )


def _insert(session: Session, events: dict[bytes, Accepted]) -> None:
    """Ids are given under the lock, and never again, so they grow in the order of commits."""
    first_id = int(session.get(_LAST_ID) or 0) + 1
    bodies = compression.compress(session, first_id, [event.payload for event in events.values()])
    rows = [
        (id_, key, _name_key(event.run_id), _name_key(event.job), event.received_at, len(event.payload), body)
        for id_, ((key, event), body) in enumerate(zip(events.items(), bodies, strict=True), first_id)
    ]
    session.insert("events", rows)
    session.set(_LAST_ID, b"%d" % rows[-1][0])


def pages(database: Database, after: int = 0) -> Iterator[tuple[int, list[Incoming]]]:
    """The events in the order that they were archived. Each page comes with its last id, to give as `after`."""
    while True:
        with database.reading(*TABLES) as session:
            page = _page(session, "id > ? ORDER BY id", after)
        if not page:
            return
        after = page[-1][0]
        yield after, [Incoming(payload, f"archive:{id_}", received_at=at) for id_, _, at, payload in page]


def count(database: Database, after: int = 0) -> int:
    with database.reading(*TABLES) as session:
        return int(session.run("SELECT count(*) FROM events WHERE id > ?", after)[0][0])


def positions(database: Database, topic_id: str) -> dict[int, int]:
    """The next offset to archive in each partition that has been begun."""
    with database.reading(*TABLES) as session:
        rows = session.run("SELECT partition, next_offset FROM positions WHERE topic_id = ?", topic_id)
    return {row[0]: row[1] for row in rows}


def _page(session: Session, condition: str, *parameters: object) -> list[Row]:
    """The id, key, time received and payload of the first events that meet the condition. Empty only if none does."""
    while sizes := session.run(f"SELECT size FROM events WHERE {condition} LIMIT ?", *parameters, _PAGE_EVENTS):
        fitting = sum(1 for _ in takewhile(_PAGE_BYTES.__ge__, accumulate(size for (size,) in sizes)))
        columns = "id, key, received_at, body"
        if rows := session.run(f"SELECT {columns} FROM events WHERE {condition} LIMIT ?", *parameters, fitting or 1):
            payloads = compression.decompress(session, [(row[0], row[3]) for row in rows])
            return [(*row[:3], payload) for row, payload in zip(rows, payloads, strict=True)]
    return []


def _time_key(at: int) -> bytes:
    return (at + 2**63).to_bytes(8)


def _name_key(name: str) -> bytes | None:
    """A name may be longer than an index allows."""
    return blake2b(name.encode(), digest_size=12).digest() if name else None
