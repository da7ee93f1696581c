"""Names stamped with a time: when a process was last alive, or since when some work has waited.

Only Redis's clock is used, so the process that stamps a name and the one that reads its age need not agree on the time.
"""

from collections.abc import Collection
from typing import Literal

from runfold.storage.redis.store import Store

Kind = Literal["workers", "witnesses", "roles", "senders", "waits"]

_KEPT_SECONDS = 7 * 24 * 3600


def key_of(store: Store, kind: Kind) -> str:
    return store.key(f"marks:{kind}")


def stamp(store: Store, kind: Kind, names: Collection[str], kept_seconds: float = _KEPT_SECONDS) -> None:
    """Stamp these names with the present time, and drop stamps of this kind that are older than `kept_seconds`."""
    if names:
        store.call("mark", key_of(store, kind), kept_seconds, *names)


def drop(store: Store, kind: Kind, names: Collection[str]) -> None:
    if names:
        store.write(("ZREM", key_of(store, kind), *names))


def ages(store: Store, kind: Kind) -> dict[str, float]:
    """Return the seconds since each name was stamped."""
    words = store.call("mark_ages", key_of(store, kind))
    return {name.decode(): age / 1000 for name, age in zip(words[::2], words[1::2], strict=True)}
