"""What the stages of one derivation round share."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice

from runfold.config.policies import Policies
from runfold.engine.changes import Change
from runfold.engine.clock import Clock
from runfold.engine.keys import DEPENDENTS, DIRTY_POLICIES
from runfold.engine.reading import Reader, Result, Rule, together

_GROUP = 500


@dataclass
class Round:
    """Holds the new statuses in `read`, for the caller to commit with `changes` and `follow_ups`.

    Rounds run one at a time, so a round may trust every derived record and index that it reads. Facts may move under
    it; each that does leaves a dirty key for the next round.
    """

    read: Reader
    policies: Policies
    clock: Clock
    changes: list[Change] = field(default_factory=list)
    follow_ups: list[str] = field(default_factory=list)
    """Dirty keys for later rounds."""
    dirty: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """Keys by kind of dirty key, for the stages that are still to come."""

    def mark_dirty(self, dirty: Iterable[str]) -> None:
        for dirty_key in dirty:
            self.dirty[dirty_key[0]].add(dirty_key[1:])

    @property
    def has_new_policies(self) -> bool:
        return bool(self.dirty[DIRTY_POLICIES])

    def take(self, kind: str) -> set[str]:
        return self.dirty.pop(kind, set())

    async def dependents(self, kind: str, keys: Iterable[str]) -> set[str]:
        pages = await self.read.members_of_each([DEPENDENTS + kind + key for key in keys])
        return {dirty_key for page in pages for dirty_key in page}

    async def in_groups(self, rules: Iterator[Rule[Result]]) -> list[Result]:
        """Run rules a group at a time, so that a large round holds its statuses in memory but not their facts."""
        results: list[Result] = []
        while group := list(islice(rules, _GROUP)):
            results += await together(group)
            if len(group) == _GROUP:
                self.read.forget_facts()
        return results
