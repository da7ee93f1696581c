"""Mutes, stored as records that never change and that lapse by themselves.

Redis and its copy can therefore be reconciled by taking their union.
"""

import secrets
from collections.abc import Collection, Mapping

from runfold.storage.redis.store import Store


def new_key(keep_until: int) -> str:
    return f"{keep_until}/{secrets.token_hex(8)}"


def kept_until(key: str) -> int:
    time = key.partition("/")[0]
    return int(time) if time.isdecimal() else 0


def records(store: Store) -> dict[str, str]:
    return {key.decode(): text.decode() for key, text in store.command("HGETALL", store.key("mutes")).items()}


def edit(store: Store, added: Mapping[str, str], dropped: Collection[str]) -> None:
    key = store.key("mutes")
    if added or dropped:
        store.write(*(("HSET", key, *record) for record in added.items()), *(("HDEL", key, one) for one in dropped))
