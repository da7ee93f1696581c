"""The newest rejects."""

from collections.abc import Sequence

from msgspec import Struct, msgpack

from runfold.engine.merging import Stored
from runfold.storage.redis.commits import Receipt
from runfold.storage.redis.store import Store

KEPT = 10_000
LARGEST_PAYLOAD_KEPT = 64 * 1024
_A_CALL = 500


class RejectRecord(Stored):
    id: str
    at: int
    reason: str
    origin: str
    size: int


class Rejected(Struct):
    record: RejectRecord
    payload: bytes | None


_decode = msgpack.Decoder(RejectRecord).decode


def keep(store: Store, rejects: Sequence[Rejected], receipt: Receipt | None = None) -> None:
    """Keeping one twice changes nothing. A payload over `LARGEST_PAYLOAD_KEPT` is left out."""
    if store.generation:  # A rebuild meets only rejects that were kept before.
        return
    for first in range(0, len(rejects), _A_CALL):
        words: list[object] = []
        for order, reject in enumerate(rejects[first : first + _A_CALL], first):
            record, payload = reject.record, reject.payload or b""
            kept = payload if len(payload) <= LARGEST_PAYLOAD_KEPT else b""
            words += (record.id, record.at + order, msgpack.encode(record), kept)
        store.call("rejects", KEPT, receipt.id if receipt else "", *words)
        if receipt is not None:
            receipt.calls += 1


def newest(store: Store, limit: int, offset: int = 0) -> list[RejectRecord]:
    ids = store.command("ZREVRANGE", store.key("rejects"), offset, offset + limit - 1)
    stored = store.command("HMGET", store.key("reject-records"), *ids) if ids else ()
    return [_decode(record) for record in stored if record]


def older(store: Store, below: tuple[int, str] | None, limit: int) -> list[tuple[tuple[int, str], RejectRecord]]:
    """Newest first, each with its place, which new arrivals do not move."""
    order, top = store.key("rejects"), below[0] if below else "+inf"
    ties = store.command("ZCOUNT", order, top, top)
    ids = store.command("ZREVRANGEBYSCORE", order, top, "-inf", "LIMIT", 0, limit + ties)
    if not ids:
        return []
    scores, stored = store.command("ZMSCORE", order, *ids), store.command("HMGET", store.key("reject-records"), *ids)
    found = [
        ((int(float(score)), id_.decode()), _decode(record))
        for id_, score, record in zip(ids, scores, stored, strict=True)
        if score is not None and record
    ]
    return [one for one in found if below is None or one[0] < below][:limit]


def payload_of(store: Store, record: RejectRecord) -> bytes | None:
    """None if it was too large to keep."""
    payload: bytes | None = store.command("HGET", store.key("reject-payloads"), record.id)
    return payload if payload is not None and len(payload) == record.size else None


def forget(store: Store, record: RejectRecord) -> None:
    store.write(("ZREM", store.key("rejects"), record.id))
    for name in ("reject-records", "reject-payloads"):
        store.write(("HDEL", store.key(name), record.id))


def total(store: Store) -> int:
    """How many there have ever been."""
    return int(store.meta("rejects") or 0)
