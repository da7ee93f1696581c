"""A record as the store holds it."""

import sys
from collections.abc import Callable
from functools import cache
from typing import Any

from msgspec import msgpack

from runfold.engine.tables import Record, Table

if sys.version_info >= (3, 14):
    from compression import zstd as zstd
else:
    from backports import zstd as zstd

_QUICK = -1
_pack = msgpack.Encoder().encode


def encoded(table: Table[Record], record: Record) -> bytes:
    return zstd.compress(_pack(record), _QUICK) if table.compressed else _pack(record)


@cache
def unpacker(table: Table[Any]) -> Callable[[bytes], Any]:
    """For plain MessagePack, as in a fact that waits or is archived."""
    return msgpack.Decoder(table.type).decode


@cache
def decoder(table: Table[Any]) -> Callable[[bytes], Any]:
    unpack = unpacker(table)
    return (lambda stored: unpack(zstd.decompress(stored))) if table.compressed else unpack
