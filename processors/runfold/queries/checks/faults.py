"""The tests of a dataset. `check` gates on them, and `why` explains them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import NamedTuple

from runfold.engine.context import Context, name_of
from runfold.engine.merging import value_of
from runfold.engine.reading import Reader, together
from runfold.names import split
from runfold.queries.checks.models import Fault, FaultKind
from runfold.queries.checks.rejections import open_rejections
from runfold.queries.lineage.upstream import producers_of
from runfold.stages.datasets.claim_pages import partition_ids
from runfold.stages.datasets.contents import contents_of
from runfold.stages.datasets.flags import Freshness
from runfold.stages.datasets.lateness import lateness_at
from runfold.stages.datasets.quality import current_results_by_key, last_skips
from runfold.stages.datasets.status import DATASET_STATUS, DatasetStatus, changes_of
from runfold.stages.incidents.current import incidents_covering
from runfold.stages.incidents.failed_tests import failed_by_partition
from runfold.stages.incidents.holdings import OpenIncident
from runfold.stages.incidents.kinds import ON_DATASETS
from runfold.stages.jobs.status import JOB_STATUS, current_producers
from runfold.stages.names.aliases import all_names
from runfold.stages.names.dataset_facts import Assertion, combined_fact, is_serious
from runfold.stages.runs.claims import TRUNCATION, Claim
from runfold.stages.runs.family import load_run
from runfold.stages.runs.footprints import footprint_of
from runfold.stages.runs.keys import STREAMS
from runfold.stages.runs.outcomes import outcome_of, silent_from
from runfold.stages.runs.partial_writes import is_partial
from runfold.stages.runs.table import JOB_INDEXES
from runfold.times import DAY, optional_moment

_NAMED = 5
_CHANGES = {
    "code_changed": "its job's code has changed",
    "upstream_data_changed": "an input has changed",
    "upstream_behind": "a dataset upstream is stale",
    "upstream_code_changed": "code upstream has changed",
}
_ASSERTIONS: dict[FaultKind, str] = {
    "failing": "fails",
    "warnings": "has a warning from",
    "untested": "has no result for",
}
INCIDENTS = {
    "failed": "failed",
    "silent": "has gone silent",
    "missed": "did not start on time",
    "slow": "is running too long",
    "late": "is late",
    "quality": "fails an assertion",
}
"""The wording for each kind of incident. `diverged` is missing because a journal holds nothing up."""

_Found = tuple[FaultKind, str, int | None]


class _Contents(NamedTuple):
    standing: Sequence[Claim]
    changes: Sequence[str]
    dropped: bool
    truncated_at: int | None


async def faults_of(context: Context, dataset: str, status: DatasetStatus, partition: str | None = None) -> list[Fault]:
    """List the faults of a dataset, or of one of its partitions.

    The whole dataset's lateness, assertions and incidents count for each partition.
    """
    of_part = await _of_contents(context, dataset, status, partition)
    if partition is not None:
        of_part += await _failed_earlier(context, dataset, status, partition)
    of_whole = [
        *await _lateness(context, dataset, status),
        *await _assertions(context, dataset, status),
        *await _rejected(context, dataset, status),
        *await _unheard(context, dataset, status),
        *map(_held_up, await incidents_holding(context, dataset)),
    ]
    if status.retired:
        of_whole.append(("retired", "is retired", None))
    if status.ignored:
        of_whole.append(("ignored", "is ignored by a policy, so nothing says whether it is late or held up", None))
    shown = await _shown_by(context.read, dataset, status)
    of_shown = await together(_of_shown(context, *one) for one in shown.items())
    groups = [(dataset, partition, of_part), (dataset, None, of_whole), *zip(shown, repeat(None), of_shown)]
    return [
        Fault(kind=kind, dataset=name_of(name), partition=part, message=message, since=optional_moment(since))
        for name, part, found in groups
        for kind, message, since in found
    ]


async def _shown_by(read: Reader, dataset: str, status: DatasetStatus) -> dict[str, DatasetStatus]:
    """Find the datasets that a view reads, directly or through other views.

    A view has no rows of its own, so it is empty if they are.
    """
    found, views = {dataset: status}, [dataset] if status.is_view else []
    for view in views:
        write = found[view].last_write
        if write and write.run_id and (footprint := await footprint_of(read, write.run_id)):
            sources = await read.many(DATASET_STATUS, [name for name in footprint.sources(view) if name not in found])
            found |= sources
            views += (name for name, source in sources.items() if source.is_view)
    del found[dataset]
    return found


async def _of_shown(context: Context, source: str, status: DatasetStatus) -> list[_Found]:
    """List the faults of a view's source, except for changes and incidents, which already reach the view."""
    passed_over = ("changes",) if await producers_of(context.read, source) else ("changes", "unwritten")
    found = [
        *await _of_contents(context, source, status, None),
        *await _rejected(context, source, status),
        *await _unheard(context, source, status),
    ]
    return [one for one in found if one[0] not in passed_over]


async def _rejected(context: Context, dataset: str, status: DatasetStatus) -> list[_Found]:
    return [
        ("rejected", f"cannot be judged: an event about its writes or tests was rejected, because {one.reason}", one.at)
        for one in (await open_rejections(context, dataset, status))[:_NAMED]
    ]


async def _unheard(context: Context, dataset: str, status: DatasetStatus) -> list[_Found]:
    """List the dataset's streams that may have died. A policy settles the doubt, by saying when the dataset is late."""
    jobs = [] if status.watched else sorted(await current_producers(context.read, dataset))
    times = await together(unheard_since(context, job) for job in jobs)
    advice = "has sent nothing for a day, and may have died. Give that job a silent_after, or this dataset a policy"
    return [
        ("unheard", f"cannot be judged: its stream {' '.join(split(job))} {advice}", at)
        for job, at in zip(jobs, times, strict=True)
        if at is not None
    ]


async def unheard_since(context: Context, job: str) -> int | None:
    """Give the last event's time if a job's newest run is a stream that is never silent, and has been quiet for a day.

    A healthy stream may report only as it starts, so nothing shows whether such a run is alive.
    """
    read, status = context.read, await context.read.get(JOB_STATUS, job)
    newest = status.tops[0] if status and status.tops and status.tops[JOB_INDEXES.index(STREAMS)] else None
    if newest is None or (run := await load_run(read, newest[1])) is None or not run.is_long_lived or run.hidden:
        return None
    heard_at = max(run.updated_at, run.child_at or 0)
    if heard_at + DAY > context.at or await outcome_of(read, newest[1], run) != "running":
        return None
    return None if await silent_from(read, newest[1], run, context.policies, context.at) else heard_at


async def incidents_about(context: Context, dataset: str) -> list[OpenIncident]:
    """List the incidents that have this dataset as their subject."""
    return [one for one in (await incidents_covering(context, [dataset]))[dataset] if is_about(one, dataset)]


def is_about(incident: OpenIncident, dataset: str) -> bool:
    return incident.kind in ON_DATASETS and incident.subject == dataset


async def incidents_holding(context: Context, dataset: str) -> list[OpenIncident]:
    """List the incidents that hold up a dataset, oldest first.

    An incident about the dataset itself is left out, since the test for lateness or assertions reports it.
    """
    holding = (await incidents_covering(context, [dataset]))[dataset]
    return sorted((one for one in holding if not is_about(one, dataset)), key=lambda one: (one.since, one.id))


def _held_up(incident: OpenIncident) -> _Found:
    message = f"is held up: {' '.join(split(incident.subject))} {INCIDENTS[incident.kind]}"
    return "held_up", message + (", though a policy ignores it" if incident.is_ignored else ""), incident.since


async def _of_contents(context: Context, dataset: str, status: DatasetStatus, partition: str | None) -> list[_Found]:
    read = context.read
    if partition is None:
        changes = changes_of(dataset, status.raised, status.witnesses)
        contents = _Contents(status.standing, changes, status.dropped, status.truncated_at)
    elif await partition_ids(read, dataset, partition, 1) == [partition]:
        contents = await _partition_contents(context, dataset, status, partition)
    else:
        return [("unknown_partition", "is not a partition that any event has named", None)]
    names = await all_names(read, dataset)
    parts = await together(is_partial(read, write.run_id, names) for write in contents.standing)
    return list(_faults_in(contents, any(parts)))


async def _partition_contents(context: Context, dataset: str, status: DatasetStatus, partition: str) -> _Contents:
    freshness = Freshness(context.read, context.policies)
    history = freshness.history((dataset, partition))
    contents = await contents_of(history)
    standing = contents.standing
    # A write that names no partition may have gone to another partition, or may only have created the table.
    if not (named := [write.at for write in standing if write.partitioned]):
        return _Contents((), (), contents.dropped, contents.truncated_at)
    # Dropping or emptying one partition counts as upkeep for the dataset, so such claims are looked for here.
    emptied: dict[str | None, int] = {}
    for claimant in await history.claimants(named[0]):
        async for claim in history.claims(claimant):
            if claim.at <= named[0]:
                break
            if claim.kind == TRUNCATION:  # The write that followed it need not have been to this partition.
                emptied["TRUNCATE"] = claim.at
            elif claim.partitions:
                emptied[value_of(claim.use.lifecycle)] = claim.at
    changes = await freshness.changes(dataset, status.is_view, standing)
    return _Contents(
        standing, changes, contents.dropped or "DROP" in emptied, contents.truncated_at or emptied.get("TRUNCATE")
    )


def _faults_in(contents: _Contents, is_partly_written: bool) -> Iterator[_Found]:
    if not contents.standing:
        yield "unwritten", "has never been written", None
    if contents.dropped:
        yield "dropped", "was dropped", None
    if contents.truncated_at is not None:
        yield "truncated", "was emptied after its last write", contents.truncated_at
    if is_partly_written:
        yield "partial", "is partly written: another run of the same task failed", None
    if contents.changes:
        yield "changes", f"is stale: {', and '.join(_CHANGES[change] for change in contents.changes)}", None


async def _lateness(context: Context, dataset: str, status: DatasetStatus) -> list[_Found]:
    late = await lateness_at(context.read, context.policies, dataset, status, context.at)
    if late is None or late.level == "ok":
        return []
    if late.level == "unknown":
        return [("late", "may be late: no write has yet met its policy", None)]
    return [("late", f"is late ({late.level})" + (f": {late.message}" if late.message else ""), late.due_at)]


async def _assertions(context: Context, dataset: str, status: DatasetStatus) -> list[_Found]:
    fact = await combined_fact(context.read, await all_names(context.read, dataset))
    results: dict[FaultKind, list[Assertion]] = {kind: [] for kind in _ASSERTIONS}
    not_run = last_skips(fact, context.policies, status.ignored_testers)
    written_at = status.last_write.at if status.last_write else 0
    for key, (at, result) in current_results_by_key(
        fact, status.built_at, context.policies, status.ignored_testers
    ).items():
        # A producer may report a test that broke as one that never ran. A pass from before the last write then says
        # nothing about the current rows.
        if result.failed is not False or at < written_at <= not_run.get(key, 0):
            results["failing" if is_serious(result) else "warnings" if result.failed else "untested"].append(result)
    return [(kind, f"{_ASSERTIONS[kind]} {_some(found)}", None) for kind, found in results.items() if found]


async def _failed_earlier(context: Context, dataset: str, status: DatasetStatus, partition: str) -> list[_Found]:
    """Report the assertions that a partition fails, where another partition's pass has since replaced the result."""
    read, policies, ignored = context.read, context.policies, status.ignored_testers
    if not (failed := await failed_by_partition(read, policies, dataset, ignored, partition)):
        return []
    fact = await combined_fact(read, await all_names(read, dataset))
    current = current_results_by_key(fact, status.built_at, policies, ignored)
    found = [result for key, (_, result) in current.items() if key in failed and not is_serious(result)]
    return [("failing", f"fails {_some(found)}", None)] if found else []


def _some(results: list[Assertion]) -> str:
    """Name the first few assertions. Those that share a name are told apart by their columns."""
    times = Counter(one.name for one in results)
    names = [f"{one.name} ({one.column})" if one.column and times[one.name] > 1 else one.name for one in results]
    more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return f"the assertion{'s' if len(names) > 1 else ''} {', '.join(names[:_NAMED])}{more}"
