"""The queries that a rule may ask of an index, and an overlay that adds uncommitted entries to their answers."""

from collections import Counter
from collections.abc import Sequence
from operator import attrgetter
from typing import Any, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from runfold.engine.tables import Entries


class Members(Struct, frozen=True, gc=False):
    """Asks for the members that have a prefix, in order, from `start` on. A negative limit means no limit."""

    key: str
    prefix: str = ""
    start: str = ""
    limit: int = -1


class Newest(Struct, frozen=True, gc=False):
    """Asks for (score, member) pairs, greatest first."""

    key: str
    limit: int = 1
    at_most: int | None = None
    offset: int = 0


class Oldest(Struct, frozen=True, gc=False):
    """Asks for (score, member) pairs, least first."""

    key: str
    limit: int = 1


class Count(Struct, frozen=True, gc=False):
    key: str


Query: TypeAlias = Members | Newest | Oldest | Count
_key = attrgetter("key")


class Overlay:
    def __init__(self) -> None:
        self._scores: dict[str, dict[str, int | None]] = {}
        """The changed scores, by index and member. None marks a member that was removed."""
        self._growth: Counter[str] = Counter()

    def replace(self, old: Entries, new: Entries) -> None:
        for index, member in old.keys() - new.keys():
            self._scores.setdefault(index, {})[member] = None
            self._growth[index] -= 1
        for (index, member), score in new.items() - old.items():
            self._scores.setdefault(index, {})[member] = score
            self._growth[index] += (index, member) not in old

    def touches(self, queries: Sequence[Query]) -> bool:
        return bool(self._scores) and not self._scores.keys().isdisjoint(map(_key, queries))

    def widen(self, query: Query) -> Query:
        """Enlarge `query`, so that the store's answer is long enough even after `apply` drops the replaced entries."""
        if isinstance(query, Count) or query.key not in self._scores:
            return query
        if isinstance(query, Newest) and query.offset:
            query = replace(query, offset=0, limit=query.limit + query.offset)
        return query if query.limit < 0 else replace(query, limit=query.limit + len(self._scores[query.key]))

    def apply(self, query: Query, answer: Any) -> Any:
        if (scores := self._scores.get(query.key)) is None:
            return answer
        if isinstance(query, Count):
            return answer + self._growth[query.key]
        end = None if query.limit < 0 else query.limit
        added = [(score, member) for member, score in scores.items() if score is not None]
        if isinstance(query, Members):
            wanted = (member for _, member in added if member.startswith(query.prefix) and member >= query.start)
            return sorted([*wanted, *(member for member in answer if member not in scores)])[:end]
        entries = sorted([*added, *(entry for entry in answer if entry[1] not in scores)])
        if isinstance(query, Oldest):
            return entries[:end]
        newest = [entry for entry in reversed(entries) if query.at_most is None or entry[0] <= query.at_most]
        return newest[query.offset :][:end]
