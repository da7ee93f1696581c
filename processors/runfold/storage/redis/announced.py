"""Telling a new generation what subscribers have already heard, so that it announces only what is news to them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from msgspec.structs import replace

from runfold.engine.tables import Table
from runfold.storage.records import decoder
from runfold.storage.redis.commits import Commit
from runfold.storage.redis.reads import fetch_stored
from runfold.storage.redis.store import Store


class Announced(NamedTuple):
    """One field of some statuses, as it was last announced."""

    table: Table[Any]
    dirty_key: str
    field: str | None
    """None for the whole status."""
    values: Mapping[str, Any]


def keep_as_announced(staged: Store, announced: Announced) -> None:
    """Each status that this changes is left dirty."""
    table, dirty_key, field, values = announced
    commit = Commit()
    [found], _ = fetch_stored(staged, {table: list(values)})
    for (key, value), stored in zip(values.items(), found, strict=True):
        if stored is None:
            continue
        old = decoder(table)(stored)
        if (new := value if field is None else replace(old, **{field: value})) != old:
            commit.write(table, key, old, new, stored)
            commit.dirty_keys.add(dirty_key + key)
    commit.send(staged)
