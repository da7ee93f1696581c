"""One round of derivation: from dirty marks to new statuses and the changes that they announce.

Rounds run one at a time, so a round may trust every derived record and index that it reads. Facts may move under it;
each that does leaves a mark for the next round.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, islice

from msgspec.structs import replace

from runfold.rules import indexes, marks
from runfold.rules.aliases import ALIASES, all_names, canonical_names, regroup
from runfold.rules.changes import Change, named_change
from runfold.rules.clock import Clock
from runfold.rules.dataset_status import DATASET_STATUS, DatasetStatus, changes_of
from runfold.rules.datasets import DATASET_FACTS, combined_fact, is_view
from runfold.rules.family import children
from runfold.rules.freshness import Inquiry
from runfold.rules.job_status import JOB_STATUS, current_status, job_changes
from runfold.rules.jobs import JOB_FACTS
from runfold.rules.journals import JOURNAL_PAGES, derive_journal
from runfold.rules.lateness import levels_to_announce
from runfold.rules.policies import Policies
from runfold.rules.reading import Reader, Result, Rule, together
from runfold.rules.run_status import derive_run
from runfold.rules.run_table import RUNS
from runfold.rules.spread import spread_flags
from runfold.rules.writes import Input, last_write

_GROUP = 500
_NEW_DATASET = DatasetStatus()


@dataclass
class Round:
    """Leaves the new statuses in `read`, for the caller to commit with `changes` and `follow_ups`."""

    read: Reader
    policies: Policies
    clock: Clock
    changes: list[Change] = field(default_factory=list)
    follow_ups: list[str] = field(default_factory=list)
    """Marks for later rounds."""
    _dirty: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))

    async def derive(self, dirty: Iterable[str]) -> None:
        self._mark(dirty)
        if self._dirty[marks.POLICIES]:
            await self._follow_policies()
        await self._follow_families()
        self._mark(await self._dependents(marks.RUN, self._dirty[marks.RUN]))
        self._mark(await self._dependents(marks.TYPE, self._dirty[marks.TYPE]))
        await self._follow_links()

        read = self.read
        runs = (derive_run(read, run_id, self.policies, self.clock) for run_id in self._dirty[marks.RUN])
        journals = (derive_journal(read, execution, self.clock.now) for execution in self._dirty[marks.JOURNAL])
        for changes in await self._in_groups(chain(runs, journals)):
            self.changes += changes
        await self._derive_datasets(recoded_jobs=await self._derive_jobs())

    async def _in_groups(self, rules: Iterator[Rule[Result]]) -> list[Result]:
        """Run rules a group at a time, so that a large round holds its statuses in memory but not their facts."""
        results: list[Result] = []
        while group := list(islice(rules, _GROUP)):
            results += await together(group)
            if len(group) == _GROUP:
                for table in (RUNS, JOB_FACTS, DATASET_FACTS, JOURNAL_PAGES):
                    self.read.forget(table)
        return results

    def _mark(self, dirty: Iterable[str]) -> None:
        for mark in dirty:
            self._dirty[mark[0]].add(mark[1:])

    async def _dependents(self, kind: str, keys: Iterable[str]) -> set[str]:
        pages = await self.read.members_of_each([indexes.DEPENDENTS + kind + key for key in keys])
        return {mark for page in pages for mark in page}

    async def _follow_policies(self) -> None:
        self.follow_ups += [marks.DATASET + name for name in await self.read.members(indexes.DATASETS)]
        for index in (indexes.RUNS_IN_STATE, indexes.HIDDEN_RUNS_IN_STATE):
            self.follow_ups += [marks.RUN + run_id for _, run_id in await self.read.newest(index + "RUNNING", -1)]

    async def _follow_families(self) -> None:
        """A parent decides which of its children were skipped, and who their siblings are."""
        executions = self._dirty[marks.EXECUTION]
        groups = await self.read.members_of_each(indexes.RUNS_OF_EXECUTION + execution for execution in executions)
        parents = self._dirty[marks.FAMILY].union(*(group for group in groups if len(group) > 1))
        for child in (await children(self.read, parents)).values():
            self._dirty[marks.JOB].add(child.job_ref)
            self._dirty[marks.DATASET].update(child.outputs)

    async def _follow_links(self) -> None:
        """Statuses hold canonical names, so all that cite a regrouped dataset are derived afresh."""
        moved = await regroup(self.read, self._dirty[marks.LINKS])
        self._dirty[marks.DATASET] |= moved
        self._mark(await self._dependents(marks.DATASET, moved))
        edges = [index + name for index in (indexes.CONSUMERS, indexes.PRODUCERS) for name in moved]
        self._dirty[marks.JOB].update(*await self.read.members_of_each(edges))
        aliases = await self.read.many(ALIASES, moved)
        absorbed = [name for name, alias in aliases.items() if alias.canonical != name]
        for name in await self.read.many(DATASET_STATUS, absorbed):
            self.read.put(DATASET_STATUS, name, None)

    async def _derive_jobs(self) -> list[str]:
        """Return those whose code version changed."""
        jobs = list(self._dirty[marks.JOB])
        stored = await self.read.many(JOB_STATUS, jobs)
        recoded = []
        statuses = await self._in_groups(current_status(self.read, job) for job in jobs)
        for job, new in zip(jobs, statuses, strict=True):
            old = stored.get(job)
            self.read.put(JOB_STATUS, job, new)
            self.changes += job_changes(job, old, new, self.clock.now)
            if (old and old.code_version) != (new and new.code_version):
                recoded.append(job)
        return recoded

    async def _derive_datasets(self, recoded_jobs: list[str]) -> None:
        read = self.read
        marked = await canonical_names(read, self._dirty[marks.DATASET])
        await self._in_groups(map(self._read_facts, marked))

        affected = await self._dependents(marks.DATASET, marked) | await self._dependents(marks.JOB, recoded_jobs)
        statuses = await read.many(DATASET_STATUS, {*marked, *(mark[1:] for mark in affected)})
        await self._in_groups(self._judge(name, status) for name, status in statuses.items())
        await spread_flags(read)

        for name, stored in read.replaced.get(DATASET_STATUS, {}).items():
            self._announce(name, stored or _NEW_DATASET, read.known(DATASET_STATUS)[name] or _NEW_DATASET)

    async def _read_facts(self, name: str) -> None:
        status = await self.read.get(DATASET_STATUS, name) or _NEW_DATASET
        write = await last_write(self.read, name)
        fact = await combined_fact(self.read, await all_names(self.read, name))
        status = replace(status, last_write=write, is_view=is_view(fact), failing=fact.failing())
        self.read.put(DATASET_STATUS, name, status)

    async def _judge(self, name: str, status: DatasetStatus) -> None:
        """Compare a dataset with its neighbours and its policy. Reads only what `_read_facts` has settled."""
        inquiry, write = Inquiry(self.read), status.last_write
        raised, upstream = await inquiry.flags(name, status, write) if write else ((), ())
        data = await inquiry.newest_data(Input(name), status) if status.is_view else write
        policy = self.policies.for_dataset(await all_names(self.read, name)) if self.policies.dataset else None
        status = replace(
            status,
            data_at=data and data.at,
            upstream=tuple(sorted(upstream)),
            raised=tuple(sorted(raised)),
            depends=tuple(sorted(inquiry.depends)),
            watched=policy is not None,
        )
        steps, status.alarm = levels_to_announce(policy, status, self.clock)
        for level, at in steps:
            self.changes.append(named_change("dataset.late", name, status.level, level, at))
            status.level = level
        self.read.put(DATASET_STATUS, name, status)

    def _announce(self, name: str, old: DatasetStatus, new: DatasetStatus) -> None:
        now = self.clock.now
        if (old.raised, old.witnesses) != (new.raised, new.witnesses):
            before, after = changes_of(name, old.raised, old.witnesses), changes_of(name, new.raised, new.witnesses)
            if before != after:
                self.changes.append(named_change("dataset.changes", name, before, after, now))
        if old.failing != new.failing:
            self.changes.append(named_change("dataset.quality", name, old.failing, new.failing, now))
        if new is _NEW_DATASET and old.level is not None:
            self.changes.append(named_change("dataset.late", name, old.level, None, now))
