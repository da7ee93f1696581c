"""The newest rejects: each bad event once, with a count of its tries and, for a week, its redacted payload."""

from collections.abc import Sequence
from hashlib import blake2b

from msgspec import Struct, msgpack

from runfold.engine.merging import Stored
from runfold.storage.redis.commits import Receipt
from runfold.storage.redis.store import Store

KEPT = 10_000
LARGEST_PAYLOAD_KEPT = 64 * 1024
PAYLOAD_SECONDS = 7 * 24 * 3_600
_A_CALL = 500


class RejectRecord(Stored):
    id: str
    """The id is the same for every try of one bad event. The time and origin are those of its latest try."""
    at: int
    reason: str
    origin: str
    size: int


class Rejected(Struct):
    record: RejectRecord
    payload: bytes | None
    """The payload as it was sent. It is never written to Redis."""
    redacted: bytes | None = None
    """The payload without its secrets, unless it is too large to keep."""
    delivery: str = ""
    """Identifies this one try, such as a Kafka record, so that processing it again does not count it twice."""


_decode = msgpack.Decoder(RejectRecord).decode


def reject_id(reason: str, content: bytes) -> str:
    """Name a bad event by what it holds and what is wrong with it."""
    return blake2b(reason.encode() + b"\0" + content, digest_size=8).hexdigest()


def payload_key(store: Store, id_: str) -> str:
    """Return the key of a reject's payload.

    Each has its own, so that Redis expires it even if no process is running.
    """
    return store.key(f"reject-payload:{id_}")


def keep(store: Store, rejects: Sequence[Rejected], receipt: Receipt | None = None) -> None:
    """List each reject, or add to its count if it is listed already."""
    if store.generation:  # A rebuild meets only rejects that were kept before.
        return
    for first in range(0, len(rejects), _A_CALL):
        words: list[object] = []
        for order, reject in enumerate(rejects[first : first + _A_CALL], first):
            record, payload = reject.record, reject.redacted
            words += (record.id, reject.delivery, record.at + order, msgpack.encode(record))
            words += (int(payload is not None), payload or b"")
        store.call("rejects", KEPT, receipt.id if receipt else "", PAYLOAD_SECONDS, *words)
        if receipt is not None:
            receipt.calls += 1


def newest(store: Store, limit: int, offset: int = 0) -> list[RejectRecord]:
    ids = store.command("ZREVRANGE", store.key("rejects"), offset, offset + limit - 1)
    stored = store.command("HMGET", store.key("reject-records"), *ids) if ids else ()
    return [_decode(record) for record in stored if record]


def older(store: Store, below: tuple[int, str] | None, limit: int) -> list[tuple[tuple[int, str], RejectRecord]]:
    """List the rejects below a position, newest first. Each comes with its position, which new arrivals do not move."""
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


def count_of(store: Store, record: RejectRecord) -> int:
    """Return how many times this bad event has been sent."""
    return int(store.command("HGET", store.key("reject-counts"), record.id) or 1)


def payload_of(store: Store, record: RejectRecord) -> bytes | None:
    """Return the payload without its secrets, or None if it was too large to keep or has expired."""
    payload: bytes | None = store.command("GET", payload_key(store, record.id))
    return payload


def forget(store: Store, record: RejectRecord) -> None:
    fields = [("HDEL", store.key(name), record.id) for name in ("reject-records", "reject-counts")]
    store.write(("ZREM", store.key("rejects"), record.id), *fields, ("DEL", payload_key(store, record.id)))


def total(store: Store) -> int:
    """Return how many rejects there have ever been. Another try of one that is still listed does not count."""
    return int(store.meta("rejects") or 0)
