"""From a request's body to payloads, within limits on bytes, before and after decompression, and on events."""

import re
import zlib
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from contextlib import suppress
from functools import cache
from io import SEEK_CUR, BytesIO
from itertools import islice, takewhile
from typing import Any

from msgspec import DecodeError, Raw, defstruct, json, structs
from starlette.exceptions import HTTPException
from starlette.requests import Request

from runfold.errors import InvalidEvent
from runfold.events.decoding import masked
from runfold.interfaces.http.problems import TooLarge

MAX_BATCH_BYTES = 64 * 1024 * 1024
MAX_BATCH_EVENTS = 10_000
JSON_LINES = "application/x-ndjson"

_MOST_GZIP_MEMBERS = MAX_BATCH_EVENTS
_GZIP_PIECE_BYTES = 1 << 14
_LINE = re.compile(rb"\S[^\n]*")
_PRETTY_START = re.compile(rb'\s*+{\r?\n[ \t]+"')
_ARRAY_START = re.compile(rb"\s*\[")


class BodyTooLarge(TooLarge):
    def __init__(self, limit: int, size: int) -> None:
        super().__init__(f"the body is larger than the limit of {limit >> 20} MiB")
        self.size = size
        """As declared, or as far as it was read."""


class UnknownEncoding(HTTPException):
    def __init__(self) -> None:
        super().__init__(415, "The only Content-Encoding is gzip", {"Accept-Encoding": "gzip"})


async def receive(request: Request, limit: int) -> bytes:
    if request.headers.get("content-encoding", "identity").lower() not in ("identity", "gzip"):
        raise UnknownEncoding
    if (declared := int(request.headers.get("content-length", 0))) > limit:
        raise BodyTooLarge(limit, declared)
    body = BytesIO()
    async for chunk in request.stream():
        body.write(chunk)
        if body.tell() > limit:
            raise BodyTooLarge(limit, body.tell())
    return body.getvalue()


def is_gzip(body: bytes) -> bool:
    """Recognise gzip by its first bytes. No JSON starts with them, so a compressed file needs no header."""
    return body.startswith(b"\x1f\x8b")


def unpacked(body: bytes, limit: int) -> bytes:
    """Decompress a gzip body to at most `limit` bytes.

    The `gzip` module would spend minutes on a body of empty members or of padding, which no limit on bytes stops.
    """
    source, text, end = BytesIO(body), BytesIO(), len(body.rstrip(b"\0"))
    for _ in range(_MOST_GZIP_MEMBERS):
        member = zlib.decompressobj(wbits=16 + zlib.MAX_WBITS)
        with suppress(zlib.error):
            while not member.eof and (piece := source.read(_GZIP_PIECE_BYTES)):
                text.write(member.decompress(piece, limit + 1 - text.tell()))
                if text.tell() > limit:
                    raise BodyTooLarge(limit, text.tell())
        if not member.eof:
            raise InvalidEvent("the body's gzip is damaged or cut short")
        if source.seek(-len(member.unused_data), SEEK_CUR) >= end:
            return text.getvalue()
    raise TooLarge(f"the body's gzip has more than the limit of {_MOST_GZIP_MEMBERS:,} members")


def split_batch(body: bytes, content_type: str) -> list[bytes]:
    """Split a JSON array, JSON Lines or one JSON object into events.

    Refuse a body whose lines cannot be events, since each line would become a reject that does not name the cause.
    """
    if body.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        raise InvalidEvent("the batch looks like UTF-16 text: save it as UTF-8")
    body = body.removeprefix(BOM_UTF8)
    declared_lines = content_type.startswith(JSON_LINES)
    if not declared_lines and _ARRAY_START.match(body):
        payloads = _elements(body)
    elif not declared_lines and _is_one_value(body):
        payloads = [body]
    elif not declared_lines and _PRETTY_START.match(body):
        raise InvalidEvent(
            "the batch is pretty-printed, but is not one JSON value: send an array, or use `runfold publish`"
        )
    else:
        payloads = [_without_comma(line[0]) for line in islice(_LINE.finditer(body), MAX_BATCH_EVENTS + 1)]
    if len(payloads) > MAX_BATCH_EVENTS:
        raise TooLarge(f"the batch has more than the limit of {MAX_BATCH_EVENTS:,} events")
    return payloads


def _without_comma(line: bytes) -> bytes:
    """Drop the comma that ends a line which was copied out of an array."""
    return line.rstrip()[:-1] if line[-3:].rstrip().endswith(b"},") else line


@cache
def _first_elements() -> json.Decoder[Any]:
    """Make a decoder that keeps one more of an array's elements than a batch may have, and skips the rest.

    A list would hold millions of tiny elements before they could be counted.
    """
    fields = [(f"element{number}", Raw, None) for number in range(MAX_BATCH_EVENTS + 1)]
    return json.Decoder(defstruct("Elements", fields, array_like=True))


def _elements(body: bytes) -> list[bytes]:
    plain = masked(body)
    try:
        elements = structs.astuple(_first_elements().decode(plain))
    except RecursionError:
        raise InvalidEvent("the batch is nested too deep to decode") from None
    except DecodeError as error:
        raise InvalidEvent(f"the batch is not JSON: {str(error).removeprefix('JSON is malformed: ')}") from None
    payloads = []
    end = plain.index(b"[") + 1
    for element in takewhile(lambda raw: raw is not None, elements):
        start = plain.index(memoryview(element)[0], end)  # Only a comma and white space come between.
        end = start + len(element)
        payloads.append(body[start:end])
    return payloads


def _is_one_value(body: bytes) -> bool:
    try:
        json.decode(masked(body), type=Raw)
    except (DecodeError, RecursionError):
        return False
    return True
