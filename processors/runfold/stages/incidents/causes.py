"""Finding what is wrong with a job, a dataset's assertions or a journal.

Rounds and queries share these rules, and differ only in their `Deadlines`. If the database is unavailable, a cause
holds what is known without it and is marked as incomplete.
"""

from collections.abc import Iterable
from itertools import chain

from msgspec.structs import replace

from runfold.config.policies import Policies
from runfold.engine.reading import HistoryAway, Reader, Scored, newest_of, together
from runfold.stages.datasets.many_names import status_fact
from runfold.stages.datasets.quality import current_results
from runfold.stages.datasets.status import DATASET_STATUS, DatasetStatus
from runfold.stages.incidents import signals
from runfold.stages.incidents.by_hand import resolved_at, unresolved
from runfold.stages.incidents.deadlines import Deadlines
from runfold.stages.incidents.failed_tests import datasets_failed_by, failing_since
from runfold.stages.incidents.joint_tests import failing_together, results_if_failing
from runfold.stages.incidents.redoing import is_superseded
from runfold.stages.incidents.starts import with_job_starts, with_workflow_starts
from runfold.stages.incidents.status import JOB, JOURNAL, QUALITY, Cause, SubjectStatus
from runfold.stages.jobs.status import JOB_STATUS, OpenFailure
from runfold.stages.journals.replay import replay
from runfold.stages.names.aliases import canonical_names
from runfold.stages.names.dataset_facts import is_serious
from runfold.stages.names.signals import RENAMED
from runfold.stages.runs import family
from runfold.stages.runs import keys as run_keys
from runfold.stages.runs.facts import RunFact
from runfold.stages.runs.fellows import may_have_incidents, unended_queries_around
from runfold.stages.runs.labels import job_is_ignored, job_policy
from runfold.stages.runs.outcomes import silent_from
from runfold.stages.runs.own_labels import from_facts
from runfold.stages.runs.signals import TASKS
from runfold.stages.runs.stalls import slow_from
from runfold.stages.runs.status import NO_STATUS, RUN_STATUS

_SUCCESSES = run_keys.DEFINING_SUCCESSES, run_keys.OTHER_SUCCESSES


async def judge(deadlines: Deadlines, key: str, missed_at: int | None = None) -> SubjectStatus | None:
    """Find the causes of the subject with this key. Return None if there is nothing to keep watching.

    `missed_at` is a job's deadline to start, if that has passed.
    """
    if key.startswith(JOB):
        found = await _judge_job(deadlines, job := key.removeprefix(JOB), missed_at)
        # An ignored job keeps a status with no causes, so that it is woken when the rules or its labels change.
        return SubjectStatus() if found and await job_is_ignored(deadlines.read, deadlines.policies, job) else found
    if key.startswith(QUALITY):
        return await _judge_assertions(deadlines.read, deadlines.policies, key.removeprefix(QUALITY))
    journal = await replay(deadlines.read, execution := key.removeprefix(JOURNAL))
    if journal is None or journal.mismatch is None:
        return None
    return SubjectStatus(tuple(await unresolved(deadlines, [Cause("diverged", execution, journal.mismatch.at)])))


async def ignored_causes(deadlines: Deadlines, jobs: Iterable[str], datasets: Iterable[str]) -> list[Cause]:
    """Find the causes that these jobs and datasets would have, were they not ignored."""
    read, policies = deadlines.read, deadlines.policies

    async def of_job(job: str) -> SubjectStatus | None:
        return await _judge_job(deadlines, job, None) if await job_is_ignored(read, policies, job) else None

    # The task above a failed application answers for it, and may be what is ignored.
    statuses = await read.many(JOB_STATUS, jobs)
    failed = await together(from_facts(read, job) for job, status in statuses.items() if status.open_failure)
    found = await together(map(of_job, set(statuses).union(*(labels.above for labels in failed if labels))))
    tested = await read.many(DATASET_STATUS, datasets)
    found += await together(_failing(read, policies, name, status) for name, status in tested.items() if status.ignored)
    return [cause for status in found if status for cause in status.causes]


async def _judge_job(deadlines: Deadlines, job: str, missed_at: int | None) -> SubjectStatus | None:
    read = deadlines.read
    status = await read.get(JOB_STATUS, job)
    if status is None or not status.is_current:
        return None
    failures, stalls = await together([_failures(deadlines, job, status.open_failure), _stalls(deadlines, job)])
    causes, possible = [*failures.causes, *stalls.causes], stalls.possible
    if missed_at is not None:
        causes += await unresolved(deadlines, [Cause("missed", job, missed_at, expected_from=missed_at)])
    if not (causes or possible or status.open_failure):
        return None
    found = await together(with_job_starts(read, cause, status) for cause in (*causes, *possible))
    return SubjectStatus(causes=tuple(found[: len(causes)]), possible=tuple(found[len(causes) :]))


async def _failures(deadlines: Deadlines, job: str, failure: OpenFailure | None) -> SubjectStatus:
    """Give the cause for the failures that a job answers for, unless a dataset's incident explains the newest."""
    if failure is None:
        return SubjectStatus()
    read, cause = deadlines.read, Cause("failed", job, failure.since, failure.run_id)
    try:
        if (own := await _own_failures(read, job, failure)) is None:
            return SubjectStatus()
        (since, _), (_, run_id) = own
        cause = Cause("failed", job, since, run_id)
        is_left = await _is_left_to_a_dataset(read, deadlines.policies, run_id)
        # A dataset's incident would not hold up the outputs of the run's fellows.
        is_left = is_left and not await read.members(run_keys.LEADING_FAILURES + job)
        return SubjectStatus(() if is_left else (cause,))
    except HistoryAway:
        return SubjectStatus((replace(cause, is_complete=False),))


async def _own_failures(read: Reader, job: str, failure: OpenFailure) -> tuple[Scored, Scored] | None:
    """Find the oldest and the newest failure that a job answers for. Most jobs have only one, which saves a query."""
    if not failure.has_others:
        found = (await read.get(RUN_STATUS, failure.run_id) or NO_STATUS).failure
        return ((failure.since, failure.run_id),) * 2 if found is not None and found.is_incident else None
    return await read.ends(run_keys.OWN_FAILURES + job)


async def _is_left_to_a_dataset(read: Reader, policies: Policies, run_id: str) -> bool:
    """Say whether the run reported a failing assertion on a dataset whose incident stands for the run's failure.

    A dropped dataset has no incident, so dropping a table that failed its audit must not hide the failed run. Nor must
    a pass on other rows, by a backfill or a mapped sibling, which replaces the result but does not end the failure.
    """
    signals.TESTS_OF_RUN.watch(read, run_id)
    tested = await canonical_names(read, await datasets_failed_by(read, run_id))
    RENAMED.watch_each(read, tested)
    is_gone = await signals.IS_GONE.many(read, tested)
    if not (present := [dataset for dataset in tested if not is_gone.get(dataset)]):
        return False
    if (run := await family.load_run(read, run_id)) is None:
        return True
    # Until the job completes again, a missing failure means that the test was deleted, or that a rerun is about to end.
    last = newest_of(*await read.tops(index + run.job_ref for index in _SUCCESSES))
    if run.map_index < 0 and (last is None or last[0] <= run.first_seen_at):
        return True
    for dataset in present:
        still_fails = any(is_serious(result) for _, result in await results_if_failing(read, policies, dataset))
        if not still_fails and await resolved_at(read, "quality", dataset) < run.updated_at:
            return False
    return True


async def _stalls(deadlines: Deadlines, job: str) -> SubjectStatus:
    """Find a job's `silent` and `slow` causes, and the causes that its stalled runs could have at another time."""
    read = deadlines.read
    announced = [run_id for _, run_id in await read.newest(run_keys.STALLED_RUNS + job, -1)]
    if not (runs := await family.load_runs(read, [*announced, *deadlines.runs_due.get(job, ())])):
        return SubjectStatus()
    stalls = dict(zip(runs, await together(deadlines.stalls(*run) for run in runs.items()), strict=True))
    policy = await job_policy(read, deadlines.policies, job)
    slow_at = {run_id: at for run_id, run in runs.items() if (at := await slow_from(read, run, policy)) is not None}

    silent_after, slow_after = await together(resolved_at(read, kind, job) for kind in ("silent", "slow"))

    causes, unwritten = list[Cause](), set[str]()
    for since, run_id in sorted((run.troubled_since, key) for key, run in runs.items() if stalls[key].silent):
        run = runs[run_id]
        if causes and unwritten.issuperset(run.current(run.outputs)):
            continue  # The oldest run is the cause, and a later one only adds what it was to write.
        silent_at = await silent_from(read, run_id, run, deadlines.policies, silent_after) if silent_after else None
        if (silent_at is not None and silent_at <= silent_after) or await _is_a_lost_query(read, run):
            continue
        if await is_superseded(read, deadlines.policies, run_id, run):
            continue
        if not (await _has_silent_task(deadlines, run_id, run) or await _is_within_a_silent_query(deadlines, run)):
            causes = causes or [Cause("silent", job, since, run_id)]
            unwritten.update(run.current(run.outputs))
    causes = [replace(cause, outputs=await canonical_names(read, unwritten)) for cause in causes]
    if overdue := [(at, run_id) for run_id, at in slow_at.items() if stalls[run_id].slow and at > slow_after]:
        causes.append(Cause("slow", job, *min(overdue)))

    # One run for each parent is enough, since the earliest holds up everything that its siblings could.
    latest_first = sorted(runs, key=lambda run_id: (runs[run_id].first_seen_at, run_id), reverse=True)
    by_parent = {runs[run_id].task_of: run_id for run_id in latest_first}
    latest_since = max([*(run.troubled_since for run in runs.values()), *slow_at.values()])
    named = await canonical_names(read, chain(*(run.current(run.outputs) for run in runs.values())))
    RENAMED.watch_each(read, named)
    first, *others = (Cause("silent", job, latest_since, one) for one in by_parent.values())
    return SubjectStatus(tuple(causes), (replace(first, outputs=named), *others))


async def _is_a_lost_query(read: Reader, run: RunFact) -> bool:
    """Tell whether a silent run is a one-off query that writes nothing. No later run would come to end its incident."""
    if not run.traits.is_statement or run.task_of is not None or run.outputs:
        return False
    return list(await read.counts([run_keys.RUNS_OF_JOB + run.job_ref])) == [1]


async def _is_within_a_silent_query(deadlines: Deadlines, run: RunFact) -> bool:
    """Tell whether the silence of a query that encloses this run already stands for it."""
    read, policies = deadlines.read, deadlines.policies
    for key, outer in (await unended_queries_around(read, run)).items():
        signals.SILENT.watch(read, key)
        if not (await deadlines.stalls(key, outer)).silent or await is_superseded(read, policies, key, outer):
            continue
        if await may_have_incidents(read, policies, outer.job_ref):
            return True
    return False


async def _has_silent_task(deadlines: Deadlines, run_id: str, run: RunFact) -> bool:
    """Tell whether a run is waiting for a silent task. It is not waiting for anything below a task that completed."""
    read, seen, waiting = deadlines.read, {run_id}, {run_id: run}
    while waiting := {key: one for key, one in waiting.items() if one.named or one.execution}:
        parents = set(chain(*await together(family.sharing_tasks(read, key) for key in waiting)))
        TASKS.watch_each(read, parents)
        signals.RELATIVE.watch_each(read, filter(None, (one.execution for one in waiting.values())))
        found = await family.load_runs(read, set(await family.undefining_child_ids(read, parents)) - seen)
        seen.update(found)
        waiting = {key: task for key, task in found.items() if task.completed is None}
        others = {key: task for key, task in waiting.items() if task.job_ref != run.job_ref}
        live = {key: task for key, task in others.items() if task.is_live and not task.hidden}
        signals.SILENT.watch_each(read, live)
        if any(await together(deadlines.is_silent(*task) for task in live.items())):
            return True
    return False


async def _judge_assertions(read: Reader, policies: Policies, dataset: str) -> SubjectStatus | None:
    status = await read.get(DATASET_STATUS, dataset)
    return None if status is None or status.ignored else await _failing(read, policies, dataset, status)


async def _failing(read: Reader, policies: Policies, dataset: str, status: DatasetStatus) -> SubjectStatus | None:
    if status.is_gone or not status.failing:
        return None
    after = await resolved_at(read, "quality", dataset)
    if (failing := await failing_since(read, policies, dataset, status.built_at, after)) is None:
        return SubjectStatus()  # The next result may be a new and serious failure.
    results = current_results(await status_fact(read, dataset), status, policies)
    serious = [(at, result) for at, result in results if is_serious(result) and at > after]
    groups = await together(failing_together(read, policies, dataset, *one) for one in serious)
    if not (led := [group for group in groups if group[0] == dataset or status.ignored]):
        return SubjectStatus()
    cause = await with_workflow_starts(read, Cause("quality", dataset, *failing))
    others = {name for group in led for name in group} - {dataset}
    return SubjectStatus((replace(cause, outputs=tuple(sorted(others.union(cause.outputs)))),))
