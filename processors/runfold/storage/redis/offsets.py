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
    """The next offset to fold in each partition."""
    [words] = store.read(("HGETALL", f"offsets:{topic_id}"))
    return defaultdict(int, zip(map(int, words[::2]), map(int, words[1::2]), strict=True))


def open_receipt(store: Store, patience: float = 0) -> Receipt:
    """Call this before a batch's first read. It waits up to `patience` seconds for a rebuild to switch over."""
    receipt, give_up_at = Receipt(), time.monotonic() + patience
    while not store.call("offsets_open", receipt.id):
        if time.monotonic() >= give_up_at:
            raise Unavailable("A rebuild is switching over")
        time.sleep(0.02)
    return receipt


def advance(store: Store, receipt: Receipt, topic_id: str, spans: Mapping[Any, tuple[int, int]]) -> bool:
    """Record a folded batch by its (start, end) in each partition. If False, read again from the stored offsets."""
    words = [word for partition, span in spans.items() for word in (partition, *span)]
    return bool(store.call("offsets_advance", receipt.id, receipt.calls, topic_id, *words))


def is_filled(store: Store, topic_id: str | None) -> bool:
    """Whether the archive has been folded since this topic's last gap. '' is for no broker, and None for any."""
    asked = ("HVALS", "offsets:filled") if topic_id is None else ("HMGET", "offsets:filled", topic_id)
    flags, expired = store.read(asked, ("GET", "expired"))
    return any(int(flag or 0) > int(expired or 0) for flag in flags)


def flag_filled(store: Store, receipt: Receipt, topic_id: str | None, expired: int) -> bool:
    """`expired` is the total of `gaps` from before the archive was read. With no topic, only close the receipt."""
    return advance(store, receipt, "filled", {} if topic_id is None else {topic_id: (0, expired + 1)})


def skip(store: Store, topic_id: str, gap: GapRecord) -> bool:
    return bool(store.call("offsets_move", topic_id, gap.partition, gap.start, gap.end, msgpack.encode(gap)))


def rewind(store: Store, topic_id: str, partition: int, seen: int, to: int) -> bool:
    return bool(store.call("offsets_move", topic_id, partition, seen, to, ""))


def gaps(store: Store) -> tuple[list[GapRecord], int]:
    """The newest gaps, newest first, and how many offsets all gaps have ever spanned."""
    records, total = store.read(("LRANGE", "gaps", 0, -1), ("GET", "expired"))
    return [msgpack.decode(record, type=GapRecord) for record in records], int(total or 0)
