"""A record as the store holds it."""

from collections.abc import Callable
from functools import cache
from typing import Any

from lz4.block import compress, decompress
from msgspec import msgpack

from runfold.engine.tables import Record, Table

_pack = msgpack.Encoder().encode


def encoded(table: Table[Record], record: Record) -> bytes:
    stored: bytes = compress(_pack(record)) if table.compressed else _pack(record)
    return stored


@cache
def unpacker(table: Table[Any]) -> Callable[[bytes], Any]:
    """For plain MessagePack, as in a fact that waits or is archived."""
    return msgpack.Decoder(table.type).decode


@cache
def decoder(table: Table[Any]) -> Callable[[bytes], Any]:
    unpack = unpacker(table)
    return (lambda stored: unpack(decompress(stored))) if table.compressed else unpack
