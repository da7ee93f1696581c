"""Redacting the archive's events again, by today's rules. The position is saved, so any process can resume."""

from runfold.events.envelopes import Incoming
from runfold.events.redaction import redacted
from runfold.pipeline import wall_clock
from runfold.pipeline.batch import accepted_of
from runfold.storage.sql import events
from runfold.storage.sql.database import Database
from runfold.storage.sql.topics import LOCK

_POSITION = "cleaned up to"


def clean_events(database: Database) -> None:
    """Rewrite each event that holds a secret, and then each compression dictionary that may have sampled one."""
    with database.reading() as session:
        position = int(session.get(_POSITION) or 0)
    now = wall_clock.now()
    for last_id, page in events.pages(database, position):
        changed = {_id_of(one): one for one in page if one.payload and redacted(one.payload) != one.payload}
        with database.writing(LOCK, *events.TABLES) as session:
            for id_, event in changed.items():
                # Redaction may change the job's name. An event that today's rules would reject keeps its old job name.
                job = next((accepted.job for accepted in accepted_of([event], now)), None)
                events.replace(session, id_, redacted(event.payload or b""), job)
            events.make_dictionaries_stale(session, list(changed))
            session.set(_POSITION, b"%d" % last_id)
    while events.scrub(database, now):
        pass


def _id_of(event: Incoming) -> int:
    return int(event.origin.removeprefix("archive:"))


def erase_free_space(database: Database) -> None:
    """Rewrite SQLite's file, whose free pages still hold deleted rows. PostgreSQL's autovacuum reuses its own."""
    with database.reading() as session:
        if not session.is_postgres and session.get(_POSITION) is not None:
            session.run("VACUUM")
            session.run("PRAGMA wal_checkpoint(TRUNCATE)")
