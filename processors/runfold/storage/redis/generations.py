"""Filling a second generation of views beside the live one, and switching to it."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from runfold.engine import keys as engine_keys
from runfold.engine.tables import Table
from runfold.errors import InvalidInput, Unavailable
from runfold.storage.redis.reads import decoder, hash_of
from runfold.storage.redis.store import Store

_LOCK_MS = 60_000
_PAUSE_MS = 10_000


@contextmanager
def new_generation(live: Store) -> Iterator[Store]:
    """An empty generation. Whichever of the two is not live at the end is deleted, as is any that a crash left."""
    staged = Store(live.client, live.settings, str(1 + secrets.randbelow(9_999)))
    if staged.generation == live.meta("generation"):
        staged.generation += "0"
    _discard_unused(live)
    if not live.write(("SET", live.key("rebuild"), staged.generation, "NX", "PX", _LOCK_MS)):
        raise InvalidInput("Another rebuild is under way, or ended abruptly less than a minute ago")
    try:
        yield staged
    finally:
        with suppress(Unavailable):
            if _is_held(staged):
                live.call("rebuild_pause", 0, "")
                live.write(("DEL", live.key("rebuild")))
            _discard_unused(live)


def keep_alive(staged: Store) -> None:
    if not _is_held(staged):
        raise Unavailable("The rebuild stalled or Redis lost it, so nothing was switched: run it again")
    staged.write(("PEXPIRE", staged.key("rebuild"), _LOCK_MS))


def pause(live: Store, derivation_too: bool = False) -> int:
    """It lapses unless repeated, so a rebuild that dies stops nobody. Return how many batches are still open."""
    return int(live.call("rebuild_pause", _PAUSE_MS, int(derivation_too)))


def switch(live: Store, staged: Store, topic_id: str) -> bool:
    return bool(live.call("rebuild_switch", staged.generation, topic_id, engine_keys.DIRTY_POLICIES))


def scan(store: Store, table: Table[Any]) -> Iterator[dict[str, Any]]:
    """All of a table, in pages, in no order."""
    cursor, decode = b"0", decoder(table)
    while True:
        [(cursor, words)] = store.read(("HSCAN", hash_of(table), cursor.decode(), "COUNT", 2_000))
        yield {key.decode(): decode(record) for key, record in zip(words[::2], words[1::2], strict=True)}
        if cursor == b"0":
            return


def _is_held(staged: Store) -> bool:
    return bool(staged.command("GET", staged.key("rebuild")) == staged.generation.encode())


def _discard_unused(live: Store) -> None:
    cursor = b"0"
    while (cursor := live.call("rebuild_discard", cursor)) != b"0":
        pass
