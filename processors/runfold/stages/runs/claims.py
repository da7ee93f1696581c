"""A claim is a run's or a dataset event's report that it changed a dataset. These rules tell which are writes."""

from functools import partial

from msgspec.structs import replace

from runfold.config.policies import Policies
from runfold.engine.merging import Stored, value_of
from runfold.engine.reading import Reader
from runfold.events.statements import MAY_WRITE, TRUNCATES, WRITES
from runfold.names import short_digest
from runfold.stages.names.aliases import all_names, canonical_names
from runfold.stages.names.dataset_facts import LISTED, RENAMED_AWAY, Use
from runfold.stages.names.signals import RENAMED
from runfold.stages.runs import keys as run_keys
from runfold.stages.runs.claim_index import ANY_PARTITION, DATASET_EVENTS, EARLIER_OUTPUTS, WHOLE
from runfold.stages.runs.facts import RunFact
from runfold.stages.runs.family import DEEPEST, load_run, load_runs, sharing_tasks, sibling_group, tasks
from runfold.stages.runs.footprints import Footprint, footprint_of
from runfold.stages.runs.labels import job_policy
from runfold.stages.runs.outcomes import is_skipped, own_outcome
from runfold.stages.runs.partition_days import latest_day
from runfold.stages.runs.signals import PROGRESS
from runfold.stages.runs.streams import EARLIER_USES, OUTPUT, earlier_key

WRITE, WRAPPER, DROP, TRUNCATION, UPKEEP = range(5)
"""The kinds of claim."""


class Claim(Stored):
    at: int
    kind: int
    use: Use
    footprint: Footprint | None = None
    """None for a dataset event."""
    reads_others: bool = False
    reads_itself: bool = False
    may_be_upkeep: bool = False
    """The claim is upkeep if another job loads the dataset, and may otherwise be a write; see `History.judged`.

    That is so if the run read nothing but this dataset, or ran a CREATE TABLE AS that may have brought no rows.
    """
    part: str = WHOLE
    """Whether the claim is indexed with the claims on the whole dataset, or with the claims on partitions."""
    has_sources: bool = True
    """False for a dataset event, and for an output that a rolling stream has left behind."""

    @property
    def order(self) -> tuple[int, str]:
        return self.at, "" if self.footprint is None else self.footprint.run_id

    @property
    def is_set_up(self) -> bool:
        """Tell whether this is a CREATE TABLE AS that does nothing if the table exists, and that reported no rows."""
        return self.may_be_upkeep and (self.reads_others or not self.reads_itself) and not self.partitioned

    @property
    def empties(self) -> bool:
        return self.kind in (DROP, TRUNCATION)

    @property
    def run_id(self) -> str | None:
        return None if self.footprint is None else self.footprint.run_id

    @property
    def job(self) -> str | None:
        return None if self.footprint is None else self.footprint.job

    @property
    def claimant(self) -> str:
        if self.footprint is None:
            return DATASET_EVENTS
        return short_digest(self.footprint.job) if self.has_sources else EARLIER_OUTPUTS

    @property
    def period(self) -> int | None:
        """Return the period that the claim brought data for: its run's, or else the day of its latest partition.

        The period is capped, because no write has data from its own future.
        """
        if self.footprint is None:
            return None
        if (period := self.footprint.period) is None and (partitions := self.use.named_partitions):
            period = latest_day(partitions)
        return None if period is None else min(period, self.at)

    @property
    def partitions(self) -> tuple[str, ...]:
        return self.use.named_partitions

    @property
    def partitioned(self) -> bool:
        return bool(self.use.named_partitions)

    @property
    def row_count(self) -> int | None:
        return value_of(self.use.rows)

    @property
    def version(self) -> str | None:
        return value_of(self.use.version)


def _kind_by_facet(use: Use) -> int:
    """Give a claim's kind by its lifecycle facet. Dropping or emptying only some partitions counts as upkeep."""
    lifecycle = value_of(use.lifecycle)
    if lifecycle not in ("DROP", "TRUNCATE", "ALTER"):
        return WRITE
    return UPKEEP if lifecycle == "ALTER" or use.named_partitions else DROP if lifecycle == "DROP" else TRUNCATION


def _part(use: Use) -> str:
    return ANY_PARTITION if use.named_partitions else WHOLE


def event_claim(at: int, version: str | None, lifecycle: str | None) -> Claim:
    use = Use(at, version=(at, version), lifecycle=(at, lifecycle))
    return Claim(at, _kind_by_facet(use), use, has_sources=False)


async def earlier_claim(read: Reader, dataset: str, at: int, run_id: str) -> Claim | None:
    """Give a rolling stream's claim on an output that it has left behind."""
    PROGRESS.watch(read, run_id)
    footprint, run = await footprint_of(read, run_id), await load_run(read, run_id)
    if footprint is None or run is None or dataset in footprint.outputs or run.claimed_at is None:
        return None
    keys = [earlier_key(run_id, OUTPUT, name) for name in await all_names(read, dataset)]
    use = next((use for use in (await read.many(EARLIER_USES, keys)).values() if use.at - use.lead == at), None)
    if use is None:
        return None
    reads_itself = dataset in footprint.inputs
    return Claim(at, _kind_by_facet(use), use, footprint, reads_itself=reads_itself, part=_part(use), has_sources=False)


async def claims_outputs(read: Reader, run: RunFact) -> bool:
    if run.claimed_at is None or await is_skipped(read, run):
        return False
    if run.completed is not None:
        return True
    outcome = await own_outcome(read, run)
    return outcome != "overridden" and not (outcome == "failed" and run.traits.single_attempt)


async def run_claim(read: Reader, policies: Policies, dataset: str, run_id: str) -> Claim | None:
    """Give a run's claim on a dataset, if it makes one."""
    footprint, run = await footprint_of(read, run_id), await load_run(read, run_id)
    if footprint is None or run is None or (at := run.claimed_at) is None or not await claims_outputs(read, run):
        return None
    if (use := footprint.outputs.get(dataset)) is None:
        renamed = dataset in footprint.inputs and value_of(footprint.inputs[dataset].lifecycle) == RENAMED_AWAY
        return Claim(at, DROP, Use(at), footprint) if renamed else None
    if await _is_wrapper(read, footprint, run, dataset):
        return Claim(at, WRAPPER, use, footprint, part=_part(use))
    claim = Claim(at, WRITE, use, footprint, footprint.reads_other_than(dataset), dataset in footprint.inputs)
    claim.part = _part(use)
    by_policy = (await job_policy(read, policies, run.job_ref, "upkeep")).upkeep
    if by_policy is False and use.only_deletes:
        claim.use = replace(use, only_deletes=False)  # The job also loads rows, in a way that it does not report.
    if value_of(use.lifecycle) == "DROP":
        claim.kind = _kind_by_facet(use)
    elif (is_upkeep := _is_upkeep(read, run, claim, dataset) if by_policy is None else by_policy) is None:
        claim.may_be_upkeep = True
    elif is_upkeep:
        empties = value_of(run.sql) == TRUNCATES and not use.named_partitions
        claim.kind = TRUNCATION if empties or _kind_by_facet(use) == TRUNCATION else UPKEEP
    return claim


def _is_upkeep(read: Reader, run: RunFact, claim: Claim, dataset: str) -> bool | None:
    """Tell whether a claim changes no rows. None means that this depends on the dataset's other writers."""
    footprint, sql = claim.footprint, value_of(run.sql)
    assert footprint is not None
    if run.traits.upkeep or run.traits.changes_rows:
        return run.traits.upkeep
    if sql == MAY_WRITE:
        return False if claim.row_count else None
    if footprint.unlisted and (sql not in (None, WRITES) or not claim.reads_others):
        LISTED.watch_each(read, footprint.unlisted)
    if sql is not None:
        if sql != WRITES and not footprint.is_wide:
            RENAMED.watch_each(read, [*footprint.inputs, *footprint.outputs] if footprint.inputs else ())
        return sql != WRITES and footprint.reads_only_outputs
    if claim.reads_others or _copies_between_paths(footprint.inputs.get(dataset), claim.use):
        return False
    if _kind_by_facet(claim.use) != WRITE:
        return True
    return None if claim.reads_itself else False


def _copies_between_paths(read: Use | None, written: Use) -> bool:
    """Tell a copy from `lake/stage=raw` to `lake/stage=clean` from compaction, which writes the paths that it read."""
    paths = read.named_partitions if read is not None and read.paths else ()
    return bool(paths) and not set(written.named_partitions).issubset(paths)


async def _is_wrapper(read: Reader, footprint: Footprint, run: RunFact, dataset: str) -> bool:
    if not (run.named or run.traits.is_query or run.report.execution):
        return False
    key = "spoken for", footprint.run_id
    if footprint.is_wide:
        read.pin(key)
    return dataset in await read.once(key, partial(_outputs_spoken_for, read, footprint.run_id, run))


async def _outputs_spoken_for(read: Reader, run_id: str, run: RunFact) -> set[str]:
    """Find the outputs of a run's tasks, and of the failed queries that it encloses, as a CREATE TABLE AS does."""
    has_tasks = run.named or run.report.execution
    speakers = list((await tasks(read, run_id, DEEPEST)).values()) if has_tasks else []
    if run.traits.is_query and run.task_of is not None:
        parents = await sharing_tasks(read, run.task_of)
        pages = await read.members_of_each([run_keys.FAILED_QUERIES + parent for parent in parents])
        failed = await load_runs(read, [key for page in pages for key in page if key != run_id])
        speakers += [sibling for sibling in failed.values() if _encloses(run, sibling)]
    return set(await canonical_names(read, [name for one in speakers for name in one.current(one.outputs)]))


def _encloses(outer: RunFact, inner: RunFact) -> bool:
    if outer.ended_at is None or inner.ended_at is None:
        return False
    return outer.first_seen_at <= inner.first_seen_at and inner.ended_at <= outer.ended_at


async def encloses_sibling(read: Reader, outer_id: str | None, inner_id: str | None) -> bool:
    """Tell whether two runs are siblings, and the second ran within the first, as the insert of a CREATE TABLE AS."""
    outer, inner = await load_run(read, outer_id), await load_run(read, inner_id)
    if outer is None or inner is None or not _encloses(outer, inner):
        return False
    group = await sibling_group(read, outer)
    return group is not None and group == await sibling_group(read, inner)
