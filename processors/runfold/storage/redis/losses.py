"""The history that this store lacks, and that no operator has accepted as lost yet.

A generation lists its own gaps. They are also kept outside any generation, since a rebuild brings no lost event back.

A topic that is deleted and made again leaves no gap. So the store also lists the ids of the topics that the group has
folded, and the control topic keeps a copy. An id that the store knows only from that copy stands for events it lacks.
"""

from collections.abc import Collection
from typing import NamedTuple

from msgspec import msgpack

from runfold.storage.gaps import GapRecord
from runfold.storage.redis.store import Store

_FOLDED, _HEARD_OF = b"folded", b"heard of"


class Loss(NamedTuple):
    gap: GapRecord
    topic_id: str | None
    """The topic's id, or None for a gap that an earlier release found."""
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


def topic_ids(store: Store) -> dict[str, bool]:
    """Return the id of each topic that the group has folded, and whether this store has its events or needs none."""
    return {key.decode(): text == _FOLDED for key, text in store.command("HGETALL", store.key("topics")).items()}


def note_folded(store: Store, topic_id: str) -> None:
    store.write(("HSET", store.key("topics"), topic_id, _FOLDED))


def note_heard_of(store: Store, topic_id: str) -> None:
    store.write(("HSETNX", store.key("topics"), topic_id, _HEARD_OF))
