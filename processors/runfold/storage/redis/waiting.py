"""Facts that may be about an aged record, kept unmerged while the archive is unreachable."""

from collections.abc import Sequence
from typing import Any

from msgspec import Raw, msgpack

from runfold.engine.tables import Table
from runfold.storage.redis.commits import Receipt
from runfold.storage.redis.store import Store

_PAGE = 2_000
_decode = msgpack.Decoder(tuple[str, str, Raw]).decode


def packed(table: Table[Any], key: str, fact: object) -> bytes:
    return msgpack.encode((table.name, key, fact))


def unpacked(item: bytes) -> tuple[str, str, bytes]:
    """Return the table's name, the key and the fact's content."""
    table, key, content = _decode(item)
    return table, key, bytes(content)


def add(store: Store, items: Sequence[bytes], receipt: Receipt | None) -> None:
    store.call("waiting", "add", receipt.id if receipt else "", "", *items)
    if receipt is not None:
        receipt.calls += 1


def count(store: Store) -> int:
    return int(store.read(("SCARD", "waiting"))[0])


def some(store: Store) -> list[bytes]:
    items: list[bytes] = store.read(("SRANDMEMBER", "waiting", _PAGE))[0]
    return items


def drop(store: Store, items: Sequence[bytes], receipt: Receipt) -> None:
    store.call("waiting", "drop", receipt.id, receipt.calls, *items)
