"""Why some background work is failing, for `status` to show. A note lapses unless it is made again."""

from typing import Literal

from runfold.storage.redis.store import Store

Activity = Literal["control", "archiving", "alerts", "pinging", "standing-by", "folding", "relaying"]

_NOTE_SECONDS = 60


def trouble(store: Store, activity: Activity) -> str | None:
    cause: bytes | None = store.command("GET", store.key(f"{activity}-trouble"))
    return None if cause is None else cause.decode()


def note_trouble(store: Store, activity: Activity, cause: str | None) -> None:
    if cause is not None:
        store.write(("SET", store.key(f"{activity}-trouble"), cause, "EX", _NOTE_SECONDS))
    elif trouble(store, activity) is not None:
        store.write(("DEL", store.key(f"{activity}-trouble")))
