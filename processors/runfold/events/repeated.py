"""Large facets and texts come again on every event of every run. Each distinct one is read once by a process."""

from collections.abc import Callable
from hashlib import blake2b
from typing import Generic, TypeVar

from msgspec import DecodeError, Raw, ValidationError, json

from runfold.engine.merging import union
from runfold.errors import InvalidEvent
from runfold.events.decoding import TOO_DEEP, as_strict_json, wrong_shape
from runfold.events.meaning import Meaning

Facet = TypeVar("Facet")
Result = TypeVar("Result")

_ROOM = 24 * 1024 * 1024
_OVERHEAD = 400


class Memo(Generic[Result]):
    """By a hash, so that it holds on to no payload. It starts afresh once it has been given so much."""

    def __init__(self, read: Callable[[bytes], Result]) -> None:
        self._read, self._used = read, 0
        self._results: dict[bytes, Result] = {}

    def __call__(self, given: bytes | Raw) -> Result:
        key = blake2b(given, digest_size=16).digest()
        try:
            return self._results[key]
        except KeyError:
            result, size = self._read(bytes(given)), len(given) + _OVERHEAD
        if self._used + size > _ROOM:
            self._results, self._used = {}, 0
        self._results[key] = result
        self._used += size
        return result


class RepeatedFacet(Generic[Facet, Result]):
    """A dataset facet that decoding has left as it came."""

    def __init__(self, name: str, shape: type[Facet], read: Callable[[Facet], Result]) -> None:
        self._decode, self._read = json.Decoder(shape | None).decode, read
        self._wrong_shape = (wrong_shape("dataset", name),)
        self._known = Memo(self._decoded)

    def _decoded(self, raw: bytes) -> tuple[Result | None, tuple[str, ...]]:
        try:
            facet = self._decode(as_strict_json(raw))
        except RecursionError:
            raise InvalidEvent(TOO_DEEP) from None
        except (ValidationError, DecodeError, UnicodeDecodeError):
            return None, self._wrong_shape
        return None if facet is None else self._read(facet), ()

    def __call__(self, raw: Raw, meaning: Meaning) -> Result | None:
        result, warnings = self._known(raw)
        if warnings:
            meaning.warnings = union(meaning.warnings, warnings)
        return result
