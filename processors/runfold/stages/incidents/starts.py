"""Finding where a cause's walk starts: the datasets that its job, its tasks and its workflow should have written."""

from collections.abc import Collection, Iterable
from functools import partial
from itertools import chain

from msgspec.structs import replace

from runfold.config.policies import Policies
from runfold.engine.merging import union
from runfold.engine.reading import HistoryAway, Reader, together
from runfold.names import escape
from runfold.stages.incidents.signals import FAILED_PARTS, OUTPUTS, RELATIVE, TESTERS
from runfold.stages.incidents.status import Cause
from runfold.stages.jobs.status import JobStatus, last_success
from runfold.stages.names.aliases import canonical_names
from runfold.stages.names.signals import RENAMED
from runfold.stages.runs import family
from runfold.stages.runs import keys as run_keys
from runfold.stages.runs.facts import RunFact
from runfold.stages.runs.signals import EARLIER_RUNS, TASKS
from runfold.stages.runs.status import NO_STATUS, RUN_STATUS
from runfold.stages.runs.table import tries_prefix

_WORKFLOW_RUNS_SEARCHED = 30


async def outputs_of(read: Reader, jobs: Iterable[str]) -> set[str]:
    """Collect the outputs of these jobs, leaving out any job that is not current."""
    return set().union(*(await OUTPUTS.many(read, jobs)).values())


async def watched_tasks(read: Reader, run_id: str, run: RunFact) -> dict[str, RunFact]:
    """Load a run's tasks at any depth, and have the running rule woken when they change."""
    tasks = await family.tasks(read, run_id) if run.named or run.execution else {}
    parents = {run_id: run} | {key: task for key, task in tasks.items() if task.named or task.execution}
    TASKS.watch_each(read, {*parents, *(task.task_of for task in tasks.values() if task.task_of)})
    RELATIVE.watch_each(read, filter(None, (one.execution for one in parents.values())))
    return tasks


async def unstarted_outputs(read: Reader, policies: Policies, run_id: str) -> tuple[str, ...]:
    """List the outputs of the tasks that a run marked as never started because of a failure upstream."""
    RELATIVE.watch(read, run_id)
    if (run := await family.load_run(read, run_id)) is None:
        return ()
    return tuple(sorted(await outputs_of(read, unstarted_jobs(policies, run))))


def unstarted_jobs(policies: Policies, run: RunFact) -> set[str]:
    return {
        policies.job_joins.name_for(f"{workflow}.{escape(task_id)}")
        for workflow in {run.job[3], run.job_ref}
        for task_id in run.report.unstarted_tasks or ()
    }


async def tables_tested(read: Reader, run: RunFact, inputs: Collection[str], outputs: Collection[str]) -> list[str]:
    """Find the tables that a failed run was meant to test, since the event of a failed test may name none.

    They are the inputs that its job has reported assertions on, unless that job also writes, and so may have failed for
    any reason. If the run says that it is a test, and its job has reported on no input, they are all of the inputs.
    """
    is_test = run.traits.is_test or run.report.fails_a_test
    if outputs and not is_test:
        return []
    tested = [name for name, testers in (await TESTERS.many(read, inputs)).items() if run.job_ref in testers]
    return tested or (list(inputs) if is_test else [])


async def with_job_starts(read: Reader, cause: Cause, job: JobStatus) -> Cause:
    """Add the starting points of a job's cause.

    These are the job's own outputs and those of its failed parts and fellows, the tables that it tests, what its tasks
    usually write, and what its workflow left unwritten.
    """
    usual, of_run, in_workflow = await together(
        [_with_usual_outputs(read, cause, job), _with_failed_work(read, cause, job), with_workflow_starts(read, cause)]
    )
    return replace(
        in_workflow,
        outputs=of_run.outputs,
        expected=tuple(sorted({*usual.expected, *in_workflow.expected})),
        is_complete=usual.is_complete and of_run.is_complete and in_workflow.is_complete,
    )


async def _with_failed_work(read: Reader, cause: Cause, job: JobStatus) -> Cause:
    cause = replace(cause, outputs=union(cause.outputs, job.outputs))
    try:
        if cause.kind != "failed" or (run := await family.load_run(read, run_id := cause.run_id or "")) is None:
            return cause
        found = set(await tables_tested(read, run, job.inputs, job.outputs))
        failure = (await read.get(RUN_STATUS, run_id) or NO_STATUS).failure
        is_past = failure is None or not failure.is_incident
        has_others = not is_past and job.open_failure is not None and job.open_failure.has_others
        own = await read.members(run_keys.OWN_FAILURES + cause.subject) if has_others else [run_id]
        named, concerns_only_those = await failed_work(read, own)
        found.update(named, job.outputs if is_past or not concerns_only_those else ())
        if run.named:
            FAILED_PARTS.watch(read, run_id)
            unmended = await read.members(run_keys.UNMENDED_TASKS + family.task_group(run_id, run))
            verdicts = [status.verdict for status in (await read.many(RUN_STATUS, unmended)).values()]
            parts = {one.job for one in verdicts if one and one.failure and one.failure.whole == run_id}
            found |= await outputs_of(read, parts)
        found |= await outputs_of(read, await _unmended_fellows(read, cause.subject))
    except HistoryAway:
        return replace(cause, is_complete=False)
    return replace(cause, outputs=tuple(sorted(found)))


async def failed_work(read: Reader, run_ids: Collection[str]) -> tuple[tuple[str, ...], bool]:
    """List the outputs that these failed runs of one job name, and tell whether they concern only those outputs.

    That is so once the job has succeeded with other datasets since each of the runs.
    """
    runs, statuses = await family.load_runs(read, run_ids), await read.many(RUN_STATUS, run_ids)
    failures = {
        key: one.failure for key, one in statuses.items() if one.failure and not one.failure.is_only_for_fellows
    }
    failed = [run for key, run in runs.items() if key in failures]
    named = await together(_meant_to_write(read, run) for run in failed)
    RENAMED.watch_each(read, outputs := await canonical_names(read, chain(*named)))
    return outputs, all(failure.is_followed_by_other_work for failure in failures.values())


async def _meant_to_write(read: Reader, run: RunFact) -> Collection[str]:
    """List a failed run's outputs. If a mapped task's run names none, list those of its index's last success.

    The job's own outputs will not do for such a run, since they are only what its healthy siblings have just written.
    """
    if (named := run.current(run.outputs)) or run.map_index < 0 or run.task_of is None:
        return named
    RELATIVE.watch(read, run.task_of)
    if (parent := await family.load_run(read, run.task_of)) is None:
        return ()
    EARLIER_RUNS.watch(read, parent.job_ref)
    earlier = await read.newest(run_keys.RUNS_OF_JOB + parent.job_ref, _WORKFLOW_RUNS_SEARCHED, parent.first_seen_at)
    prefix = tries_prefix(run)
    for _, parent_id in earlier:
        entries = await read.members(run_keys.TRIES + parent_id, prefix)
        tries = await family.load_runs(read, [entry.removeprefix(prefix).partition(":")[2] for entry in entries])
        if written := {name for one in tries.values() if one.completed for name in one.current(one.outputs)}:
            return written
    return ()


async def _unmended_fellows(read: Reader, job: str) -> set[str]:
    """List the jobs of the unmended runs that a job's failures lead."""
    FAILED_PARTS.watch_each(read, run_ids := await read.members(run_keys.LEADING_FAILURES + job))
    fellows = chain(*await read.members_of_each(run_keys.UNMENDED_FELLOWS + run_id for run_id in run_ids))
    return {one.verdict.job for one in (await read.many(RUN_STATUS, list(fellows))).values() if one.verdict}


async def _with_usual_outputs(read: Reader, cause: Cause, job: JobStatus) -> Cause:
    try:
        usual = await read.once(("usual outputs", cause.subject), partial(_usual_outputs, read, cause.subject, job))
    except HistoryAway:
        return replace(cause, is_complete=False)
    return replace(cause, expected=usual)


async def _usual_outputs(read: Reader, job: str, status: JobStatus) -> tuple[str, ...]:
    """List the outputs of the tasks of a job's last success, or failing that of its latest ended run."""
    run_id = await last_success(read, job) or (status.snapshot.run_id if status.snapshot else None)
    if run_id is None or (run := await family.load_run(read, run_id)) is None or not run.named:
        return ()
    tasks = await watched_tasks(read, run_id, run)
    return tuple(sorted(await outputs_of(read, {task.job_ref for task in tasks.values()})))


async def with_workflow_starts(read: Reader, cause: Cause) -> Cause:
    """Add to a cause the outputs that the runs above its run did not write.

    Those runs get no incident of their own for the missing outputs.
    """
    try:
        return await _with_workflow_starts(read, cause)
    except HistoryAway:
        return replace(cause, is_complete=False)


async def _with_workflow_starts(read: Reader, cause: Cause) -> Cause:
    if (run_id := cause.run_id) is None:
        return cause
    RELATIVE.watch(read, run_id)
    if (run := await family.load_run(read, run_id)) is None:
        return cause
    if cause.kind == "quality":
        if run.state != "FAILED":
            return cause  # The failing assertion stopped nothing.
        cause = replace(cause, outputs=tuple(sorted(await outputs_of(read, [run.job_ref]))))
    above = await family.runs_above(read, run_id, run)
    line = {run_id: run} | above
    RELATIVE.watch_each(read, (one.task_of for one in line.values() if one.task_of))
    unfinished = await outputs_of(read, {one.job_ref for one in above.values() if one.completed is None})
    return replace(
        cause,
        stopped_runs=tuple(key for key, one in line.items() if one.report.unstarted_tasks),
        expected=tuple(sorted(unfinished)),
        expected_from=min(one.first_seen_at for one in line.values()),
    )
