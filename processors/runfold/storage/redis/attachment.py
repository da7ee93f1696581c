"""Remembering in the store that it has a PostgreSQL archive, so that a process without the URL cannot bypass it."""

from runfold.errors import InvalidInput, Unavailable
from runfold.storage.redis import changed
from runfold.storage.redis.store import Store
from runfold.storage.sql.database import Database

_FIELD = "archive"
_BYPASSED = ""
"""Stored in place of an address, to say that the store may hold facts that no PostgreSQL archive has."""


class LacksArchive(Unavailable):
    """The store has an archive that this process was not given. The sender is not at fault, and should try again."""


def attach(store: Store, database: Database) -> None:
    """Record the archive's address in the store, so that processes without it can no longer write.

    Call this before copying the store's facts to the archive, so that the copy misses none.
    """
    if database.file is None:
        store.write(("HSET", store.meta_key, _FIELD, database.address))


def reattach(store: Store, database: Database) -> bool:
    """Record the archive's address again after a wipe. Return False if the store has since been written without it."""
    if database.file is not None:
        return True
    if (address := store.meta(_FIELD)) is None:
        return bool(store.write(("HSETNX", store.meta_key, _FIELD, database.address), ("HGET", store.meta_key, _FIELD)))
    return address != _BYPASSED


def detach(store: Store) -> str | None:
    """Make the store forget its archive, and return the address that the archive had."""
    address = store.meta(_FIELD)
    store.write(("HSET", store.meta_key, _FIELD, _BYPASSED))
    changed.stop_following(store)
    return address or None


def missing_url(store: Store) -> str | None:
    """Describe the problem if the store has an archive but this process has no URL for it. Otherwise return None."""
    return None if store.settings.archive_url or not (address := store.meta(_FIELD)) else _lacking(address)


def require_url(store: Store) -> None:
    if problem := missing_url(store):
        raise InvalidInput(problem)


def note_bypass(store: Store) -> None:
    """Mark the store as written without a PostgreSQL archive, unless this process has the URL of one.

    An archive that is attached later then copies the store's facts first. Raise `LacksArchive` if one is attached
    already.
    """
    if store.settings.archive_url:
        return
    while (address := store.meta(_FIELD)) is None:
        store.write(("HSETNX", store.meta_key, _FIELD, _BYPASSED))
    if address != _BYPASSED:
        raise LacksArchive(_lacking(address))


def _lacking(address: str) -> str:
    return (
        f"The store has an archive at {address}, but RUNFOLD_ARCHIVE_URL is not set here: "
        "set it, or give the archive up with `runfold detach-archive`"
    )
