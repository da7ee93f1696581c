"""Which workers are using this store."""

import secrets

from runfold.storage.redis import marks
from runfold.storage.redis.store import Store

_ALIVE_SECONDS = 30
"""This is longer than a killed worker usually stays in the consumer group, so that it is not taken for a stranger."""
_IN_USE_SECONDS = 600
"""A store stays in use through a restart of all its workers that is shorter than this."""


def beat(store: Store, token: str, in_use_since: int) -> int:
    """Note that a worker is alive, and return since when workers have been using the store.

    A store that does not know that time, because it is new or was wiped, takes the caller's `in_use_since`.
    """
    marks.stamp(store, "workers", [token], _ALIVE_SECONDS)
    key = store.key("in-use-since")
    return int(store.write(("SET", key, in_use_since, "NX"), ("GETEX", key, "EX", _IN_USE_SECONDS)))


def leave(store: Store, token: str) -> None:
    marks.drop(store, "workers", [token])


def live_workers(store: Store, within_seconds: float = _ALIVE_SECONDS) -> set[str]:
    """Return the tokens of the workers that have lately been alive."""
    return {token for token, age in marks.ages(store, "workers").items() if age < within_seconds}


def new_witness(store: Store) -> str:
    """Leave a random name in the store. While `witnesses` lists it, the store has not been wiped or restored."""
    marks.stamp(store, "witnesses", [witness := secrets.token_hex(8)], _ALIVE_SECONDS)
    return witness


def witnesses(store: Store) -> set[str]:
    return set(marks.ages(store, "witnesses"))
