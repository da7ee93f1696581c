"""Small maps that `notify` keeps of what it has done."""

from collections.abc import Mapping

from runfold.storage.redis.control import Edits
from runfold.storage.redis.store import Store

REVISION = "revision"


def revision_of(texts: Mapping[str, str]) -> int:
    return int(texts.get(REVISION, -1))


def ledger_keys(store: Store) -> set[bytes]:
    """Find the key of every ledger, by a scan of the whole store."""
    cursor, keys = store.call("ledger_keys", 0)
    while cursor != b"0":
        cursor, more = store.call("ledger_keys", cursor)
        keys += more
    return set(keys)


class RedisLedger:
    def __init__(self, store: Store, name: str) -> None:
        self._store, self._key = store, store.key(f"ledger:{name}")

    def read(self) -> dict[str, str]:
        return {key.decode(): text.decode() for key, text in self._store.command("HGETALL", self._key).items()}

    def write(self, edits: Edits, revision: int) -> bool:
        """Apply the edits. Return False, with nothing written, if Redis has lost that revision."""
        deleted = [key for key, text in edits.items() if text is None]
        kept = [word for key, text in edits.items() if text is not None for word in (key, text)]
        return bool(self._store.call("ledger", self._key, revision, len(deleted), *deleted, *kept))
