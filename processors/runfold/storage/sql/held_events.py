"""Events that a server accepted while Kafka or Redis could not take them. Each stays until it has been handed on."""

import secrets
from collections.abc import Sequence
from itertools import accumulate, takewhile

from runfold.storage.sql.database import Database

_TABLE = """CREATE TABLE IF NOT EXISTS held_events (
    id BYTES PRIMARY KEY, size INTEGER NOT NULL, body BYTES NOT NULL)"""
_LOCK = "held events"
_PAGE_EVENTS = 500
_PAGE_BYTES = 8 << 20


def add(database: Database, bodies: Sequence[bytes], now: int) -> None:
    """Store the bodies. They are durable once this returns."""
    batch_id = now.to_bytes(8) + secrets.token_bytes(8)
    rows = [(batch_id + number.to_bytes(4), len(body), body) for number, body in enumerate(bodies)]
    with database.writing(_LOCK, _TABLE) as session:
        session.insert("held_events", rows)


def oldest(database: Database) -> dict[bytes, bytes]:
    """Read a page of the oldest bodies, by their ids."""
    with database.reading(_TABLE) as session:
        sizes = session.run("SELECT size FROM held_events ORDER BY id LIMIT ?", _PAGE_EVENTS)
        if not sizes:
            return {}
        fitting = sum(1 for _ in takewhile(_PAGE_BYTES.__ge__, accumulate(size for (size,) in sizes))) or 1
        return dict(session.run("SELECT id, body FROM held_events ORDER BY id LIMIT ?", fitting))


def forget(database: Database, ids: Sequence[bytes]) -> None:
    with database.writing(_LOCK, _TABLE) as session:
        session.run_on_keys("DELETE FROM held_events WHERE id IN (?)", ids)


def count(database: Database) -> int:
    with database.reading(_TABLE) as session:
        return int(session.run("SELECT count(*) FROM held_events")[0][0])
