"""The table that holds each accepted event once, without its secrets, with the earliest time it was received."""

from collections.abc import Iterator, Sequence
from hashlib import blake2b
from itertools import accumulate, takewhile

from runfold.events.envelopes import Accepted, Incoming
from runfold.events.redaction import redacted
from runfold.events.timestamps import CLOCK_TOLERANCE
from runfold.storage.sql import compression, topics
from runfold.storage.sql.database import Database, Row, Session
from runfold.storage.sql.topics import LOCK, Progress
from runfold.storage.sql.topics import positions as positions
from runfold.times import DAY

TABLES = (
    # `key` is the eventTime and then a digest, so one index finds repeats and times, and grows at its end.
    """CREATE TABLE IF NOT EXISTS events (
        id BIGINT PRIMARY KEY, key BYTES NOT NULL, run BYTES, job BYTES,
        received_at BIGINT NOT NULL, size INTEGER NOT NULL, body BYTES NOT NULL)""",
    "CREATE UNIQUE INDEX IF NOT EXISTS events_by_key ON events (key)",
    "CREATE INDEX IF NOT EXISTS events_by_run ON events (run, key)",
    "CREATE INDEX IF NOT EXISTS events_by_job ON events (job, key)",
    *topics.TABLES,
    compression.TABLE,
)

_LAST_ID = "last event id"
_PAGE_EVENTS = 2_000
_PAGE_BYTES = 8 << 20


def add(database: Database, events: Sequence[Accepted], progress: Progress | None = None) -> tuple[int, int]:
    """Add the events that are new, durably. Return the archive's last id before and after."""
    fresh: dict[bytes, Accepted] = {}
    for event in events:
        payload = redacted(event.payload)
        key = _time_key(event.event_time) + _digest(payload)
        if key not in fresh or event.received_at < fresh[key].received_at:
            fresh[key] = Accepted(payload, *event[1:])
    with database.writing(LOCK, *TABLES) as session:
        for key, received_at in session.run_on_keys("SELECT key, received_at FROM events WHERE key IN (?)", [*fresh]):
            if fresh[key].received_at < min(received_at, fresh[key].event_time - CLOCK_TOLERANCE):
                # This copy changes the event's facts, so it takes a new id, for readers that have passed the old one.
                session.run("DELETE FROM events WHERE key = ?", key)
            elif (again := fresh.pop(key).received_at) < received_at:
                session.run("UPDATE events SET received_at = ? WHERE key = ?", again, key)
        before = int(session.get(_LAST_ID) or 0)
        if fresh:
            _insert(session, fresh, before + 1)
        if progress is not None:
            topics.advance(session, progress)
    return before, before + len(fresh)


def _insert(session: Session, events: dict[bytes, Accepted], first_id: int) -> None:
    """Insert events with consecutive ids.

    Ids are given under the lock and never reused, so they grow in commit order.
    """
    bodies = compression.compress(session, first_id, [event.payload for event in events.values()])
    rows = [
        (id_, key, _name_key(event.run_id), _name_key(event.job), event.received_at, len(event.payload), body)
        for id_, ((key, event), body) in enumerate(zip(events.items(), bodies, strict=True), first_id)
    ]
    session.insert("events", rows)
    session.set(_LAST_ID, b"%d" % rows[-1][0])


def replace(session: Session, id_: int, payload: bytes, job: str | None) -> None:
    """Give an event a new payload, and perhaps a new job. If it then repeats another, keep the first received."""
    for old_key, old_job, received_at in session.run("SELECT key, job, received_at FROM events WHERE id = ?", id_):
        key = old_key[: len(_time_key(0))] + _digest(payload)
        session.run("DELETE FROM events WHERE key = ? AND received_at > ? AND id != ?", key, received_at, id_)
        if session.run("SELECT 1 FROM events WHERE key = ? AND id != ?", key, id_):
            session.run("DELETE FROM events WHERE id = ?", id_)
        else:
            [body] = compression.compress(session, id_, [payload])
            columns = key, old_job if job is None else _name_key(job), len(payload), body
            session.run("UPDATE events SET key = ?, job = ?, size = ?, body = ? WHERE id = ?", *columns, id_)


def make_dictionaries_stale(session: Session, ids: Sequence[int]) -> None:
    """Have `scrub` replace at once every stale dictionary, and those that may have sampled these events."""
    if ids:
        compression.forget(session, ids, 0)
    session.run("UPDATE dictionaries SET stale_since = 0 WHERE stale_since > 0")


def last_id(database: Database) -> int:
    with database.reading() as session:
        return int(session.get(_LAST_ID) or 0)


def pages(
    database: Database, after: int = 0, run_ids: Sequence[str] = (), up_to: int = 2**63 - 1
) -> Iterator[tuple[int, list[Incoming]]]:
    """Yield pages of events in the order they were archived. Each comes with its last id, to pass as `after`."""
    of_runs = f"run IN ({','.join('?' * len(run_ids))}) AND " if run_ids else ""
    while page := _page(database, of_runs + "id > ? AND id <= ? ORDER BY id", *map(_name_key, run_ids), after, up_to):
        after = page[-1][0]
        yield after, [Incoming(payload, f"archive:{id_}", received_at=at) for id_, _, at, payload in page]


def count(database: Database, after: int = 0) -> int:
    with database.reading(*TABLES) as session:
        return int(session.run("SELECT count(*) FROM events WHERE id > ?", after)[0][0])


def exists(database: Database, after: int = 0) -> bool:
    with database.reading(*TABLES) as session:
        return bool(session.run("SELECT 1 FROM events WHERE id > ? LIMIT 1", after))


def next_received_at(database: Database, after: int) -> int | None:
    """Return when the first event after this id was received, or None if there is no such event."""
    with database.reading(*TABLES) as session:
        rows = session.run("SELECT received_at FROM events WHERE id > ? ORDER BY id LIMIT 1", after)
    return rows[0][0] if rows else None


def find(
    database: Database, run_id: str | None, job: str | None, since: int | None, until: int | None
) -> Iterator[list[bytes]]:
    """Yield pages of the matching payloads in order of eventTime, from `since` up to but not including `until`."""
    names = {column: _name_key(name) for column, name in (("run", run_id), ("job", job)) if name is not None}
    condition = "".join(f"{column} = ? AND " for column in names) + "key > ? AND key < ? ORDER BY key"
    after, before = _time_key(-(2**63) if since is None else since), _time_key(2**63 - 1 if until is None else until)
    while page := _page(database, condition, *names.values(), after, before):
        yield [payload for *_, payload in page]
        after = page[-1][1]


def delete_runs(session: Session, run_ids: Sequence[str], up_to: int, now: int) -> None:
    rows, runs = "FROM events WHERE run IN (?) AND id <= ?", list(map(_name_key, run_ids))
    deleted = [id_ for (id_,) in session.run_on_keys(f"SELECT id {rows}", runs, up_to)]
    session.run_on_keys(f"DELETE {rows}", runs, up_to)
    compression.forget(session, deleted, now)


def scrub(database: Database, now: int) -> bool:
    """Take one step of removing deleted events' text from the dictionaries. Return whether there was a step to take.

    A dictionary is left until it has been stale for a day, by when retention may have deleted its other events too.
    """
    with database.writing(LOCK, *TABLES) as session:
        if span := compression.stale_range(session, now - DAY):
            last = _rows(session, "id BETWEEN ? AND ? ORDER BY id DESC", *span)
            compression.split_off(session, span, {id_: payload for id_, *_, payload in last})
    return span is not None


def _page(database: Database, condition: str, *parameters: object) -> list[Row]:
    with database.reading(*TABLES) as session, session.snapshot():
        return _rows(session, condition, *parameters)


def _rows(session: Session, condition: str, *parameters: object) -> list[Row]:
    """Read the id, key, time received and payload of the first page of events that meet the condition."""
    sizes = session.run(f"SELECT size FROM events WHERE {condition} LIMIT ?", *parameters, _PAGE_EVENTS)
    fitting = sum(1 for _ in takewhile(_PAGE_BYTES.__ge__, accumulate(size for (size,) in sizes))) or 1
    rows = session.run(f"SELECT id, key, received_at, body FROM events WHERE {condition} LIMIT ?", *parameters, fitting)
    payloads = compression.decompress(session, [(row[0], row[3]) for row in rows])
    return [(*row[:3], payload) for row, payload in zip(rows, payloads, strict=True)]


def _digest(payload: bytes) -> bytes:
    return blake2b(payload, digest_size=12).digest()


def _time_key(at: int) -> bytes:
    return (at + 2**63).to_bytes(8)


def _name_key(name: str) -> bytes | None:
    """Hash a name, since the name itself may be longer than an index allows."""
    return blake2b(name.encode(), digest_size=12).digest() if name else None
