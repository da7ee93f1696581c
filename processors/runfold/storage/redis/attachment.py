"""The store remembers that it has a PostgreSQL archive, so that a process without the URL cannot write past it."""

from runfold.errors import InvalidInput, Unavailable
from runfold.storage.redis import changed
from runfold.storage.redis.store import Store
from runfold.storage.sql.database import Database

_FIELD = "archive"
_BYPASSED = ""
"""In place of an address: the store may hold what no PostgreSQL does."""


class LacksArchive(Unavailable):
    """The store has an archive that this process was not given. The sender is not at fault, and should try again."""


def attach(store: Store, database: Database) -> None:
    """Call this before copying the store's facts, so that none is written past the copy."""
    if database.file is None:
        store.write(("HSET", store.meta_key, _FIELD, database.address))


def reattach(store: Store, database: Database) -> bool:
    """A wipe makes the store forget. Return False if it has been written to without the archive since."""
    if database.file is not None:
        return True
    if (address := store.meta(_FIELD)) is None:
        return bool(store.write(("HSETNX", store.meta_key, _FIELD, database.address), ("HGET", store.meta_key, _FIELD)))
    return address != _BYPASSED


def detach(store: Store) -> str | None:
    """Return the address of the archive that it had."""
    address = store.meta(_FIELD)
    store.write(("HSET", store.meta_key, _FIELD, _BYPASSED))
    changed.stop_following(store)
    return address or None


def missing_url(store: Store) -> str | None:
    """The problem, if this process lacks the store's archive."""
    return None if store.settings.archive_url or not (address := store.meta(_FIELD)) else _lacking(address)


def require_url(store: Store) -> None:
    if problem := missing_url(store):
        raise InvalidInput(problem)


def note_bypass(store: Store) -> None:
    """An archive that is attached after this first copies the store's facts. Raises `Unavailable` if one is already."""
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
