"""What the stages of one derivation round share, and when the passing of time may raise an alarm."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from msgspec.structs import replace

from runfold.config.policies import Policies
from runfold.engine.alarms import Clock
from runfold.engine.changes import Change
from runfold.engine.derivations import DEPENDENTS, Derivation, with_reads
from runfold.engine.keys import DIRTY_POLICIES
from runfold.engine.reading import HistoryAway, Reader, Result, Rule, together
from runfold.engine.signals import POLICIES, SIGNALS, Signal, parse_dirty_key
from runfold.engine.tables import FactTable, Record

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
        self.parked: list[str] = []
        """Dirty keys that wait for the database."""
        self._woken: defaultdict[str, set[str]] = defaultdict(set)
        """The keys that each derivation has yet to derive, by its name."""
        self._sent: defaultdict[Signal, list[str]] = defaultdict(list)
        """Each signal's subjects, in the order sent."""
        self._followed: dict[tuple[Signal, Signal], int] = {}
        """How many of an input's subjects a derivation has seen."""
        self._to_look_up: set[str] = set()
        self._new_dependents: defaultdict[str, list[str]] = defaultdict(list)
        """What this round will add to the index of dependents."""

    def send(self, signal: Signal, subjects: Iterable[str]) -> None:
        """Send a signal for each subject. Sending a derivation wakes it for those keys."""
        if isinstance(signal, Derivation):
            self._woken[signal.name].update(subjects)
            return
        self._sent[signal] += (subjects := list(subjects))
        if signal.recorded:
            self._to_look_up.update([signal.prefix + subject for subject in subjects])

    async def woken(self, derivation: Derivation[Any]) -> set[str]:
        """Take the keys that a derivation must derive, because of all that has changed so far."""
        self._signal_changed_records()
        follows = []
        for signal, follow in derivation.inputs.items():
            sent, seen = self._sent.get(signal, ()), self._followed.get((derivation, signal), 0)
            if len(sent) > seen:
                self._followed[derivation, signal] = len(sent)
                if follow is None:
                    self.send(derivation, sent[seen:])
                else:
                    follows.append(follow(self, set(sent[seen:])))
        if self._to_look_up:
            follows.append(self._wake_dependents())
        found = await together(follows)
        return self._woken.pop(derivation.name, set()).union(*found)

    def _signal_changed_records(self) -> None:
        changed, self.read.unsignalled = self.read.unsignalled, {}
        for table, records in changed.items():
            known = self.read.known(table)
            pairs = [(key, old, known[key]) for key, old in records.items() if known[key] is not old]
            for prefix, subjects in table.watchers:
                self.send(SIGNALS[prefix[:-1]], [subject for pair in pairs for subject in subjects(*pair)])

    async def _wake_dependents(self) -> Iterable[str]:
        dirty_keys, self._to_look_up = self._to_look_up, set()
        for page in await self.read.members_of_each([DEPENDENTS + one for one in dirty_keys]):
            if page:
                self.mark_dirty(page)
        for one in dirty_keys.intersection(self._new_dependents):
            self.mark_dirty(self._new_dependents[one])
        return ()

    async def derive(self, derivation: Derivation[Any], keys: Iterable[str] | None = None) -> set[str]:
        """Run a derivation for these keys, or for all that it has been woken for. Return the keys."""
        keys = await self.woken(derivation) if keys is None else set(keys)
        rule = derivation.rule
        assert rule is not None
        await self.in_groups(self.derive_one(derivation, key, rule) for key in keys)
        return keys

    async def derive_one(
        self,
        derivation: Derivation[Record],
        key: str,
        rule: Callable[["Round", str, Record | None], Rule[Record | None]],
    ) -> None:
        """Put the record that `rule` gives, with what it read. A key that needs an absent database is parked."""
        read, reads = self.read, set[str]()
        try:
            old = await read.get(derivation.table, key)
            new: Any = await read.recording(rule(self, key, old), reads)
        except HistoryAway:
            self.parked.append(derivation.prefix + key)
            return
        before = getattr(new, "reads", None)
        if (
            new is not None
            and (reads or before)
            and (after := with_reads(before, derivation.name, reads)) is not before
        ):
            new = replace(new, reads=after)
        for dirty_key in reads:
            self._new_dependents[dirty_key].append(derivation.prefix + key)
        if new is not old and new != old:
            read.put(derivation.table, key, new)

    async def hand_on(self) -> None:
        """Leave for later rounds what was woken and not derived, as when a later stage wakes an earlier one."""
        derivations = [one for one in SIGNALS.values() if isinstance(one, Derivation)]
        for derivation in derivations:
            left = [derivation.prefix + key for key in await self.woken(derivation)]
            (self.deferred if self.may_defer else self.follow_ups).extend(left)

    def mark_dirty(self, dirty: Iterable[str]) -> None:
        for dirty_key in dirty:
            name, subject = parse_dirty_key(dirty_key)
            if name in SIGNALS:
                self.send(SIGNALS[name], [subject])
            else:
                self.dirty[dirty_key[0]].add(dirty_key[1:])
                if dirty_key == DIRTY_POLICIES:
                    self.send(POLICIES, [""])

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
