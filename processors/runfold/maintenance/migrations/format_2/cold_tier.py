"""Reading format 2's cold tier, which held old records as versioned rows of the table `cold`.

A row's id is the tier's (4 bytes), a checksum of the record's table (4) and a digest of its key (12). Its body is the
key and the content, compressed, or null once the record has gone back to Redis. Redis's hash `cold` names the tier and
the version to read. The rows of the tier's indexes are not read, since today's indexes are made from the facts.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple
from zlib import crc32

import zstandard
from msgspec import msgpack

from runfold.errors import Unavailable
from runfold.storage.sql.database import Database, Session

_ID_BYTES = 20
_DROPPED = "format 2's tiers"


class Tier(NamedTuple):
    id: bytes
    version: int
    token: bytes
    """The token in the tier's first row. It distinguishes this version from undone ones with the same number."""

    @classmethod
    def named_by(cls, fields: dict[bytes, bytes]) -> "Tier | None":
        if not fields.get(b"id"):
            return None
        return cls(bytes.fromhex(fields[b"id"].decode()), int(fields[b"version"]), fields[b"token"])


class Range(NamedTuple):
    """Some rows of one table: those with an id above `after`, up to `last`."""

    table: str
    after: bytes
    last: bytes


def has_table(session: Session, name: str) -> bool:
    in_postgres, in_sqlite = "SELECT 1 WHERE to_regclass(?) IS NOT NULL", "SELECT 1 FROM sqlite_master WHERE name = ?"
    return bool(session.run(in_postgres if session.is_postgres else in_sqlite, name))


def is_readable(database: Database, tier: Tier) -> bool:
    with database.reading() as session:
        return has_table(session, "cold") and _has_version(session, tier)


def was_here(database: Database, tier: Tier) -> bool:
    """Return whether this database has ever held the tier, and so is the store's own."""
    with database.reading() as session:
        return tier.id in _tier_ids(session)


def drop(session: Session) -> None:
    """Drop the tables. The tiers' ids stay, for a Redis that is restored from before the upgrade."""
    session.set(_DROPPED, msgpack.encode(_tier_ids(session)))
    for table in ("cold", "cold_versions", "cold_tiers"):
        session.run(f"DROP TABLE IF EXISTS {table}")


def _tier_ids(session: Session) -> set[bytes]:
    dropped = msgpack.decode(session.get(_DROPPED) or msgpack.encode([]), type=set[bytes])
    return dropped.union(*session.run("SELECT tier FROM cold_tiers") if has_table(session, "cold_tiers") else ())


def ranges(database: Database, tier: Tier, sizes: Iterable[tuple[str, int]]) -> Iterator[Range]:
    """Divide each table's rows into ranges. `sizes` gives each table's name and the most rows in one range."""
    following = "SELECT id FROM cold WHERE id > ? AND id <= ? ORDER BY id LIMIT ?"
    with database.reading() as session:
        for table, size in sizes:
            after = tier.id + crc32(table.encode()).to_bytes(4)
            end = after.ljust(_ID_BYTES, b"\xff")
            while rows := session.run(following, after, end, size):
                yield Range(table, after, after := rows[-1][0])


def records_in(database: Database, tier: Tier, rows: Range) -> dict[str, bytes]:
    """Return the content of each record, by its key."""
    versions = "SELECT id, body FROM cold WHERE id > ? AND id <= ? AND version <= ? ORDER BY id, version"
    with database.reading() as session, session.snapshot():
        if not _has_version(session, tier):
            raise Unavailable("The archive lost the store's older runs during the upgrade: restore it, and try again")
        latest: dict[bytes, bytes | None] = dict(session.run(versions, rows.after, rows.last, tier.version))
    return dict(msgpack.decode(zstandard.decompress(body), type=tuple[str, bytes]) for body in latest.values() if body)


def _has_version(session: Session, tier: Tier) -> bool:
    latest = "SELECT body FROM cold WHERE id = ? AND version <= ? ORDER BY version DESC LIMIT 1"
    rows = session.run(latest, tier.id.ljust(_ID_BYTES, b"\0"), tier.version)
    return bool(rows and rows[0][0]) and zstandard.decompress(rows[0][0]) == tier.token
