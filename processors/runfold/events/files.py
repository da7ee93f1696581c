"""Splitting a file of events into one payload for each event, as it is read. The decoder validates the payloads."""

import gzip
import io
import json
import os
import re
import select
import sys
import zlib
from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from runfold.errors import InvalidInput
from runfold.events.decoding import MAX_EVENT_BYTES, as_strict_json, masked

STANDARD_INPUT = "-"
LONGEST_GAP = 4 * MAX_EVENT_BYTES
"""Reading stops if this many bytes pass without an event ending, which guards against a gzip bomb."""
MOST_STRAYS = 10_000

_PAUSE_SECONDS = 0.02
_CHUNK_BYTES = 1 << 18
_FIRST_LOOK_BYTES = 1 << 12
_BETWEEN_EVENTS = re.compile(rb"(?>[\s,\x1e]++|" + BOM_UTF8 + rb")*+")
_ARRAY_START = re.compile(rb"\[\s*+(?:[{\]]|null|\Z)")
_NEXT_EVENT = rb'(?=[{[\]]|%b)|}(?=[ ,]*+{[^{}]*"eventTime")' % BOM_UTF8
_LOG_LINE = re.compile(rb'^[^{"\n]*(?:\d\d:\d\d:\d\d|INFO)', re.MULTILINE)
_LOGGED_OBJECT = re.compile(rb'{\s*".*')
_STOPPED_AT = re.compile(r"(trailing characters )?\(byte (\d+)\)")
_GZIP_ERRORS = (EOFError, zlib.error, gzip.BadGzipFile)
_check_syntax = msgspec.json.Decoder(msgspec.Raw).decode


class Found(NamedTuple):
    payload: bytes
    """The event's bytes. An oversized event is cut one byte past the limit, so that the decoder still rejects it."""
    origin: str
    """Where the event was found, as `file:line`. A suffix such as `#3` marks the third event on its line."""


class _Wrapper(msgspec.Struct):
    """What other tools put around events.

    Marquez's API lists `events`, and `kcat -J` gives a `payload` as text. A line of a log in JSON has a `level`, and
    its text is in `message` or, as in Airflow 3, in `event`.
    """

    eventTime: Any = None
    events: list[msgspec.Raw] | None = None
    payload: str | None = None
    level: Any = None
    message: str | None = None
    event: str | None = None


_decode_wrapper = msgspec.json.Decoder(_Wrapper).decode


def files_in(path: str) -> list[str]:
    """List the files under a folder by name, leaving out hidden ones. Any other path is returned as it is."""
    if path == STANDARD_INPUT or not Path(path).is_dir():
        return [path]
    visible = (file for file in Path(path).rglob("*") if f"{os.sep}." not in os.sep + str(file.relative_to(path)))
    return sorted(str(file) for file in visible if file.is_file()) or [path]


def shown_name(path: str) -> str:
    return "stdin" if path == STANDARD_INPUT else os.fsencode(path).decode(errors="replace")


def read_events(
    path: str, on_pause: Callable[[], None] = lambda: None, on_read: Callable[[int], None] = lambda _: None
) -> Iterator[Found]:
    """Yield the events in a file, which may be gzipped, or on standard input if `path` is "-".

    If the file cannot be read to its end, yield every event that could be read and then raise `InvalidInput`.
    A file that holds no events raises it too. An empty pipe does not, since its source may just have been quiet.

    `on_pause` is called before waiting for a live stream, and `on_read` with the size of each read.
    """
    name = shown_name(path)
    try:
        file = io.FileIO(sys.stdin.fileno(), closefd=False) if path == STANDARD_INPUT else io.FileIO(path)
        with file:
            stream: Any = io.BufferedReader(watched := _Watched(file, on_pause, on_read), _CHUNK_BYTES)
            if stream.peek(2).startswith(b"\x1f\x8b"):
                stream = gzip.GzipFile(fileobj=stream)
            if not (encoding := json.detect_encoding(stream.peek(4)[:4])).startswith("utf-8"):
                raise InvalidInput(f"{name} looks like {encoding.upper()} text: save it as UTF-8")
            is_log = _is_log(stream.peek(_CHUNK_BYTES))
            items = _logged_events(name, stream) if is_log else _Splitter(name, stream, watched.is_ready)
            found = None
            for found in _while_plausible(_unwrapped(items)):
                yield found
            if found is None and (is_log or path != STANDARD_INPUT):
                raise InvalidInput(f"{name} is {'a log with no events in it' if is_log else 'empty: it has no events'}")
    except IsADirectoryError:
        raise InvalidInput(f"{name} is a folder with no files in it") from None
    except _GZIP_ERRORS:
        raise InvalidInput(f"{name} is a gzip file that is damaged or cut short") from None
    except OSError as error:
        raise InvalidInput(f"{name} cannot be read: {error.strerror}") from None


def _is_log(head: bytes) -> bool:
    """Tell whether a file starts with text that has a log's times or levels, and not with JSON."""
    start = _BETWEEN_EVENTS.match(head).end()  # type: ignore[union-attr]
    return not (head.startswith(b"{", start) or _ARRAY_START.match(head, start)) and bool(_LOG_LINE.search(head))


def _logged_events(name: str, stream: io.BufferedReader) -> Iterator[Found]:
    """Yield the events that a console transport wrote to a log, each on one line, and skip the other lines."""
    for number, line in enumerate(iter(lambda: stream.readline(2 * MAX_EVENT_BYTES), b""), 1):
        yield from _events_in_line(line, f"{name}:{number}")


def _events_in_line(line: bytes, origin: str) -> Iterator[Found]:
    # A progress bar ends its lines with CR, and two threads may write to one line.
    for rest in line.splitlines():
        while b'"eventTime"' in rest:
            text = logged[0] if (logged := _LOGGED_OBJECT.search(rest)) else rest
            length = _parse(masked(text))[0] or len(text)
            yield Found(text[: min(length, MAX_EVENT_BYTES + 1)].rstrip(), origin)
            rest = text[length:]


def _unwrapped(pieces: Iterable[Found]) -> Iterator[Found]:
    """Replace each wrapper with the events in it, and pass every other piece on."""
    for found in pieces:
        try:
            wrapper = _decode_wrapper(as_strict_json(found.payload))
        except (ValueError, RecursionError):
            wrapper = _Wrapper()
        logged = wrapper.event if wrapper.message is None else wrapper.message
        if not wrapper.eventTime and wrapper.level and logged is not None:
            yield from _events_in_line(logged.encode(), found.origin)
        elif wrapper.eventTime or (wrapper.events is None and not wrapper.payload):
            yield found
        elif wrapper.payload:
            yield Found(wrapper.payload.encode(), found.origin)
        else:
            for number, event in enumerate(wrapper.events or (), 1):
                yield Found(bytes(event), f"{found.origin}#{number}")


def _while_plausible(pieces: Iterable[Found]) -> Iterator[Found]:
    """Pass the pieces on, but raise `InvalidInput` once too many in a row have no `eventTime`.

    Otherwise the wrong kind of file, or a small gzip of endless scraps, would become millions of rejects.
    """
    strays = 0
    for found in pieces:
        strays = 0 if b"eventTime" in found.payload else strays + 1
        if strays > MOST_STRAYS:
            raise InvalidInput(
                f"{found.origin}: {MOST_STRAYS:,} items in a row have no eventTime, so these are not OpenLineage "
                "events; the rest of the file was not read"
            )
        yield found


class _Watched(io.RawIOBase):
    def __init__(self, file: io.FileIO, on_pause: Callable[[], None], on_read: Callable[[int], None]) -> None:
        self._file, self._on_pause, self._on_read = file, on_pause, on_read

    def readable(self) -> bool:
        return True

    def is_ready(self) -> bool:
        return bool(select.select([self._file], [], [], _PAUSE_SECONDS)[0])

    def readinto(self, buffer: Any) -> int:
        if not self.is_ready():
            self._on_pause()
            select.select([self._file], [], [])
        size = self._file.readinto(buffer) or 0
        self._on_read(size)
        return size


class _Splitter:
    """Splits a stream into items.

    The JSON parser finds where an item ends. An item that is not JSON ends where the next event seems to start.
    """

    def __init__(self, name: str, stream: io.BufferedReader, is_ready: Callable[[], bool]) -> None:
        self._name, self._is_ready = name, is_ready
        self._chunks = iter(lambda: stream.read1(_CHUNK_BYTES), b"")
        self._damage: Exception | None = None
        self._text = bytearray()
        self._line, self._on_line, self._indent, self._arrays = 1, 0, 0, 0

    def __iter__(self) -> Iterator[Found]:
        text = self._text
        while True:
            yield from self._whole_lines()
            start = _BETWEEN_EVENTS.match(text).end()  # type: ignore[union-attr]
            if len(text) - start < len(b"[null") and self._read_on():
                continue
            if start == len(text):
                break
            if lines := text.count(b"\n", 0, start):
                self._line, self._on_line = self._line + lines, 0
                self._indent = start - text.rfind(b"\n", 0, start) - 1
            del text[:start]
            if _ARRAY_START.match(text) or (self._arrays and text.startswith(b"]")):
                self._arrays += 1 if text.startswith(b"[") else -1
                del text[0]
                continue
            length = self._item_length()
            payload = bytes(memoryview(text)[: min(length, MAX_EVENT_BYTES + 1)])
            if length <= MAX_EVENT_BYTES:
                length = len(payload := payload.rstrip() or payload)
            self._on_line += 1
            yield Found(payload, f"{self._name}:{self._line}" + (f"#{self._on_line}" if self._on_line > 1 else ""))
            if lines := text.count(b"\n", 0, length):
                self._line, self._on_line = self._line + lines, 0
            del text[:length]
        if self._damage:
            raise self._damage
        if self._arrays:
            raise InvalidInput(f"{self._name}:{self._line}: the array is never closed, so the file may be cut short")

    def _whole_lines(self) -> Iterator[Found]:
        """Yield the buffered lines for as long as each is a whole JSON object. This is the fast path for JSON Lines."""
        text, at = self._text, 0
        with suppress(msgspec.DecodeError, RecursionError), memoryview(text) as view:
            while text.startswith(b"\n{", at) and (end := text.find(b"\n", at + 1, at + MAX_EVENT_BYTES)) > 0:
                _check_syntax(payload := view[at + 1 : end].tobytes().rstrip())
                self._line, at = self._line + 1, end
                yield Found(payload, f"{self._name}:{self._line}")
        del text[:at]

    def _item_length(self) -> int:
        """Measure the item at the start of the buffer.

        The search window doubles each time, so that the cost is in proportion to the item's size.
        """
        text, size, broken = self._text, _FIRST_LOOK_BYTES, False
        # What is inside an event is indented further than its first line.
        margin = rb"\n[ \t]{0,%d}+" % self._indent
        while True:
            if not self._arrays and not text.startswith(b"{"):
                if length := text.find(b"\n", 0, size) + 1:
                    return length
            elif not broken:
                length, broken = _parse(memoryview(text)[:size])
                if broken:
                    length, broken = _parse(masked(memoryview(text)[:size].tobytes()))
                if length:
                    return length
                # A line that is cut before a value would swallow the next event.
                broken = broken or bool(re.compile(margin + rb'{.*"eventTime"').search(text, 0, size))
            if broken and (found := re.compile(margin + _NEXT_EVENT).search(text, 0, size)):
                return found.start() + 1
            if size >= len(text) and not self._read_on():
                return len(text)
            size = min(2 * size, len(text))

    def _read_on(self) -> bool:
        """Read until the buffer has doubled or a live stream pauses. Return False at the end of the stream."""
        if (had := len(self._text)) > LONGEST_GAP:
            raise InvalidInput(
                f"{self._name}:{self._line}: no event ends within {LONGEST_GAP >> 20} MiB, and the limit is "
                f"{MAX_EVENT_BYTES >> 20} MiB an event; the rest of the file was not read"
            )
        try:
            for chunk in self._chunks:
                self._text += chunk
                if len(self._text) > min(2 * had, LONGEST_GAP) or not self._is_ready():
                    break
        except _GZIP_ERRORS as error:  # The events before the damage still count.
            self._chunks, self._damage = iter(()), error
        return len(self._text) > had


def _parse(text: bytes | memoryview) -> tuple[int, bool]:
    """Measure the JSON value that the text starts with, and return its length and whether the text is broken.

    The length is 0 if there is no whole value. The text is broken if no further text could complete the value.
    """
    try:
        _check_syntax(text)
    except RecursionError:
        return 0, True
    except msgspec.DecodeError as error:
        if (stop := _STOPPED_AT.search(str(error))) and stop[1]:
            return int(stop[2]) - 1, False
        # A word or number that is merely cut short is reported as malformed.
        return 0, stop is not None and int(stop[2]) < len(text) - len(b"Infinity")
    return len(text), False
