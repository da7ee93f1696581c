"""The gaps in the events topic that no operator has accepted yet.

A generation lists its own gaps. They are also kept outside any generation, since a rebuild brings no lost event back.
"""

from collections.abc import Collection
from typing import NamedTuple

from msgspec import msgpack

from runfold.storage.redis.offsets import GapRecord
from runfold.storage.redis.store import Store


class Loss(NamedTuple):
    gap: GapRecord
    topic_id: str | None
    """None for a gap that an earlier release found."""
    record: bytes
    """The gap as Redis holds it."""


def unaccepted(store: Store) -> list[Loss]:
    [in_generation] = store.read(("LRANGE", "gaps", 0, -1))
    topic_ids = dict.fromkeys(in_generation) | store.command("HGETALL", store.key("losses"))
    accepted = store.command("SMEMBERS", store.key("losses-accepted")) if topic_ids else ()
    return [
        Loss(msgpack.decode(record, type=GapRecord), topic_id and topic_id.decode(), record)
        for record, topic_id in topic_ids.items()
        if record not in accepted
    ]


def accept(store: Store, losses: Collection[Loss]) -> None:
    for loss in losses:
        store.write(("SADD", store.key("losses-accepted"), loss.record), ("HDEL", store.key("losses"), loss.record))
