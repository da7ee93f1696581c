"""How much of the events topic the views hold. Offsets belong to a generation, and to a topic's id, not its name."""

import time
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from msgspec import msgpack

from runfold.errors import Unavailable
from runfold.storage.gaps import GapRecord
from runfold.storage.redis.commits import Receipt
from runfold.storage.redis.store import Store


def stored(store: Store, topic_id: str) -> defaultdict[int, int]:
    """Return the next offset to fold in each partition."""
    [words] = store.read(("HGETALL", f"offsets:{topic_id}"))
    return defaultdict(int, zip(map(int, words[::2]), map(int, words[1::2]), strict=True))


def open_receipt(store: Store, patience: float = 0) -> Receipt:
    """Open a receipt for a batch, waiting up to `patience` seconds if a rebuild is switching over.

    Call this before the batch's first read.
    """
    receipt, give_up_at = Receipt(), time.monotonic() + patience
    while not store.call("offsets_open", receipt.id):
        if time.monotonic() >= give_up_at:
            raise Unavailable("A rebuild is switching over")
        time.sleep(0.02)
    return receipt


def advance(store: Store, receipt: Receipt, topic_id: str, spans: Mapping[Any, tuple[int, int]]) -> bool:
    """Close the receipt, and record a folded batch by its (start, end) in each partition.

    If this returns False, the caller must read again from the stored offsets.
    """
    words = [word for partition, span in spans.items() for word in (partition, *span)]
    return bool(store.call("offsets_advance", receipt.id, receipt.calls, topic_id, *words))


def is_filled(store: Store, topic_id: str | None) -> bool:
    """Return whether the archive has been folded since the last gap in the topic.

    Pass "" for a store with no broker, or None to accept any topic.
    """
    asked = ("HVALS", "offsets:filled") if topic_id is None else ("HMGET", "offsets:filled", topic_id)
    flags, expired = store.read(asked, ("GET", "expired"))
    return any(int(flag or 0) > int(expired or 0) for flag in flags)


def flag_filled(store: Store, receipt: Receipt, topic_id: str | None, expired: int) -> bool:
    """Set the *filled* flag for a topic, and close the receipt. If `topic_id` is None, only close the receipt.

    `expired` is the total that `gaps` returned before the archive was read.
    """
    return advance(store, receipt, "filled", {} if topic_id is None else {topic_id: (0, expired + 1)})


def skip(store: Store, topic_id: str, gap: GapRecord) -> bool:
    return bool(store.call("offsets_move", topic_id, gap.partition, gap.start, gap.end, msgpack.encode(gap)))


def rewind(store: Store, topic_id: str, partition: int, seen: int, to: int) -> bool:
    return bool(store.call("offsets_move", topic_id, partition, seen, to, ""))


def gaps(store: Store) -> tuple[list[GapRecord], int]:
    """Return the most recent gaps, newest first, and how many offsets all gaps have ever spanned."""
    records, total = store.read(("LRANGE", "gaps", 0, -1), ("GET", "expired"))
    return [msgpack.decode(record, type=GapRecord) for record in records], int(total or 0)
