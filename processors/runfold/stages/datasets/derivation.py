"""The stage of a round that derives datasets: first what each holds, then how it compares with its sources."""

from collections.abc import Iterable

from msgspec.structs import replace

from runfold.engine.changes import named_change
from runfold.engine.merging import value_of
from runfold.engine.rounds import Round
from runfold.names import digest
from runfold.stages.contents import content_of
from runfold.stages.datasets import keys as freshness_keys
from runfold.stages.datasets.deliveries import last_delivery
from runfold.stages.datasets.flags import Freshness
from runfold.stages.datasets.keys import DIRTY_DATASET, DIRTY_FACETS, DIRTY_PARTITION, DIRTY_WHOLE
from runfold.stages.datasets.labels import dataset_policy
from runfold.stages.datasets.lateness import due_and_late_from, levels_to_announce
from runfold.stages.datasets.many_names import MEMBERS, status_fact, summarize, summary_of
from runfold.stages.datasets.propagation import propagate_flags
from runfold.stages.datasets.quality import failing_names, last_tested_build
from runfold.stages.datasets.sources import Sources
from runfold.stages.datasets.status import (
    DATA_FLAG,
    DATASET_STATUS,
    PARTITION_STATUS,
    DatasetStatus,
    PartitionStatus,
    changes_of,
)
from runfold.stages.datasets.writes import History, partition_ids
from runfold.stages.names import keys as dataset_keys
from runfold.stages.names.aliases import ALIASES, all_names, canonical_names
from runfold.stages.names.dataset_facts import (
    DATASET_FACTS,
    DatasetFact,
    combined_fact,
    partition_key,
    split_partition_key,
)
from runfold.stages.runs import keys as run_keys
from runfold.stages.runs.claims import is_shared_sources, shared_sources_key
from runfold.stages.runs.footprints import footprint_of

_NEW = DatasetStatus()


class FreshnessDerivation:
    def __init__(self, round_: Round) -> None:
        self._round, self._read, self._policies = round_, round_.read, round_.policies
        self._partitions: set[str] = set()
        self._recast: list[str] = []
        """Datasets whose partitions' common part changed."""
        self._shared: set[str] = set()
        """Wide runs whose sources something judged in this round depends on."""

    async def run(self) -> None:
        round_, read = self._round, self._read
        if round_.has_new_policies:
            for page in await read.members_of_each([freshness_keys.DATASETS, freshness_keys.RETIRED_DATASETS]):
                round_.follow_ups += [DIRTY_DATASET + name for name in page]
        round_.defer([DIRTY_DATASET, DIRTY_FACETS, DIRTY_PARTITION])
        await self._follow_aliases(round_.dirty[dataset_keys.DIRTY_GROUP])
        names, described, partitions = map(round_.take, (DIRTY_DATASET, DIRTY_FACETS, DIRTY_PARTITION))
        self._partitions, woken = await self._canonical(partitions), set(filter(is_shared_sources, names))
        await summarize(round_, names - woken | described | {split_partition_key(key)[0] for key in partitions})
        dirtied = {*await canonical_names(read, names - woken), *(split_partition_key(k)[0] for k in self._partitions)}
        reread = dirtied.union(await canonical_names(read, described))
        dirtied.update(filter(None, await round_.in_groups(map(self._read_contents, reread))))

        affected = await round_.dependents(DIRTY_DATASET, dirtied | woken)
        affected |= await round_.dependents(DIRTY_PARTITION, self._partitions)
        affected |= await round_.dependents(DIRTY_WHOLE, self._recast)
        while found := _keys(DIRTY_DATASET, affected, shared=True) - woken:
            woken |= found
            affected |= await round_.dependents(DIRTY_DATASET, found)
        await round_.in_groups(map(self._add_partitions, self._recast))
        partitions = self._partitions | _keys(DIRTY_PARTITION, affected)
        recounted = await round_.in_groups(map(self._judge_partition, partitions))
        read.reindex(PARTITION_STATUS)

        judged = await read.many(DATASET_STATUS, reread | _keys(DIRTY_DATASET, affected) | set(filter(None, recounted)))
        await round_.in_groups(self._judge(name, status, name in reread) for name, status in judged.items())
        await self._keep_shared_sources(woken)
        await propagate_flags(read)
        for name, stored in read.replaced.get(DATASET_STATUS, {}).items():
            if not is_shared_sources(name):
                self._announce(name, stored or _NEW, read.known(DATASET_STATUS)[name] or _NEW)

    async def _follow_aliases(self, regrouped: set[str]) -> None:
        """Statuses hold canonical names, so all that mention a regrouped dataset are derived afresh."""
        round_, read = self._round, self._read
        unseen = await self._unseen(regrouped) if round_.may_defer else set()
        round_.deferred += [DIRTY_DATASET + name for name in unseen]
        round_.dirty[DIRTY_DATASET] |= regrouped - unseen
        for kind in (DIRTY_DATASET, DIRTY_WHOLE):
            await round_.mark_dependents(kind, regrouped)
        absorbed = [name for name, alias in (await read.many(ALIASES, regrouped)).items() if alias.canonical != name]
        for name in await read.many(DATASET_STATUS, absorbed):
            read.put(DATASET_STATUS, name, None)

    async def _unseen(self, names: set[str]) -> set[str]:
        """Nothing is derived yet for these or their datasets, so they can wait like any new name."""
        aliases = await self._read.many(ALIASES, names)
        datasets = {name: aliases[name].canonical if name in aliases else name for name in names}
        seen = await self._read.many(DATASET_STATUS, names.union(datasets.values()))
        unseen = {name for name, dataset in datasets.items() if name not in seen and dataset not in seen}
        return unseen.difference(await self._read.many(MEMBERS, unseen))

    async def _canonical(self, partition_keys: set[str]) -> set[str]:
        parts = list(map(split_partition_key, partition_keys))
        aliases = await self._read.many(ALIASES, {name for name, _ in parts})
        return {partition_key(aliases[name].canonical if name in aliases else name, id_) for name, id_ in parts}

    async def _read_contents(self, name: str) -> str | None:
        """Return the dataset if its readers would find it changed. They may also go by claims that do not stand."""
        read, read_from = self._read, set[str]()
        old, summary = await read.get(DATASET_STATUS, name) or _NEW, await summary_of(read, name)
        if summary is None and await read.get(DATASET_FACTS, name) is None:
            read.put(DATASET_STATUS, name, None)  # Only a rule gave this name, or its fact is still to come.
            return name
        fact, history = await status_fact(read, name), History(read, self._policies, name, None, read_from)
        contents, built_at = await history.contents(), await last_tested_build(read, name, fact)
        maker = contents.standing[0].footprint if contents.standing else None
        is_view = bool(value_of(fact.is_view))
        looked_through = is_view and not (maker and name not in maker.given_sources and maker.has_too_many_pairs)
        common_part = None
        if fact.partitioned:
            whole = await History(read, self._policies, name, "", read_from).contents()
            writes = [(claim.order, claim.footprint and claim.footprint.run_digest) for claim in whole.standing]
            upkeep = self._policies.upkeep_digest
            names = summary and summary.names_digest
            common_part = digest(repr((names, looked_through, fact.claims, writes, upkeep, await history.loaders())))
        if common_part != old.common_part:
            self._recast.append(name)
        status = replace(
            old,
            standing=tuple(claim.as_write() for claim in contents.standing),
            dropped=contents.dropped,
            retired=fact.retired and await self._is_still_retired(name),
            truncated_at=contents.truncated_at,
            is_view=looked_through,
            failing=failing_names(fact, built_at, self._policies),
            built_at=built_at,
            schema=content_of(schema).id if (schema := fact.written_schema()) else old.schema,
            common_part=common_part,
            read_from=tuple(sorted(read_from)),
        )
        read.put(DATASET_STATUS, name, status)
        return name if old is _NEW or (old.standing, old.is_view) != (status.standing, status.is_view) else None

    async def _is_still_retired(self, name: str) -> bool:
        """An event that merely names a dataset dirties nothing, until that name's fact knows of the retirement."""
        names = await all_names(self._read, name)
        for other, fact in (await self._read.many(DATASET_FACTS, names)).items():
            if not (fact.retirement or fact.was_retired):
                self._round.facts[DATASET_FACTS][other] = DatasetFact(was_retired=True)
        return (await combined_fact(self._read, names)).retired

    async def _add_partitions(self, name: str) -> None:
        fed = await partition_ids(self._read, name, index=run_keys.FED_BY_PARTITION)
        stale = await self._read.members(freshness_keys.STALE_PARTITIONS + name)
        self._partitions.update(partition_key(name, partition) for partition in (*fed, *stale))

    async def _judge_partition(self, key: str) -> str | None:
        """Return its dataset if the count of stale partitions has changed."""
        read, (name, partition) = self._read, split_partition_key(key)
        old, dataset = await read.get(PARTITION_STATUS, key), await read.get(DATASET_STATUS, name)
        new, freshness = None, Freshness(read, self._policies)
        if dataset and not dataset.is_view:
            fed = await partition_ids(read, name, partition, 1, run_keys.FED_BY_PARTITION)
            if fed == [partition]:
                stale = await freshness.behind_by_partition(name, partition) is not None
                new = PartitionStatus(stale, self._dependencies(freshness, old.depends if old else ()))
        if new is None and old is not None:
            self._dependencies(freshness, old.depends)
        read.put(PARTITION_STATUS, key, new)
        return name if bool(old and old.stale) != bool(new and new.stale) else None

    def _dependencies(self, freshness: Freshness, before: Iterable[str]) -> tuple[str, ...]:
        """Shared sources that have lost a dependent are looked at in the next round, to see whether any is left."""
        self._shared |= freshness.shared
        left = _keys(DIRTY_DATASET, set(before) - freshness.depends, shared=True)
        self._round.follow_ups += [DIRTY_DATASET + key for key in left]
        return tuple(sorted(freshness.depends))

    async def _judge(self, name: str, old: DatasetStatus, was_reread: bool) -> None:
        """Compare a dataset with its sources. They bear on its lateness only if it is a view of them."""
        read, freshness = self._read, Freshness(self._read, self._policies)
        raised, upstream = await freshness.flags(name, old)
        [stale] = await read.counts([freshness_keys.STALE_PARTITIONS + name]) if old.common_part else [0]
        new = replace(
            old,
            stale_partitions=stale,
            upstream=tuple(sorted(upstream)),
            raised=tuple(sorted(raised | {DATA_FLAG + name} if stale else raised)),
            depends=self._dependencies(freshness, old.depends),
        )
        if was_reread or old.is_view:
            await self._judge_lateness(name, new)
        if new != old:
            read.put(DATASET_STATUS, name, new)

    async def _judge_lateness(self, name: str, status: DatasetStatus) -> None:
        sources = Sources(self._read, self._policies)
        data = await sources.last_write(await sources.underlying(name, [(name, None)], status))
        policy = await dataset_policy(self._read, self._policies, name, sources.depends)
        delivery = policy and data and await last_delivery(sources, name, status, policy, data.at)
        status.data_at, status.watched = data.at if data else None, policy is not None
        status.delivered_at, status.rhythm = delivery or (None, None)
        status.timed_from = tuple(sorted(sources.depends))
        status.due_at, status.late_from = due_and_late_from(policy, status)
        steps, status.alarm = levels_to_announce(policy, status, self._round.clock)
        for level, at in steps:
            self._round.changes.append(named_change("dataset.late", name, status.level, level, at))
            status.level = level

    async def _keep_shared_sources(self, woken: set[str]) -> None:
        read, kept = self._read, set[str]()
        while pending := self._shared - kept:
            kept |= pending
            await self._round.in_groups(map(self._judge_shared_sources, pending))
        # Every dependent of these was judged, and none asked for them.
        for key, status in (await read.many(DATASET_STATUS, woken - set(map(shared_sources_key, kept)))).items():
            self._dependencies(Freshness(read, self._policies), status.depends)
            read.put(DATASET_STATUS, key, None)

    async def _judge_shared_sources(self, run_id: str) -> None:
        read, key, freshness = self._read, shared_sources_key(run_id), Freshness(self._read, self._policies)
        old, footprint = await read.get(DATASET_STATUS, key) or _NEW, await footprint_of(read, run_id)
        raised, upstream = await freshness.shared_sources(footprint) if footprint else ((), ())
        depends = self._dependencies(freshness, old.depends)
        new = replace(old, upstream=tuple(sorted(upstream)), raised=tuple(sorted(raised)), depends=depends)
        read.put(DATASET_STATUS, key, new)

    def _announce(self, name: str, old: DatasetStatus, new: DatasetStatus) -> None:
        changes, now = self._round.changes, self._round.clock.now
        if (old.raised, old.witnesses) != (new.raised, new.witnesses):
            before, after = changes_of(name, old.raised, old.witnesses), changes_of(name, new.raised, new.witnesses)
            if before != after:
                changes.append(named_change("dataset.changes", name, before, after, now))
        if old.failing != new.failing:
            changes.append(named_change("dataset.quality", name, old.failing, new.failing, now))
        if new is _NEW and old.level is not None:
            changes.append(named_change("dataset.late", name, old.level, None, now))


def _keys(kind: str, found: Iterable[str], shared: bool = False) -> set[str]:
    return {dirty_key[1:] for dirty_key in found if dirty_key[0] == kind and is_shared_sources(dirty_key) == shared}
