"""The relay's lease, and how far it has copied the feed."""

from runfold.storage.redis import feed
from runfold.storage.redis.store import Store

_LEASE_MS = 5_000
_WORKERS_REMEMBERED_SECONDS = 24 * 3600


def position(store: Store) -> str:
    return store.meta("relayed") or feed.START


def hold(store: Store, token: str, copied: tuple[str, str] = ("", "")) -> str | None:
    """Take or renew the lease, and record a stretch as copied. Return the position, or None if another has it."""
    cursor: bytes | None = store.call("relay", token, _LEASE_MS, _WORKERS_REMEMBERED_SECONDS, *copied)
    return None if cursor is None else cursor.decode()


def release(store: Store, token: str) -> None:
    store.call("relay", token, 0, _WORKERS_REMEMBERED_SECONDS, "", "")


def has_workers(store: Store) -> bool:
    """Whether a worker has used this store in the last day."""
    return bool(store.command("EXISTS", store.key("has-workers")))
