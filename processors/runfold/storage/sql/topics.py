"""How much of the events topic the archive holds. Positions belong to a topic's id, not its name."""

from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import NamedTuple

from msgspec.structs import astuple

from runfold.errors import Unavailable
from runfold.storage.gaps import GapRecord
from runfold.storage.sql.database import Database, Session

LOCK = "events"
TABLES = (
    """CREATE TABLE IF NOT EXISTS positions (
        topic_id TEXT, partition INTEGER, next_offset BIGINT NOT NULL, saved_at BIGINT NOT NULL,
        PRIMARY KEY (topic_id, partition))""",
    """CREATE TABLE IF NOT EXISTS gaps (
        topic_id TEXT NOT NULL, topic TEXT NOT NULL, partition INTEGER NOT NULL,
        start_offset BIGINT NOT NULL, end_offset BIGINT NOT NULL, found_at BIGINT NOT NULL)""",
)

_STARTED = "archiver started"


class Progress(NamedTuple):
    """A batch's place in the topic: the offsets that follow it, and the offsets at which it starts."""

    topic_id: str
    offsets: Mapping[int, int]
    reached_at: int
    starts: Mapping[int, int] = MappingProxyType({})


def positions(database: Database, topic_id: str) -> dict[int, int]:
    """Return the next offset to archive in each partition that has a saved position."""
    with database.reading(*TABLES) as session:
        return _positions(session, topic_id)


def advance(session: Session, progress: Progress) -> None:
    saved = _positions(session, progress.topic_id)
    if any(saved.get(partition, 0) < start for partition, start in progress.starts.items()):
        raise Unavailable("The archive has gone back, as after a failover, so the topic is read again")
    for partition, offset in progress.offsets.items():
        _save(session, progress.topic_id, partition, max(offset, saved.get(partition, 0)), progress.reached_at)


def has_begun(database: Database) -> bool:
    with database.reading(*TABLES) as session:
        return _has_begun(session)


def begin(database: Database, topic_id: str, starts: Mapping[int, int], unread: Iterable[GapRecord], now: int) -> None:
    """Set a new archive's first positions, and record the `unread` gaps.

    A new archive copies the store's facts, so of the expired records it lacks only those that the store never read.
    """
    with database.writing(LOCK, *TABLES) as session:
        if not _has_begun(session):
            session.insert("gaps", [(topic_id, *astuple(gap)) for gap in unread])
            for partition, start in starts.items():
                _save(session, topic_id, partition, start, now)


def skip(database: Database, topic: str, topic_id: str, partition: int, start: int, now: int) -> None:
    """Move the position up to the partition's `start`, and record the skipped offsets as a gap."""
    with database.writing(LOCK, *TABLES) as session:
        if (saved := _positions(session, topic_id).get(partition, 0)) < start:
            session.insert("gaps", [(topic_id, topic, partition, saved, start, now)])
            _save(session, topic_id, partition, start, now)


def rewind(database: Database, topic_id: str, partition: int, to: int, now: int) -> None:
    with database.writing(LOCK, *TABLES) as session:
        _save(session, topic_id, partition, to, now)


def gaps(database: Database, topic_id: str) -> list[GapRecord]:
    """Return the topic's gaps, newest first."""
    with database.reading(*TABLES) as session:
        rows = session.run("SELECT * FROM gaps WHERE topic_id = ? ORDER BY found_at DESC", topic_id)
    return [GapRecord(*row[1:]) for row in rows]


def expired(database: Database, since: int = 0) -> int:
    """Count the offsets in the gaps that were found after `since`, in any topic."""
    with database.reading(*TABLES) as session:
        [(total,)] = session.run("SELECT sum(end_offset - start_offset) FROM gaps WHERE found_at > ?", since)
    return int(total or 0)


def note_start(database: Database, now: int) -> None:
    with database.writing(LOCK) as session:
        session.set(_STARTED, b"%d" % now)


def attended_at(database: Database, topic_id: str, partitions: list[int]) -> dict[int, int]:
    """Return when each partition's position was last saved, which an idle archiver does too.

    For a partition with no position, give the time at which an archiver last started.
    """
    with database.reading(*TABLES) as session:
        rows = session.run("SELECT partition, saved_at FROM positions WHERE topic_id = ?", topic_id)
        saved, started = {row[0]: row[1] for row in rows}, int(session.get(_STARTED) or 0)
    return {partition: saved.get(partition, started) for partition in partitions}


def _has_begun(session: Session) -> bool:
    return bool(session.run("SELECT 1 FROM positions LIMIT 1"))


def _positions(session: Session, topic_id: str) -> dict[int, int]:
    rows = session.run("SELECT partition, next_offset FROM positions WHERE topic_id = ?", topic_id)
    return {row[0]: row[1] for row in rows}


def _save(session: Session, topic_id: str, partition: int, offset: int, now: int) -> None:
    upsert = """INSERT INTO positions VALUES (?, ?, ?, ?) ON CONFLICT (topic_id, partition)
        DO UPDATE SET next_offset = excluded.next_offset, saved_at = excluded.saved_at"""
    session.run(upsert, topic_id, partition, offset, now)
