"""Opening the tables of aged records, and logging the moves between them and Redis.

A move changes the database first and Redis second, and Redis names the last move that it took part in. So the database
is ahead of Redis during a move, after a crash in the middle of one, and after Redis is restored from a snapshot. The
log lets it undo the moves that Redis does not know of.
"""

import secrets
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import NamedTuple

import zstandard
from msgspec import msgpack

from runfold.errors import Unavailable
from runfold.settings import Settings
from runfold.storage.sql import archive_of
from runfold.storage.sql.aged import AgedTables, Moving
from runfold.storage.sql.database import Database, DatabaseAway, Session

_TABLES = (
    # `used_at` is null once the tier's tables are dropped. The row stays, to show that this is the right archive.
    "CREATE TABLE IF NOT EXISTS aged_tiers (tier TEXT PRIMARY KEY, used_at BIGINT, undone BIGINT NOT NULL)",
    """CREATE TABLE IF NOT EXISTS aged_moves (tier TEXT NOT NULL, move BIGINT NOT NULL, token TEXT NOT NULL,
    made_at BIGINT NOT NULL, records BYTES NOT NULL, PRIMARY KEY (tier, move))""",
)
_LAST_MOVE = (
    "SELECT token, undone FROM aged_moves JOIN aged_tiers USING (tier) WHERE tier = ? ORDER BY move DESC LIMIT 1"
)
_LOCK = "aged"
_READ_SECONDS, _WRITE_SECONDS = 4, 20
_PROBE_EVERY_SECONDS, _PROBE_WAIT_SECONDS = 0.5, 0.2

UNDO_SECONDS = 3 * 86_400
"""How long the log keeps a move, and the database a tier that no store uses."""

_decode_move = msgpack.Decoder(tuple[bool, list[Moving]]).decode


class ArchiveAway(Unavailable):
    """The archive's database cannot be used now. What is in Redis can still be read and changed."""


class OutOfStep(ArchiveAway):
    def __init__(self) -> None:
        super().__init__("The archive is in the middle of taking older runs from Redis, or of giving them back")


class TierLost(Unavailable):
    def __init__(self) -> None:
        super().__init__(
            "The archive lacks the older runs that left Redis. If this lasts, correct RUNFOLD_ARCHIVE_URL. "
            "To change archives, first run `runfold rebuild --archive-after 36500d` with the former setting. "
            "If that archive is gone for good, run `runfold rebuild --forget-older-runs`"
        )


class Tier(NamedTuple):
    """What Redis knows of its aged records. The id is empty until the first move."""

    id: str = ""
    move: int = 0
    token: str = ""
    """Distinguishes this move from undone moves that had the same number."""
    last_out: str = ""
    """The token of the last move that took something out of Redis."""

    def following(self, is_out: bool) -> "Tier":
        token = secrets.token_hex(8)
        return Tier(self.id or secrets.token_hex(4), self.move + 1, token, token if is_out else self.last_out)


class Tiers:
    """Opens the tables of aged records, and is safe to share between threads.

    It connects on first use, and raises `ArchiveAway` while it cannot.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._failure: str | None = None
        """Why the database last failed. This is cleared when the database takes a write again."""
        self._probe: threading.Thread | None = None
        self._probed_at = 0.0
        self._last_seen: tuple[str, int] | None = None
        """The token of the last move, and how many had been undone, when this process last looked."""

    @cached_property
    def _database(self) -> Database | None:
        if database := archive_of(self._settings):
            database.patience, database.reads_by_index = _READ_SECONDS, True
        return database

    def close(self) -> None:
        if database := vars(self).get("_database"):
            database.close()

    @contextmanager
    def reading(self, tier: Tier) -> Iterator[AgedTables]:
        """Open the tables as the move that `tier` names left them.

        Raise `OutOfStep` if another move has happened. That may show only when the block ends.
        """
        with self._session() as session:
            before = self._last_seen
            if before is None or before[0] != tier.token:
                before = _seen_at(session, tier)
            if before is not None:
                yield AgedTables(session, tier.id)
            # If no move was made or undone since the earlier check, all the reads saw the same state.
            self._last_seen = after = _seen_at(session, tier)
        if before is None or after != before:
            raise OutOfStep

    def check(self, tier: Tier) -> bool:
        """Return whether the tables are as the move that `tier` names left them.

        Raise `TierLost` if they never can be.
        """
        if not tier.id:
            return True
        with self._session() as session:
            self._last_seen = seen = _seen_at(session, tier)
        return seen is not None

    def has_had(self, tier: Tier) -> bool:
        with self._session() as session:
            return bool(session.run("SELECT 1 FROM aged_tiers WHERE tier = ?", tier.id))

    def fail_fast(self, tier: Tier) -> None:
        """Raise `ArchiveAway` if the database has failed and not yet recovered.

        A background thread probes for recovery, so the caller waits only briefly.
        """
        is_probing = self._probe is not None and self._probe.is_alive()
        if self._failure and not is_probing and time.monotonic() > self._probed_at + _PROBE_EVERY_SECONDS:
            self._probed_at = time.monotonic()
            self._probe = probe = threading.Thread(target=self._try_a_write, args=[tier], daemon=True)
            probe.start()
            probe.join(_PROBE_WAIT_SECONDS)
        if failure := self._failure:
            raise ArchiveAway(failure)

    def _try_a_write(self, tier: Tier) -> None:
        with suppress(Unavailable), self.writing() as session:
            _note_use(session, tier)

    @contextmanager
    def writing(self) -> Iterator[Session]:
        """Start a transaction in which to make or undo a move. Only one runs at a time."""
        with self._session(writing=True) as session, session.waiting_longer(_WRITE_SECONDS):
            yield session
        self._failure = None

    def tidy(self, tier: Tier, is_live: bool) -> None:
        """Forget old moves. The live generation also drops unused tiers, since only it knows that it is in use."""
        long_ago = int(time.time()) - UNDO_SECONDS
        with self.writing() as session:
            if tier.id:
                _is_in_step(session, tier)
                _note_use(session, tier)
            old = "SELECT max(move) FROM aged_moves WHERE tier = ? AND move <= ? AND made_at < ?"
            [(oldest_needed,)] = session.run(old, tier.id, tier.move, long_ago)
            session.run("DELETE FROM aged_moves WHERE tier = ? AND move < ?", tier.id, oldest_needed or 0)
            unused = "UPDATE aged_tiers SET used_at = NULL WHERE used_at < ? AND tier <> ? RETURNING tier"
            for (tier_id,) in session.run(unused, long_ago, tier.id) if is_live else ():
                AgedTables(session, tier_id).drop()
                session.run("DELETE FROM aged_moves WHERE tier = ?", tier_id)

    @contextmanager
    def _session(self, writing: bool = False) -> Iterator[Session]:
        if (database := self._database) is None:
            raise ArchiveAway("This store's older runs are in its archive: set RUNFOLD_ARCHIVE_URL")
        try:
            with database.writing(_LOCK, *_TABLES) if writing else database.reading(*_TABLES) as session:
                yield session
        except DatabaseAway as error:
            self._failure = str(error)
            raise ArchiveAway(self._failure) from None


def make_move(session: Session, after: Tier, records: Sequence[Moving]) -> AgedTables:
    """Do the database's half of the move that `after` names, and log it."""
    tables, is_out = AgedTables(session, after.id), after.last_out == after.token
    if after.move == 1:
        tables.create()
        session.run("INSERT INTO aged_tiers VALUES (?, 0, 0)", after.id)
    if is_out:
        tables.add(records)
        records = [record._replace(content=b"") for record in records]  # Undoing this only deletes them.
    else:
        tables.remove(records)
    logged = zstandard.compress(msgpack.encode((is_out, records)))
    session.insert("aged_moves", [(after.id, after.move, after.token, int(time.time()), logged)])
    _note_use(session, after)
    return tables


def undo_one_after(session: Session, tier: Tier) -> bool:
    """Undo the last move, if it came after the one that `tier` names. Return whether it did.

    Entries of shared indexes stay, since they are never removed and Redis is about to get them again.
    """
    if not tier.id or _is_in_step(session, tier):
        return False
    last = "SELECT max(move) FROM aged_moves WHERE tier = ?"
    [(logged,)] = session.run(
        f"DELETE FROM aged_moves WHERE tier = ? AND move = ({last}) RETURNING records", tier.id, tier.id
    )
    session.run("UPDATE aged_tiers SET undone = undone + 1 WHERE tier = ?", tier.id)
    was_out, records = _decode_move(zstandard.decompress(logged))
    tables = AgedTables(session, tier.id)
    (tables.remove if was_out else tables.add)(records)
    return True


def _is_in_step(session: Session, tier: Tier) -> bool:
    return _seen_at(session, tier) is not None


def _seen_at(session: Session, tier: Tier) -> tuple[str, int] | None:
    """Return the move's token and the number of moves ever undone, or None if a later move stands."""
    for token, undone in session.run(_LAST_MOVE, tier.id):
        if token == tier.token:
            return token, undone
    if session.run("SELECT token FROM aged_moves WHERE tier = ? AND move = ?", tier.id, tier.move) != [(tier.token,)]:
        raise TierLost
    return None


def _note_use(session: Session, tier: Tier) -> None:
    session.run("UPDATE aged_tiers SET used_at = ? WHERE tier = ? AND used_at IS NOT NULL", int(time.time()), tier.id)
