"""Files of events, cut into one payload an event as they stream by. Judging a payload is left to the decoder."""

import gzip
import io
import json
import os
import re
import select
import sys
import zlib
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple

import msgspec

from runfold.errors import InvalidInput
from runfold.events.decoding import MAX_EVENT_BYTES

STANDARD_INPUT = "-"
LONGEST_GAP = 4 * MAX_EVENT_BYTES
"""A file that goes this far without finishing an event is given up, which is what stops a gzip bomb."""
MOST_STRAYS = 10_000

_DEEPEST = 10_000
_PAUSE_SECONDS = 0.02
_STRING_TEXT = rb'(?:[^"\\]++|\\.)*+'
_REST_OF_STRING = re.compile(_STRING_TEXT + rb'"')
_TO_BRACKETS = re.compile(rb'(?:[^"\[\]{}]++|"' + _STRING_TEXT + rb'")*+(?:([\[{]+)|([\]}])|(")|\Z)')
_BETWEEN_EVENTS = re.compile(rb"(?:[\s,\x1e]++|" + BOM_UTF8 + rb")*+")
_ARRAY_START = re.compile(rb"\[\s*+(?:[{\]]|null|\Z)")
_SCALAR = re.compile(rb'(?:"' + _STRING_TEXT + rb'"|.)[^,\]{]*+')
_NEXT_OBJECT = re.compile(rb"}[\s,]*+{")
_BLANK_LINES = re.compile(rb"\s*\n")
_check_syntax = msgspec.json.Decoder(msgspec.Raw).decode


class Found(NamedTuple):
    payload: bytes
    """Cut just past the limit on an event's size."""
    origin: str
    """`file:line`, and `#3` for the third on its line."""


def shown_name(path: str) -> str:
    return "stdin" if path == STANDARD_INPUT else os.fsencode(path).decode(errors="replace")


def read_events(
    path: str, on_pause: Callable[[], None] = lambda: None, on_read: Callable[[int], None] = lambda _: None
) -> Iterator[Found]:
    """Raises `InvalidInput` if the file cannot be read to its end, after yielding all that could be.

    `on_pause` is called before waiting for a live stream, and `on_read` with the size of each read.
    """
    name = shown_name(path)
    try:
        file = io.FileIO(sys.stdin.fileno(), closefd=False) if path == STANDARD_INPUT else io.FileIO(path)
        with file:
            stream: Any = io.BufferedReader(_Watched(file, on_pause, on_read), 1 << 18)
            if stream.peek(2).startswith(b"\x1f\x8b"):
                stream = gzip.GzipFile(fileobj=stream)
            if not (encoding := json.detect_encoding(stream.peek(4)[:4])).startswith("utf-8"):
                raise InvalidInput(f"{name} looks like {encoding.upper()} text: save it as UTF-8")
            yield from _while_plausible(_Splitter(name).split(stream))
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InvalidInput(f"{name} is a gzip file that is damaged or cut short") from None
    except OSError as error:
        raise InvalidInput(f"{name} cannot be read: {error.strerror}") from None


def _while_plausible(pieces: Iterator[Found]) -> Iterator[Found]:
    """A file of something else, or a small gzip of endless scraps, would otherwise become millions of rejects."""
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

    def readinto(self, buffer: Any) -> int:
        if not select.select([self._file], [], [], _PAUSE_SECONDS)[0]:
            self._on_pause()
            select.select([self._file], [], [])
        size = self._file.readinto(buffer) or 0
        self._on_read(size)
        return size


class _OpenEvent:
    """An event whose closing bracket is still to come."""

    def __init__(self, origin: str, indent: int) -> None:
        self.origin, self._indent = origin, indent
        self._text = bytearray()
        self._depth = 0
        self._in_string = self._unindented = False
        self.hopeless = False
        """Not worth following: it ends with its line."""

    def cut_short_by(self, text: bytes, indent: int) -> bool:
        """Whether a line starts the next event. Inner objects are indented, unless nothing is."""
        self._in_string = False
        if indent > self._indent:
            return False
        self._unindented |= text.startswith(b'"')
        return text.startswith((b"{", b"[", BOM_UTF8)) and (not self._unindented or b'"eventTime"' in text)

    def take(self, piece: bytes, start: int) -> int | None:
        """Return where in the piece the event ends, if it does."""
        end = None if self.hopeless else self._find_end(piece, start)
        self._text += memoryview(piece)[start:end][: MAX_EVENT_BYTES + 1 - len(self._text)]
        return end

    def _find_end(self, piece: bytes, start: int) -> int | None:
        if self._in_string:
            if (rest := _REST_OF_STRING.match(piece, start)) is None:
                return None
            start, self._in_string = rest.end(), False
        for token in _TO_BRACKETS.finditer(piece, start):
            opening, closing, unclosed_string = token.groups()
            self._depth += len(opening or b"") - len(closing or b"")
            if self._depth == 0:
                return token.end()
            self._in_string, self.hopeless = bool(unclosed_string), self._depth > _DEEPEST
            if self._in_string or self.hopeless:
                break
        return None

    def found(self) -> Found:
        whole = len(self._text) <= MAX_EVENT_BYTES
        return Found(bytes(self._text.rstrip() if whole else self._text), self.origin)


class _Splitter:
    """Reads pieces: whole lines, or parts of one that is longer than any event."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._line = self._on_line = self._indent = 0
        self._open: _OpenEvent | None = None
        self._in_array = False

    def split(self, stream: io.BufferedReader) -> Iterator[Found]:
        gap, starts_line = 0, True
        while piece := _read_piece(stream):
            if starts_line:
                self._line, self._on_line = self._line + 1, 0
            gap += len(piece)
            for found in self._start_line(piece) if starts_line else self._scan(piece):
                gap = 0
                yield found
            starts_line = piece.endswith(b"\n")
            if starts_line and self._open and self._open.hopeless:
                gap = 0
                yield self._close(self._open)
            if starts_line and piece.isspace() and (blank := _BLANK_LINES.match(stream.peek(1))):
                self._line += stream.read(blank.end()).count(b"\n")
                gap += blank.end()
            if gap > LONGEST_GAP:
                raise InvalidInput(
                    f"{self._name}:{self._line}: no event ends within {LONGEST_GAP >> 20} MiB, and the limit is "
                    f"{MAX_EVENT_BYTES >> 20} MiB an event; the rest of the file was not read"
                )
        if self._open:
            yield self._close(self._open)
        if self._in_array:
            raise InvalidInput(f"{self._name}:{self._line}: the array is never closed, so the file may be cut short")

    def _start_line(self, piece: bytes) -> Iterator[Found]:
        text = piece.lstrip()
        self._indent = len(piece) - len(text)
        if self._open and self._open.cut_short_by(text, self._indent):
            yield self._close(self._open)
        if self._open is None and text.startswith(b"{"):
            if _is_one_object(text := text.rstrip(b", \t\r\n")):
                yield Found(text, self._origin())
                return
            if len(text) > MAX_EVENT_BYTES and not self._in_array and not _NEXT_OBJECT.search(text):
                self._begin().hopeless = True
        yield from self._scan(piece)

    def _scan(self, piece: bytes) -> Iterator[Found]:
        position = 0
        while True:
            if self._open:
                if (end := self._open.take(piece, position)) is None:
                    return
                position = end
                yield self._close(self._open)
            position = _end_of(_BETWEEN_EVENTS, piece, position)
            first = piece[position : position + 1]
            if not first:
                return
            if first == b"]" if self._in_array else _ARRAY_START.match(piece, position):
                self._in_array = not self._in_array
                position += 1
            elif self._in_array and first not in b"{[":
                start, position = position, _end_of(_SCALAR, piece, position)
                yield Found(piece[start:position].rstrip(), self._origin())
            else:
                self._begin().hopeless = not self._in_array and first != b"{"

    def _origin(self) -> str:
        self._on_line += 1
        return f"{self._name}:{self._line}" + (f"#{self._on_line}" if self._on_line > 1 else "")

    def _begin(self) -> _OpenEvent:
        self._open = _OpenEvent(self._origin(), self._indent)
        return self._open

    def _close(self, event: _OpenEvent) -> Found:
        self._open = None
        return event.found()


def _read_piece(stream: IO[bytes]) -> bytes:
    """It never ends in the middle of an escape."""
    piece = stream.readline(MAX_EVENT_BYTES + 2)
    if piece.endswith(b"\\") and (len(piece) - len(piece.rstrip(b"\\"))) % 2:
        piece += stream.read(1)
    return piece


def _end_of(pattern: re.Pattern[bytes], piece: bytes, start: int) -> int:
    match = pattern.match(piece, start)
    return match.end() if match else len(piece)


def _is_one_object(text: bytes) -> bool:
    if len(text) > MAX_EVENT_BYTES or not text.endswith(b"}"):
        return False
    try:
        _check_syntax(text)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True
