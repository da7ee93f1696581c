"""What the stages of one derivation round share."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice

from runfold.rules import indexes
from runfold.rules.changes import Change
from runfold.rules.clock import Clock
from runfold.rules.policies import Policies
from runfold.rules.reading import Reader, Result, Rule, together

_GROUP = 500


@dataclass
class Round:
    """Holds the new statuses in `read`, for the caller to commit with `changes` and `follow_ups`.

    Rounds run one at a time, so a round may trust every derived record and index that it reads. Facts may move under
    it; each that does leaves a mark for the next round.
    """

    read: Reader
    policies: Policies
    clock: Clock
    runs_only: bool = False
    """Leave jobs and datasets marked, since the rounds that follow would mark the same ones again."""
    changes: list[Change] = field(default_factory=list)
    follow_ups: list[str] = field(default_factory=list)
    """Marks for later rounds."""
    dirty: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """Keys by kind of mark, for the stages that are still to come."""

    def mark(self, dirty: Iterable[str]) -> None:
        for mark in dirty:
            self.dirty[mark[0]].add(mark[1:])

    def take(self, kind: str) -> set[str]:
        return self.dirty.pop(kind, set())

    async def dependents(self, kind: str, keys: Iterable[str]) -> set[str]:
        pages = await self.read.members_of_each([indexes.DEPENDENTS + kind + key for key in keys])
        return {mark for page in pages for mark in page}

    async def in_groups(self, rules: Iterator[Rule[Result]]) -> list[Result]:
        """Run rules a group at a time, so that a large round holds its statuses in memory but not their facts."""
        results: list[Result] = []
        while group := list(islice(rules, _GROUP)):
            results += await together(group)
            if len(group) == _GROUP:
                self.read.forget_facts()
        return results
