"""Versioned rows in SQL. A version adds rows and hides none, so earlier versions stay readable for a while."""

import secrets
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from hashlib import blake2b
from typing import NamedTuple
from zlib import crc32

from runfold.errors import Unavailable
from runfold.settings import Settings
from runfold.storage.sql import archive_of
from runfold.storage.sql.database import Database, Session
from runfold.storage.zstd import zstd

_TABLES = (
    # An id is the tier's, a checksum of the kind and a digest of the key. A null body says that the row was deleted.
    """CREATE TABLE IF NOT EXISTS cold (
    id BYTES NOT NULL, version BIGINT NOT NULL, body BYTES, PRIMARY KEY (id, version))""",
    """CREATE TABLE IF NOT EXISTS cold_versions (tier BYTES NOT NULL, version BIGINT NOT NULL, made_at BIGINT NOT NULL,
    new_ids BYTES NOT NULL, replaced_ids BYTES NOT NULL, PRIMARY KEY (tier, version))""",
    "CREATE TABLE IF NOT EXISTS cold_tiers (tier BYTES PRIMARY KEY, used_at BIGINT NOT NULL)",
)
_LATEST = "SELECT body FROM cold WHERE id = {} AND version <= ? ORDER BY version DESC LIMIT 1"
_LOCK = "cold"
_ID_BYTES = 20
_ROWS_A_DELETION = 10_000
_CACHE_BYTES = 16 << 20
_VERSIONS_A_COLLECTION = 20
_DELETED = 1 << 62
"""In place of when a tier was used. Its row stays, to show that this is the right archive."""

REPLACED_VERSIONS_STAY_SECONDS = 3_600
UNUSED_TIERS_STAY_SECONDS = 3 * 86_400


class ArchiveAway(Unavailable):
    """What is in Redis can still be read and changed."""


class TierLost(Unavailable):
    def __init__(self) -> None:
        super().__init__(
            "The archive lacks the older runs that left Redis. If this lasts, correct RUNFOLD_ARCHIVE_URL. "
            "To change archives, first run `runfold rebuild --archive-after 36500d` with the former setting. "
            "If that archive is gone for good, run `runfold rebuild --forget-older-runs`"
        )


class Tier(NamedTuple):
    """What Redis knows of its cold tier. It has none until the first move."""

    id: str = ""
    version: int = 0
    token: str = ""
    """Tells this version from others of its number, which were undone."""
    last_out: str = ""
    """The token of the last version that took something out of Redis."""
    highest_score: int = 0

    @property
    def prefix(self) -> bytes:
        return bytes.fromhex(self.id)

    def row_id(self, kind: str, key: str) -> bytes:
        return self.prefix + crc32(kind.encode()).to_bytes(4) + blake2b(key.encode(), digest_size=12).digest()

    @property
    def token_row(self) -> bytes:
        """It is the tier's first row, and so the first to be deleted."""
        return self.prefix.ljust(_ID_BYTES, b"\0")


class Draft(NamedTuple):
    """The next version. It is written when the block that yielded it ends."""

    tier: Tier
    get: Callable[[Sequence[bytes]], list[bytes | None]]
    new: dict[bytes, bytes | None]
    replaced: dict[bytes, bytes | None]


class ColdRows:
    """Safe to share between threads. It connects on first use."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._cache = _Cache("")

    @cached_property
    def _database(self) -> Database | None:
        return archive_of(self._settings)

    def close(self) -> None:
        if database := vars(self).get("_database"):
            database.close()

    def get(self, tier: Tier, ids: Sequence[bytes]) -> list[bytes | None]:
        if (cache := self._cache).token != tier.token or cache.size > _CACHE_BYTES:
            cache = self._cache = _Cache(tier.token)
        if missing := [id_ for id_ in ids if id_ not in cache.bodies]:
            with self._session() as session:
                found = _select(session, tier, missing)
            cache.bodies.update(zip(missing, found, strict=True))
            cache.size += sum(150 + len(body or b"") for body in found)
        return [_unpacked(cache.bodies[id_]) for id_ in ids]

    def page(self, tier: Tier, kind: str, after: bytes, size: int = 2_000) -> tuple[list[bytes], bytes | None]:
        """Rows of one kind, and the id to go on after, or None at the end."""
        start = tier.row_id(kind, "")[:8]
        following = "SELECT DISTINCT id FROM cold WHERE id > ? AND id <= ? ORDER BY id LIMIT ?"
        with self._session() as session:
            ids = [id_ for (id_,) in session.run(following, max(start, after), _last_id(start), size)]
            bodies = list(filter(None, map(_unpacked, _select(session, tier, ids))))
        return bodies, ids[-1] if len(ids) == size else None

    def check(self, tier: Tier) -> None:
        """Raise `TierLost` unless this version can be read."""
        if tier.id:
            with self._session() as session:
                _select(session, tier, [])

    def has_had(self, tier: Tier) -> bool:
        with self._session() as session:
            return bool(session.run("SELECT 1 FROM cold_tiers WHERE tier = ?", tier.prefix))

    @contextmanager
    def next_version(self, current: Callable[[], Tier]) -> Iterator[Draft]:
        """`current` must make sure that Redis will never take up a later version than it gives: those are undone."""
        with self._session(writing=True) as session:
            if (old := current()).id:
                _select(session, old, [])
                _undo_after(session, old)
                _collect(session, old)
            tier = old._replace(id=old.id or secrets.token_hex(4), version=old.version + 1, token=secrets.token_hex(8))

            def get(ids: Sequence[bytes]) -> list[bytes | None]:
                return list(map(_unpacked, _select(session, old, ids))) if old.id else [None] * len(ids)

            yield (draft := Draft(tier, get, {}, {}))
            _write(session, draft)

    def tidy(self, tier: Tier, is_live: bool) -> bool:
        """Delete some replaced rows, and some of the tiers that no store uses. Return whether there may be more.

        Only the live tier's store knows which those are: the live one may have lain idle for any time.
        """
        with self._session(writing=True) as session:
            if tier.id:
                _select(session, tier, [])
                _note_use(session, tier)
            return _collect(session, tier) | (is_live and _delete_unused_tier(session))

    @contextmanager
    def _session(self, writing: bool = False) -> Iterator[Session]:
        if (database := self._database) is None:
            raise ArchiveAway("This store's older runs are in its archive: set RUNFOLD_ARCHIVE_URL")
        try:
            with database.writing(_LOCK, *_TABLES) if writing else database.reading(*_TABLES) as session:
                yield session
        except TierLost:
            raise
        except Unavailable as error:
            raise ArchiveAway(str(error)) from None


class _Cache:
    """The rows of one version, as stored."""

    def __init__(self, token: str) -> None:
        self.token, self.size = token, 0
        self.bodies: dict[bytes, bytes | None] = {}


def _unpacked(body: bytes | None) -> bytes | None:
    return None if body is None else zstd.decompress(body)


def _last_id(prefix: bytes) -> bytes:
    return prefix.ljust(_ID_BYTES, b"\xff")


def _select(session: Session, tier: Tier, ids: Sequence[bytes]) -> list[bytes | None]:
    """The token is read in the same instant, and vouches for the rest."""
    ids = [*ids, tier.token_row]
    if session.is_postgres:
        each = f"SELECT ({_LATEST.format('key')}) FROM unnest(?) WITH ORDINALITY wanted (key, place) ORDER BY place"
        bodies = [body for (body,) in session.run(each, tier.version, ids)]
    else:
        one, execute = _LATEST.format("?"), session.connection.execute
        execute("SAVEPOINT reading")  # Or each statement would take the file's locks.
        bodies = [(execute(one, (id_, tier.version)).fetchone() or (None,))[0] for id_ in ids]
        execute("RELEASE reading")
    if _unpacked(bodies.pop()) != tier.token.encode():
        raise TierLost
    return bodies


def _write(session: Session, draft: Draft) -> None:
    tier, compressor = draft.tier, zstd.ZstdCompressor(options={zstd.CompressionParameter.checksum_flag: 1})
    draft.replaced[tier.token_row] = tier.token.encode()
    bodies: Mapping[bytes, bytes | None] = draft.new | draft.replaced
    rows = [
        (id_, tier.version, None if body is None else compressor.compress(body, compressor.FLUSH_FRAME))
        for id_, body in sorted(bodies.items())
    ]
    session.insert("cold", rows)
    touched = b"".join(draft.new), b"".join(draft.replaced)
    session.insert("cold_versions", [(tier.prefix, tier.version, int(time.time()), *touched)])
    _note_use(session, tier)


def _note_use(session: Session, tier: Tier) -> None:
    upsert = "INSERT INTO cold_tiers VALUES (?, ?) ON CONFLICT (tier) DO UPDATE SET used_at = excluded.used_at"
    session.run(upsert, tier.prefix, int(time.time()))


def _ids_in(packed: bytes) -> list[bytes]:
    return [packed[at : at + _ID_BYTES] for at in range(0, len(packed), _ID_BYTES)]


def _undo_after(session: Session, tier: Tier) -> None:
    later = "FROM cold_versions WHERE tier = ? AND version > ?"
    for (version,) in session.run(f"SELECT version {later}", tier.prefix, tier.version):
        touched = "SELECT new_ids, replaced_ids FROM cold_versions WHERE tier = ? AND version = ?"
        ids = _ids_in(b"".join(session.run(touched, tier.prefix, version)[0]))
        session.run_on_keys("DELETE FROM cold WHERE id IN (?) AND version = ?", ids, version)
    session.run(f"DELETE {later}", tier.prefix, tier.version)


def _collect(session: Session, tier: Tier) -> bool:
    """Delete what the oldest versions replaced. A Redis that goes back to before them has lost its tier."""
    oldest = "SELECT version, made_at FROM cold_versions WHERE tier = ? AND version <= ? ORDER BY version LIMIT ?"
    replaced = "DELETE FROM cold WHERE id IN (?) AND version <= ? AND (version < ? OR body IS NULL)"
    versions = session.run(oldest, tier.prefix, tier.version, _VERSIONS_A_COLLECTION)
    for version, made_at in versions:
        if made_at > time.time() - REPLACED_VERSIONS_STAY_SECONDS:
            return False
        forget = "DELETE FROM cold_versions WHERE tier = ? AND version = ? RETURNING replaced_ids"
        [(ids,)] = session.run(forget, tier.prefix, version)
        session.run_on_keys(replaced, _ids_in(ids), version, version)
    return bool(versions)


def _delete_unused_tier(session: Session) -> bool:
    unused = "SELECT tier FROM cold_tiers WHERE used_at < ? LIMIT 1"
    for (tier,) in session.run(unused, int(time.time()) - UNUSED_TIERS_STAY_SECONDS):
        first = "SELECT id FROM cold WHERE id >= ? AND id <= ? ORDER BY id LIMIT ?"
        if ids := session.run(first, tier, _last_id(tier), _ROWS_A_DELETION):
            session.run("DELETE FROM cold WHERE id >= ? AND id <= ?", tier, ids[-1][0])
        else:
            session.run("DELETE FROM cold_versions WHERE tier = ?", tier)
            session.run("UPDATE cold_tiers SET used_at = ? WHERE tier = ?", _DELETED, tier)
        return True
    return False
