"""Decoding the large facets that recur in every event. A process caches each distinct one after decoding it."""

from collections.abc import Callable
from typing import Generic, TypeVar

from msgspec import DecodeError, Raw, ValidationError, json

from runfold.engine.merging import union
from runfold.errors import InvalidEvent
from runfold.events.decoding import TOO_DEEP, as_strict_json, wrong_shape
from runfold.events.meaning import Meaning
from runfold.events.memo import remembered

Facet = TypeVar("Facet")
Result = TypeVar("Result")


class RepeatedFacet(Generic[Facet, Result]):
    """Reads one kind of dataset facet that the event's decoder left as raw bytes, and caches the results."""

    def __init__(self, name: str, shape: type[Facet], read: Callable[[Facet], Result]) -> None:
        self._decode, self._read = json.Decoder(shape | None).decode, read
        self._wrong_shape = (wrong_shape("dataset", name),)
        self._known = remembered(self._decoded)

    def _decoded(self, raw: bytes) -> tuple[Result | None, tuple[str, ...]]:
        try:
            facet = self._decode(as_strict_json(raw))
        except RecursionError:
            raise InvalidEvent(TOO_DEEP) from None
        except (ValidationError, DecodeError, UnicodeDecodeError):
            return None, self._wrong_shape
        return None if facet is None else self._read(facet), ()

    def __call__(self, raw: Raw, meaning: Meaning) -> Result | None:
        result, warnings = self._known(bytes(raw))
        if warnings:
            meaning.warnings = union(meaning.warnings, warnings)
        return result
