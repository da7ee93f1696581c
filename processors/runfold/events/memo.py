"""Producers repeat their names, facets and code in every event of every run. A process reads each only once."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])

_ROOM = 24 * 1024 * 1024
_OVERHEAD = 400


def remembered(read: Function) -> Function:
    """Cache a pure function of texts or bytes.

    Unlike `lru_cache`, it is bounded by the size of what it was given, and starts afresh when that reaches `_ROOM`. It
    keeps only Python's keyed 64-bit hash of the arguments, so it holds on to no part of an event.
    """
    results: dict[int, Any] = {}
    used = 0

    @wraps(read)
    def recall(*given: str | bytes) -> Any:
        nonlocal used
        try:
            return results[hash(given)]
        except KeyError:
            result, size = read(*given), sum(map(len, given)) + _OVERHEAD
        if used + size > _ROOM:
            results.clear()
            used = 0
        results[hash(given)] = result
        used += size
        return result

    return cast(Function, recall)
