"""A record as the store holds it: MessagePack, and for some tables Zstandard on top."""

import threading
from collections.abc import Callable
from functools import cache
from importlib.resources import files
from typing import Any

import zstandard
from msgspec import msgpack

from runfold.engine.tables import Record, Table

_pack = msgpack.Encoder().encode

# A record is too short to compress well alone. The dictionary gives it the byte frequencies of typical runs, the
# outline of a run, and common parts of addresses. Stored records cannot be read without it: it is part of the format.
_DICTIONARY = (files(__package__) / "records.zdict").read_bytes()


class _Zstandard(threading.local):
    """A compressor and a decompressor for each thread, since neither may be shared."""

    def __init__(self) -> None:
        dictionary, bare = zstandard.ZstdCompressionDict(_DICTIONARY), zstandard.FORMAT_ZSTD1_MAGICLESS
        options = zstandard.ZstdCompressionParameters.from_level(1, source_size=1_000, format=bare, write_dict_id=False)
        dictionary.precompute_compress(compression_params=options)
        self.compress = zstandard.ZstdCompressor(dict_data=dictionary, compression_params=options).compress
        self.decompress = zstandard.ZstdDecompressor(dictionary, format=bare).decompress


_zstandard = _Zstandard()


def encoded(table: Table[Record], record: Record) -> bytes:
    """Return the bytes to store. Equal records may give different bytes under another version of Zstandard."""
    return _zstandard.compress(_pack(record)) if table.compressed else _pack(record)


@cache
def unpacker(table: Table[Any]) -> Callable[[bytes], Any]:
    """Return the function that reads plain MessagePack, as in a fact that waits or is archived."""
    return msgpack.Decoder(table.type).decode


@cache
def decoder(table: Table[Any]) -> Callable[[bytes], Any]:
    """Return the function that reads what `encoded` gives."""
    unpack = unpacker(table)
    return (lambda stored: unpack(_zstandard.decompress(stored))) if table.compressed else unpack
