"""What the stages of one derivation round share, and when the passing of time may raise an alarm."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from runfold.config.policies import Policies
from runfold.engine.changes import Change
from runfold.engine.keys import DEPENDENTS, DIRTY_POLICIES
from runfold.engine.merging import Stored
from runfold.engine.reading import Reader, Result, Rule, together
from runfold.engine.tables import FactTable

_GROUP = 500


class Alarm(Stored):
    deadline: int
    wake_at: int
    """The deadline, or when it was set if that is later."""


@dataclass(frozen=True)
class Clock:
    now: int
    watermark: int | None = None
    """Every event published before this time has been folded and derived. None while that is not known."""

    def set(self, old: Alarm | None, deadline: int) -> Alarm:
        """An alarm set for the past waits for the watermark too: what would clear it may still be in the backlog."""
        return old if old is not None and old.deadline == deadline else Alarm(deadline, max(deadline, self.now))

    def rings(self, alarm: Alarm | None, deadline: int) -> bool:
        return alarm is not None and alarm.deadline == deadline and self.has_passed(alarm.wake_at)

    def watch(self, deadline: int | None, has_rung: bool, alarm: Alarm | None) -> tuple[bool, Alarm | None]:
        """Whether a deadline is to be announced as passed, and if not, its alarm."""
        if deadline is None:
            return False, None
        passed = deadline <= self.now and (has_rung or self.rings(alarm, deadline))
        return passed, None if passed else self.set(alarm, deadline)

    def has_passed(self, at: int) -> bool:
        return self.watermark is not None and at <= self.watermark


@dataclass
class Round:
    """Holds the new statuses in `read`, for the caller to commit with `changes` and `follow_ups`.

    Rounds run one at a time, so a round may trust every derived record and index that it reads. Facts may move under
    it; each that does leaves a dirty key for the next round.
    """

    read: Reader
    policies: Policies
    clock: Clock
    may_defer: bool = False
    """Other rounds of the same backlog follow."""
    deferred: list[str] = field(default_factory=list)
    done: list[str] = field(default_factory=list)
    """Dirty keys that those rounds can skip."""
    changes: list[Change] = field(default_factory=list)
    follow_ups: list[str] = field(default_factory=list)
    """Dirty keys for later rounds."""
    facts: defaultdict[FactTable[Any], dict[str, Any]] = field(default_factory=lambda: defaultdict(dict))
    """Merged into the store as an event's are, before the rest is committed. So later rounds see them."""
    dirty: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """Keys by kind of dirty key, for the stages that are still to come."""

    def __post_init__(self) -> None:
        self.read.in_round = True

    def mark_dirty(self, dirty: Iterable[str]) -> None:
        for dirty_key in dirty:
            self.dirty[dirty_key[0]].add(dirty_key[1:])

    @property
    def has_new_policies(self) -> bool:
        return bool(self.dirty[DIRTY_POLICIES])

    def defer(self, kinds: Iterable[str]) -> None:
        """Leave for the backlog's end the dirty keys that its other rounds would reach again."""
        if self.may_defer:
            self.deferred += [kind + key for kind in kinds for key in self.take(kind)]

    def take(self, kind: str) -> set[str]:
        return self.dirty.pop(kind, set())

    async def dependents(self, kind: str, keys: Iterable[str]) -> set[str]:
        pages = await self.read.members_of_each([DEPENDENTS + kind + key for key in keys])
        return {dirty_key for page in pages for dirty_key in page}

    async def mark_dependents(self, kind: str, keys: Iterable[str]) -> None:
        self.mark_dirty(await self.dependents(kind, keys))

    async def in_groups(self, rules: Iterator[Rule[Result]]) -> list[Result]:
        """Run rules a group at a time, so that a large round holds its statuses in memory but not their facts."""
        results: list[Result] = []
        while group := list(islice(rules, _GROUP)):
            results += await together(group)
            if len(group) == _GROUP:
                self.read.forget_facts()
        return results
