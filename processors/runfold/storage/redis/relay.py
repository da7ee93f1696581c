"""The relay's lease, and how far it has copied the feed."""

from runfold.storage.redis import feed
from runfold.storage.redis.lease import Lease
from runfold.storage.redis.store import Store

_LEASE_MS = 5_000
_WORKERS_REMEMBERED_SECONDS = 24 * 3600


def position(store: Store) -> str:
    return store.meta("relayed") or feed.START


def lease(store: Store) -> Lease:
    return Lease(store, "relay", _LEASE_MS)


def advance(held: Lease, copied: tuple[str, str] = ("", "")) -> str | None:
    """Record a span of the feed as copied. Return the position, or None if the lease is lost."""
    cursor: bytes | None = held.store.call("relay", held.token, _WORKERS_REMEMBERED_SECONDS, *copied)
    return None if cursor is None else cursor.decode()


def has_relayed(store: Store) -> bool:
    """Return whether a worker has ever copied this store's feed."""
    return store.meta("relayed") is not None


def has_workers(store: Store) -> bool:
    """Return whether a worker has used this store in the last day."""
    return bool(store.command("EXISTS", store.key("has-workers")))
