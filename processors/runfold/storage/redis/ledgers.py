"""Small maps that `notify` keeps of what it has done."""

from runfold.storage.redis.control import Edits
from runfold.storage.redis.store import Store


class RedisLedger:
    def __init__(self, store: Store, name: str) -> None:
        self._store, self._key = store, store.key(f"ledger:{name}")

    def get(self, key: str) -> str | None:
        text: bytes | None = self._store.command("HGET", self._key, key)
        return None if text is None else text.decode()

    def read(self) -> dict[str, str]:
        return {key.decode(): text.decode() for key, text in self._store.command("HGETALL", self._key).items()}

    def write(self, edits: Edits) -> None:
        self._store.write(
            *(
                ("HDEL", self._key, key) if text is None else ("HSET", self._key, key, text)
                for key, text in edits.items()
            )
        )
