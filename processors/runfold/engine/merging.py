"""The pieces that facts are made of. Each merge here is commutative, associative and idempotent."""

from bisect import bisect_left
from collections.abc import Callable
from typing import Any, Generic, TypeAlias, TypeVar

from msgspec import Struct
from msgspec.structs import astuple

Key = TypeVar("Key")
Value = TypeVar("Value")

Latest: TypeAlias = tuple[int, Value] | None
"""A value with the time it was reported, or None if it never was."""

Merge: TypeAlias = Callable[[Value, Value], Value]

Span: TypeAlias = tuple[int, int]
"""A first and a last time."""


class Stored(Struct, array_like=True, omit_defaults=True, gc=False):
    """The base of the records in the store. Field order is the storage format: add fields last, with a default.

    Facts share their parts, so never change a fact once it has been merged or stored.
    """


def later(a: tuple[int, Value], b: tuple[int, Value]) -> tuple[int, Value]:
    """Return the later of two reports. If their times are equal, the greater value wins."""
    if a[0] != b[0]:
        return a if a[0] > b[0] else b
    return a if a == b or _rank(a[1]) > _rank(b[1]) else b


def latest(a: Latest[Value], b: Latest[Value]) -> Latest[Value]:
    if a is None or b is None:
        return a or b
    return b if a[0] < b[0] else a if a[0] > b[0] else later(a, b)


def value_of(report: Latest[Value]) -> Value | None:
    return None if report is None else report[1]


def holds_since(said: Latest[bool], last_named_at: int | None) -> bool:
    """Tell whether a flag was reported as true, and no later event has named its subject."""
    return said is not None and said[1] and said[0] >= (last_named_at or 0)


def widen(a: Span, b: Span) -> Span:
    return (a[0] if a[0] < b[0] else b[0], a[1] if a[1] > b[1] else b[1])


def unite(a: dict[Key, Value], b: dict[Key, Value], merge: Merge[Value]) -> dict[Key, Value]:
    if not a or not b:
        return a or b
    united = a.copy()
    for key, value in b.items():
        united[key] = merge(a[key], value) if key in a else value
    return united


def union(a: tuple[str, ...], b: tuple[str, ...]) -> tuple[str, ...]:
    """Return the union of two sorted sets, also sorted."""
    return a if a == b else tuple(sorted({*a, *b}))


def holds(ordered: tuple[str, ...], member: str) -> bool:
    """Tell whether a sorted set contains `member`."""
    position = bisect_left(ordered, member)
    return position < len(ordered) and ordered[position] == member


def newest(a: tuple[Value, ...], b: tuple[Value, ...], kept: int) -> tuple[Value, ...]:
    """Return the `kept` greatest reports from two sets, greatest first."""
    return a if a == b else tuple(sorted({*a, *b}, key=_rank, reverse=True)[:kept])


def _rank(value: Any) -> tuple[Any, ...]:
    """Return a sort key for values of one type, in which None is the least."""
    if isinstance(value, Struct):
        value = astuple(value)
    if isinstance(value, tuple):
        return (1, tuple(map(_rank, value)))
    return (0,) if value is None else (1, value)


class remembered(Generic[Value]):
    """A property that is worked out once, for a class with `dict=True`. Unlike `cached_property`, it takes no lock."""

    def __init__(self, work_out: Callable[[Any], Value]) -> None:
        self._work_out, self._name, self.__doc__ = work_out, work_out.__name__, work_out.__doc__

    def __get__(self, record: Any, owner: type | None = None) -> Value:
        if record is None:
            return self  # type: ignore[return-value]
        value = record.__dict__[self._name] = self._work_out(record)
        return value
