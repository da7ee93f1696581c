"""Deciding whether a dataset's standing writes are behind their sources or their jobs' code.

A dataset that is behind raises a *flag*, which propagation.py carries downstream.
"""

from collections.abc import AsyncIterator, Collection, Iterable, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from runfold.config.policies import Policies
from runfold.engine.reading import Reader, together
from runfold.engine.signals import Summary
from runfold.stages.datasets.contents import contents_of
from runfold.stages.datasets.signals import WRITTEN
from runfold.stages.datasets.sources import Part, Sources, parts_of
from runfold.stages.datasets.status import (
    CODE_FLAG,
    DATA_FLAG,
    DATASET_STATUS,
    DatasetStatus,
    changes_of,
    deliveries_among,
    few_witnesses,
    shared_sources_key,
)
from runfold.stages.jobs.status import JOB_STATUS, JobStatus
from runfold.stages.names.dataset_facts import LISTED, Use
from runfold.stages.runs.claims import Claim
from runfold.stages.runs.footprints import Footprint

_FEW_WRITES = 4
_JOB_CODE = Summary[JobStatus, str | None]("job-code", JOB_STATUS, lambda status: status.code_version)


class Behind(NamedTuple):
    """A standing write, and one of its sources that has changed since the write's run read it."""

    write: Claim
    source: str
    use: Use
    newest: Claim


class Inheritance(NamedTuple):
    raised: set[str]
    """The flags raised by the partitions on the way to `upstream`. For a whole dataset, its own flags too."""
    upstream: set[str]


class Takeover:
    """Tracks the sources that later deliveries have read. An earlier write is not stale because of such a source."""

    def __init__(self, standing: Sequence[Claim]) -> None:
        self._deliveries = {write.run_id for write in deliveries_among(standing)} if len(standing) > 1 else set()
        self._backfills: set[tuple[str, int]] = set()
        self._narrow: dict[str, dict[str, dict[int, list[Footprint]]]] = {}
        """The footprints, by source, job and map index, so that a mapped task's runs need not all be compared."""
        self.wide: list[Footprint] = []

    def add(self, dataset: str, write: Claim, footprint: Footprint) -> None:
        if footprint.run_id not in self._deliveries:
            if not write.use.only_deletes:
                self._backfills.add((footprint.job, footprint.map_index))
        elif footprint.shares_sources(dataset):
            self.wide.append(footprint)
        else:
            for name in footprint.sources(dataset):
                by_index = self._narrow.setdefault(name, {}).setdefault(footprint.job, {})
                by_index.setdefault(footprint.map_index, []).append(footprint)

    def has_backfill(self, earlier: Footprint) -> bool:
        """Tell whether a backfill followed a run. It answers for the sources' backfills, but not their deliveries."""
        return (earlier.job, earlier.map_index) in self._backfills

    def by_wide(self, name: str, earlier: Footprint) -> bool:
        return any(name in later.inputs and _covers(later, earlier, name) for later in self.wide)

    def has(self, name: str, earlier: Footprint) -> bool:
        for job, by_index in self._narrow.get(name, {}).items():
            candidates = by_index.get(earlier.map_index, ()) if job == earlier.job else chain(*by_index.values())
            if any(_covers(later, earlier, name) for later in candidates):
                return True
        return self.by_wide(name, earlier)

    def left_to(self, dataset: str, footprint: Footprint) -> dict[str, Use]:
        """Return the sources of an earlier write that no later write has taken over."""
        sources = footprint.sources(dataset)
        if not (self._narrow or self.wide):
            return sources
        return {name: use for name, use in sources.items() if not self.has(name, footprint)}


def _covers(later: Footprint, earlier: Footprint, source: str) -> bool:
    """Tell whether a later run read all of a source that an earlier run did, and so replaced that run's rows.

    Each run of a mapped task writes rows of its own, so none replaces another's.
    """
    if later.job == earlier.job and later.map_index != earlier.map_index:
        return False
    read_later, read_earlier = later.inputs[source].named_partitions, earlier.inputs[source].named_partitions
    return not read_later or bool(read_earlier and set(read_later).issuperset(read_earlier))


def _distinct(footprints: Iterable[Footprint]) -> list[Footprint]:
    """Keep the first reader among siblings that read exactly the same, since no other is behind unless it is.

    A task may be mapped thousands of times over the same few sources.
    """
    kept: list[Footprint] = []
    last_reading = None
    for one in footprints:
        reading = one.siblings, one.inputs, one.outputs, one.unlisted
        if reading != last_reading or one.siblings is None or one.outputs:
            kept.append(one)
            last_reading = reading
        elif one.read_at < kept[-1].read_at:
            kept[-1] = one
    return kept


class Freshness(Sources):
    """Works out the flags that a dataset or a partition raises, and those that it inherits."""

    def __init__(self, read: Reader, policies: Policies) -> None:
        super().__init__(read, policies)
        self.shared: set[str] = set()
        """The keys of the shared sources that have been read through this object."""

    async def standing(self, part: Part) -> list[Claim]:
        return (await self.read.once(("contents", part), lambda: contents_of(self.history(part)))).standing

    async def with_footprints(self, standing: Sequence[Claim]) -> list[tuple[Claim, Footprint]]:
        if not any(write.footprint and write.footprint.lacks_sources for write in standing):
            return [(write, write.footprint) for write in standing if write.footprint and write.has_sources]
        footprints = await together(map(self.footprint, standing))
        return [(write, footprint) for write, footprint in zip(standing, footprints, strict=True) if footprint]

    async def recoded(self, standing: Sequence[Claim]) -> list[str]:
        """List the jobs whose code has changed since they made one of these writes."""
        runs = [one.footprint for one in standing if one.footprint and one.has_sources and one.footprint.code_version]
        current = await _JOB_CODE.many(self.read, {run.job for run in runs})
        return sorted({run.job for run in runs if current.get(run.job) not in (None, run.code_version)})

    async def behind(self, dataset: str, standing: Sequence[Claim]) -> AsyncIterator[Behind]:
        """Yield each source that has changed since a standing write read it, unless a later write has taken it over."""
        taken, writes = Takeover(standing), await self.with_footprints(standing)
        if len(writes) > _FEW_WRITES and len(few := _distinct(one for _, one in writes)) <= _FEW_WRITES:
            is_narrow = not any(one.shares_sources(dataset) for one in few)
            if is_narrow and not any(await together(self.changed(one, one.sources(dataset)) for one in few)):
                return
        for write, footprint in writes:
            if footprint.shares_sources(dataset):
                changed = await self._changed_for_all(footprint, taken)
            else:
                sources = taken.left_to(dataset, footprint)
                changed = await self.changed(footprint, sources, by_delivery=taken.has_backfill(footprint))
            for name, newest in changed.items():
                if name != dataset and not taken.has(name, footprint):
                    yield Behind(write, name, footprint.inputs[name], newest)
            if write is not standing[-1]:
                taken.add(dataset, write, footprint)

    async def _changed_for_all(self, footprint: Footprint, taken: Takeover) -> dict[str, Claim]:
        by_delivery = taken.has_backfill(footprint)

        async def left() -> dict[str, Claim]:
            changed, _ = await self._shared_changes(footprint, by_delivery)
            return {name: write for name, write in changed.items() if not taken.by_wide(name, footprint)}

        self._share(footprint)
        key = "changed and left", footprint.run_id, by_delivery, *(later.run_id for later in taken.wide)
        self.read.pin(key)
        return await self.read.once(key, left)

    async def _shared_changes(self, footprint: Footprint, by_delivery: bool) -> tuple[dict[str, Claim], set[str]]:
        async def compare() -> tuple[dict[str, Claim], set[str]]:
            # These reads are kept apart, so that only the shared status depends on them and not every output.
            reads: set[str] = set()
            return await self.read.recording(self.changed(footprint, footprint.inputs, by_delivery), reads), reads

        self.read.pin(key := ("changed", footprint.run_id, by_delivery))
        return await self.read.once(key, compare)

    def _share(self, footprint: Footprint) -> str:
        key = shared_sources_key(footprint.run_id)
        self.shared.add(key)
        WRITTEN.watch(self.read, key)
        return key

    async def shared_sources(self, footprint: Footprint) -> Inheritance:
        """Find the flags and the upstream datasets that all the outputs of a wide run inherit."""
        _, reads = await self._shared_changes(footprint, by_delivery=False)
        self.read.reads |= reads
        return await self.inheritance(footprint.inputs, footprint.outputs)

    async def behind_by_partition(self, dataset: str, partition: str) -> Behind | None:
        async for behind in self.behind(dataset, await self.standing((dataset, partition))):
            if behind.write.partitioned and behind.use.named_partitions:
                return behind
        return None

    async def own_flags(self, dataset: str, is_view: bool, standing: Sequence[Claim]) -> set[str]:
        flags = {CODE_FLAG + dataset} if await self.recoded(standing) else set()
        if not is_view and await anext(self.behind(dataset, standing), None) is not None:
            flags.add(DATA_FLAG + dataset)
        return flags

    async def inheritance(self, sources: Mapping[str, Use], own: Collection[str]) -> Inheritance:
        """Find the flags and the upstream datasets that a write inherits from these sources.

        A source's stored flags cover all of its partitions. So if the write read only some partitions, their writes are
        followed upstream here instead.
        """
        found, seen, followed = Inheritance(set(), set()), set[Part](), set[tuple[str, str | None]]()
        pending = [sources]
        while pending:
            parts: list[Part] = []
            for uses in pending:
                statuses = await self.statuses(uses)
                for name, use in uses.items():
                    if not use.named_partitions:
                        if uses is sources or name not in own:
                            found.upstream.add(name)
                    elif name in statuses and name not in own:
                        parts += [part for part in parts_of(name, use) if part not in seen]
                        seen.update(parts_of(name, use))
            pending = []
            for (name, _), standing in zip(parts, await together(map(self.standing, parts)), strict=True):
                status = await self.read.get(DATASET_STATUS, name)
                found.raised.update(await self.own_flags(name, bool(status and status.is_view), standing))
                for write, footprint in await self.with_footprints(standing):
                    if (name, write.run_id) not in followed:
                        followed.add((name, write.run_id))
                        LISTED.watch_each(self.read, footprint.unlisted)
                        pending.append(footprint.sources(name))
        return found

    async def flags(self, dataset: str, status: DatasetStatus) -> Inheritance:
        """Find the flags that a dataset raises, and the datasets and shared sources whose flags it inherits."""
        found = Inheritance(await self.own_flags(dataset, status.is_view, status.standing), set())
        for footprint in _distinct(one for _, one in await self.with_footprints(status.standing)):
            if footprint.shares_sources(dataset):
                found.upstream.add(self._share(footprint))
            else:
                LISTED.watch_each(self.read, footprint.unlisted)
                raised, upstream = await self.inheritance(footprint.sources(dataset), (dataset,))
                found.raised.update(raised)
                found.upstream.update(upstream)
        return found

    async def inherited_flags(self, sources: Mapping[str, Use], own: Collection[str]) -> tuple[str, ...]:
        """Find a few of the flags inherited from these sources: enough to tell which kinds of change are upstream."""
        raised, upstream = await self.inheritance(sources, own)
        statuses = (await self.read.many(DATASET_STATUS, upstream)).values()
        return few_witnesses(sorted(raised.union(*(status.witnesses for status in statuses))))

    async def _inherited_through(self, dataset: str, footprint: Footprint) -> tuple[str, ...]:
        key = "inherited", footprint.run_id
        # A partition inherits nothing from the rest of its dataset, which shared sources may hold.
        if footprint.shares_sources(dataset) and dataset not in footprint.inputs:
            return await self.read.once(key, lambda: self.inherited_flags(footprint.inputs, footprint.outputs))
        return await self.read.once(
            (*key, dataset), lambda: self.inherited_flags(footprint.sources(dataset), [dataset])
        )

    async def changes(self, dataset: str, is_view: bool, standing: Sequence[Claim]) -> list[str]:
        """List the kinds of change that affect these standing writes, which may be one partition's."""
        own = await self.own_flags(dataset, is_view, standing)
        inherited = [await self._inherited_through(dataset, one) for _, one in await self.with_footprints(standing)]
        return changes_of(dataset, tuple(own), tuple(flag for flags in inherited for flag in flags))


async def flags_upstream(read: Reader, status: DatasetStatus) -> Iterable[str]:
    """Collect every flag that reaches a dataset by walking upstream, since its status keeps only a few witnesses."""
    flags, seen, frontier = set(status.raised), set(status.upstream), set(status.upstream)
    while frontier:
        flagged = [other for other in (await read.many(DATASET_STATUS, frontier)).values() if other.witnesses]
        flags.update(*(other.raised for other in flagged))
        frontier = {name for other in flagged for name in other.upstream} - seen
        seen |= frontier
    return sorted(flags)
