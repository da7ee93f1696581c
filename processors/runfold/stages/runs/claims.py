"""A claim is a run's or a dataset event's word that it changed a dataset. This tells which claims are writes."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial

from runfold.config.policies import Policies
from runfold.engine.merging import Stored, value_of
from runfold.engine.reading import Reader
from runfold.events.statements import TRUNCATES, WRITES
from runfold.names import SEPARATOR, escape
from runfold.stages.names.aliases import all_names, canonical_names
from runfold.stages.names.dataset_facts import RENAMED_AWAY, Use
from runfold.stages.runs import keys as run_keys
from runfold.stages.runs.facts import RunFact
from runfold.stages.runs.family import DEEPEST, load_runs, sharing_tasks, tasks
from runfold.stages.runs.footprints import Footprint, footprint_of
from runfold.stages.runs.labels import job_policy
from runfold.stages.runs.outcomes import is_skipped, own_outcome
from runfold.stages.runs.streams import EARLIER_USES, OUTPUT, earlier_key

WRITE, WRAPPER, DROP, TRUNCATION, UPKEEP, SELF_ONLY = range(6)
"""The kinds of claim. The last read nothing but the dataset; the other claims decide whether it is upkeep."""

_WIDE = 8
_MOST_PAIRS = 10_000


def shared_sources_key(run_id: str) -> str:
    return escape(run_id)


def is_shared_sources(key: str) -> bool:
    return SEPARATOR not in key


class Write(Stored):
    at: int
    run_id: str | None = None
    job: str | None = None
    row_count: int | None = None
    version: str | None = None
    partitioned: bool = False
    has_tasks: bool = False
    has_sources: bool = True
    """False for a dataset event, and for an output that a rolling stream has left behind."""


@dataclass
class Claim:
    at: int
    kind: int
    use: Use
    footprint: Footprint | None = None
    """None for a dataset event."""
    has_sources: bool = True
    depends: Collection[str] = ()
    """The dirty keys of the labels that chose its job's policy."""

    @property
    def order(self) -> tuple[int, str]:
        return self.at, "" if self.footprint is None else self.footprint.run_id

    @property
    def job(self) -> str | None:
        return self.footprint.run.job_ref if self.footprint else None

    @property
    def partitions(self) -> tuple[str, ...]:
        return self.use.named_partitions

    def as_write(self) -> Write:
        footprint, use = self.footprint, self.use
        has_tasks = footprint is not None and footprint.run.named is not None
        details = value_of(use.rows), value_of(use.version), bool(self.partitions), has_tasks, self.has_sources
        return Write(self.at, footprint.run_id if footprint else None, self.job, *details)


def _kind_by_facet(use: Use) -> int:
    """Dropping or emptying some partitions leaves the dataset."""
    lifecycle = value_of(use.lifecycle)
    if lifecycle not in ("DROP", "TRUNCATE", "ALTER"):
        return WRITE
    return UPKEEP if lifecycle == "ALTER" or use.named_partitions else DROP if lifecycle == "DROP" else TRUNCATION


def event_claim(at: int, version: str | None, lifecycle: str | None) -> Claim:
    use = Use(at, version=(at, version), lifecycle=(at, lifecycle))
    return Claim(at, _kind_by_facet(use), use, has_sources=False)


async def earlier_claim(read: Reader, dataset: str, at: int, run_id: str) -> Claim | None:
    """Of an output that a rolling stream has left behind."""
    footprint = await footprint_of(read, run_id)
    if footprint is None or dataset in footprint.outputs or footprint.run.claimed_at is None:
        return None
    keys = [earlier_key(run_id, OUTPUT, name) for name in await all_names(read, dataset)]
    use = next((use for use in (await read.many(EARLIER_USES, keys)).values() if use.at - use.lead == at), None)
    return None if use is None else Claim(at, _kind_by_facet(use), use, footprint, has_sources=False)


async def claims_outputs(read: Reader, run: RunFact) -> bool:
    if run.claimed_at is None or await is_skipped(read, run):
        return False
    if run.completed is not None:
        return True
    outcome = await own_outcome(read, run)
    return outcome != "overridden" and not (outcome == "failed" and run.traits.single_attempt)


async def run_claim(read: Reader, policies: Policies, dataset: str, at: int, run_id: str) -> Claim | None:
    footprint = await footprint_of(read, run_id)
    if footprint is None or not await claims_outputs(read, footprint.run):
        return None
    if (use := footprint.outputs.get(dataset)) is not None:
        if await _is_wrapper(read, footprint, dataset):
            return Claim(at, WRAPPER, use, footprint)
        depends: set[str] = set()
        policy = await job_policy(read, policies, footprint.run.job_ref, "upkeep", depends)
        return Claim(at, _kind(policy.upkeep, footprint, dataset, use), use, footprint, depends=depends)
    renamed = dataset in footprint.inputs and value_of(footprint.inputs[dataset].lifecycle) == RENAMED_AWAY
    return Claim(at, DROP, Use(at), footprint) if renamed else None


def _kind(by_policy: bool | None, footprint: Footprint, dataset: str, use: Use) -> int:
    run, by_facet = footprint.run, _kind_by_facet(use)
    if value_of(use.lifecycle) == "DROP":
        return by_facet
    sql = value_of(run.sql)
    empties = by_facet == TRUNCATION or (sql == TRUNCATES and not use.named_partitions)
    if by_policy is not None:
        is_upkeep = by_policy
    elif run.traits.upkeep:
        is_upkeep = True
    elif sql is not None:
        is_upkeep = sql != WRITES and footprint.reads_only_outputs
    elif footprint.reads_other_than(dataset) or _copies_between_paths(footprint.inputs.get(dataset), use):
        is_upkeep = False
    elif by_facet == WRITE and footprint.inputs:
        return SELF_ONLY
    else:
        is_upkeep = by_facet != WRITE
    return WRITE if not is_upkeep else TRUNCATION if empties else UPKEEP


def _copies_between_paths(read: Use | None, written: Use) -> bool:
    """As from `lake/stage=raw` to `lake/stage=clean`. Compaction writes the paths that it read."""
    paths = read.named_partitions if read is not None and read.paths else ()
    return bool(paths) and not set(written.named_partitions).issubset(paths)


async def _is_wrapper(read: Reader, footprint: Footprint, dataset: str) -> bool:
    run = footprint.run
    if not (run.named or run.traits.is_query or run.reported("execution")):
        return False
    key = "spoken for", footprint.run_id
    if footprint.is_wide:
        read.pin(key)
    return dataset in await read.once(key, partial(_outputs_spoken_for, read, footprint.run_id, run))


async def _outputs_spoken_for(read: Reader, run_id: str, run: RunFact) -> set[str]:
    """Those of its tasks, and of the failed sibling queries that it encloses, as a failed CREATE TABLE AS does."""
    has_tasks = run.named or run.reported("execution")
    speakers = list((await tasks(read, run_id, DEEPEST)).values()) if has_tasks else []
    if run.traits.is_query and run.task_of is not None:
        parents = await sharing_tasks(read, run.task_of)
        pages = await read.members_of_each(run_keys.FAILED_QUERIES + parent for parent in parents)
        failed = await load_runs(read, (key for page in pages for key in page if key != run_id))
        speakers += [sibling for sibling in failed.values() if encloses(run, sibling)]
    return set(await canonical_names(read, (name for one in speakers for name in one.current(one.outputs))))


def encloses(outer: RunFact, inner: RunFact) -> bool:
    if outer.ended_at is None or inner.ended_at is None:
        return False
    return outer.first_seen_at <= inner.first_seen_at and inner.ended_at <= outer.ended_at
