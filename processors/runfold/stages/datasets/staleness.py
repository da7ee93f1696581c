"""The rules that compare a dataset, or one of its partitions, with its sources."""

from collections.abc import Iterable
from itertools import chain

from msgspec.structs import replace

from runfold.engine.dependencies import Reads
from runfold.engine.reading import together
from runfold.engine.rounds import Derivation, Round
from runfold.engine.signals import Signal, Summary
from runfold.names import unescape
from runfold.stages.datasets import keys as freshness_keys
from runfold.stages.datasets.claim_pages import partition_ids
from runfold.stages.datasets.flags import Freshness
from runfold.stages.datasets.signals import ALL_PARTITIONS, PARTITION_WRITTEN, WRITTEN
from runfold.stages.datasets.status import (
    DATA_FLAG,
    DATASET_STATUS,
    NO_STATUS,
    PARTITION_STATUS,
    DatasetStatus,
    PartitionStatus,
    is_shared_sources,
)
from runfold.stages.names.dataset_facts import partition_key, split_partition_key
from runfold.stages.runs import keys as run_keys
from runfold.stages.runs.footprints import footprint_of
from runfold.stages.turns import LAST_TURN


async def _dataset(round_: Round, name: str, old: DatasetStatus | None) -> DatasetStatus | None:
    if old is None or is_shared_sources(name):
        return old
    read, freshness = round_.read, Freshness(round_.read, round_.policies)
    raised, upstream = await freshness.flags(name, old)
    [stale] = await read.counts([freshness_keys.STALE_PARTITIONS + name]) if old.partitioned else [0]
    if stale:
        raised.add(DATA_FLAG + name)
    _keep_shared_sources(round_, freshness, old.reads, STALENESS.name)
    found = stale, tuple(sorted(upstream)), tuple(sorted(raised))
    if found == (old.stale_partitions, old.upstream, old.raised):
        return old
    return replace(old, stale_partitions=found[0], upstream=found[1], raised=found[2])


async def _partition(round_: Round, key: str, old: PartitionStatus | None) -> PartitionStatus | None:
    """Judge whether a partition is stale. A partition has a status only if it was written from named partitions."""
    read, (name, partition), new = round_.read, split_partition_key(key), None
    dataset, freshness = await read.get(DATASET_STATUS, name), Freshness(read, round_.policies)
    is_table = dataset is not None and not dataset.is_view
    if is_table and await partition_ids(read, name, partition, 1, run_keys.FED_BY_PARTITION) == [partition]:
        new = PartitionStatus(await freshness.behind_by_partition(name, partition) is not None)
    _keep_shared_sources(round_, freshness, old.reads if old else None, PARTITION.name)
    return new


async def _shared_sources(round_: Round, key: str, old: DatasetStatus | None) -> DatasetStatus | None:
    """Derive the flags that all the outputs of a wide run inherit."""
    freshness, footprint = Freshness(round_.read, round_.policies), await footprint_of(round_.read, unescape(key))
    raised, upstream = await freshness.shared_sources(footprint) if footprint else ((), ())
    _keep_shared_sources(round_, freshness, old.reads if old else None, SHARED_SOURCES.name)
    return replace(old or NO_STATUS, upstream=tuple(sorted(upstream)), raised=tuple(sorted(raised)))


async def _unless_unread(round_: Round, key: str, old: DatasetStatus | None) -> DatasetStatus | None:
    """Delete shared sources that no rule reads any more."""
    if old is None or (await round_.dependents(WRITTEN, [key]))[key]:
        return old
    _keep_shared_sources(round_, Freshness(round_.read, round_.policies), old.reads, SHARED_SOURCES.name)
    return None


def _keep_shared_sources(round_: Round, freshness: Freshness, before: Reads, derivation: str) -> None:
    """Wake the shared sources that a rule read, and queue those that it no longer reads for possible deletion."""
    if freshness.shared:
        round_.send(_IN_USE, freshness.shared)
    for dirty_key in before.get(derivation, ()) if before else ():
        if is_shared_sources(dirty_key) and dirty_key.startswith(WRITTEN.prefix) and dirty_key not in round_.read.reads:
            round_.follow_ups.append(_CLEARING.prefix + dirty_key.removeprefix(WRITTEN.prefix))


async def _every_partition(round_: Round, datasets: set[str]) -> Iterable[str]:
    async def of_dataset(name: str) -> list[str]:
        fed = await partition_ids(round_.read, name, index=run_keys.FED_BY_PARTITION)
        stale = await round_.read.members(freshness_keys.STALE_PARTITIONS + name)
        return [partition_key(name, partition) for partition in (*fed, *stale)]

    return chain(*await together(map(of_dataset, datasets)))


async def _their_datasets(round_: Round, partition_keys: set[str]) -> set[str]:
    return {split_partition_key(key)[0] for key in partition_keys}


_IS_STALE = Summary[PartitionStatus, bool]("stale", PARTITION_STATUS, lambda one: one.stale, False, recorded=False)
_IN_USE = Signal("shared-sources-in-use")


STALENESS = Derivation("staleness", DATASET_STATUS, _dataset, {WRITTEN: None, _IS_STALE: _their_datasets}, LAST_TURN)
PARTITION = Derivation(
    "partition",
    PARTITION_STATUS,
    _partition,
    {PARTITION_WRITTEN: None, ALL_PARTITIONS: _every_partition},
    LAST_TURN,
    most_keys=2_000,
)
SHARED_SOURCES = Derivation("shared-sources", DATASET_STATUS, _shared_sources, {_IN_USE: None}, LAST_TURN)
_CLEARING = Derivation("clear-shared-sources", DATASET_STATUS, _unless_unread, turn=LAST_TURN)


async def compare_with_sources(round_: Round) -> None:
    """Judge the partitions, then the datasets, then the sources that the outputs of wide runs share."""
    await round_.derive(_CLEARING)
    if round_.defers(STALENESS):
        return
    # The outputs of a wide run hear of its sources through the status that they share.
    shared: set[str] = set()
    while found := round_.limited(SHARED_SOURCES, await round_.woken(SHARED_SOURCES) - shared):
        round_.send(WRITTEN, found)
        shared |= found
    if await round_.derive(PARTITION):
        round_.read.reindex(PARTITION_STATUS)
    await round_.derive(STALENESS)
    derived: set[str] = set()
    while pending := (shared | await round_.woken(SHARED_SOURCES)) - derived:
        derived |= pending
        await round_.derive(SHARED_SOURCES, pending)
