"""The jobs that a plan must run for the sake of a whole dataset: those of its incidents, its checks and its policy."""

from collections import defaultdict
from functools import partial
from typing import NamedTuple

from runfold.engine.context import Context
from runfold.engine.merging import holds
from runfold.engine.reading import Reader, together
from runfold.queries.checks.rejections import open_rejections
from runfold.stages.datasets.lateness import CALM_LEVELS, lateness_at
from runfold.stages.datasets.many_names import status_fact
from runfold.stages.datasets.quality import current_results, is_same_task
from runfold.stages.datasets.status import DatasetStatus
from runfold.stages.incidents.current import open_causes
from runfold.stages.incidents.joint_tests import failing_together
from runfold.stages.incidents.redoing import is_stopped_work_redone
from runfold.stages.incidents.signals import written_at
from runfold.stages.incidents.starts import failed_work, unstarted_jobs, unstarted_outputs
from runfold.stages.incidents.status import Cause
from runfold.stages.jobs.status import (
    JOB_STATUS,
    current_producers,
    job_to_rerun,
    left_undone_by,
    present_name,
)
from runfold.stages.names.dataset_facts import is_serious
from runfold.stages.runs import keys as run_keys
from runfold.stages.runs.family import load_run, load_runs

_OF_JOBS = ("failed", "silent", "missed")
"""The kinds of incident that running their job again would end. Each is also the reason for that step."""


class Trouble(NamedTuple):
    job: str | None
    reason: str
    stopped_runs: tuple[str, ...] = ()
    """The workflow runs that never started this job. What stopped them must be run first."""
    dataset: str | None = None
    """For a failed check, the first of the tables that fail it together. Its one step is listed for that table."""


class Blocker(NamedTuple):
    """A step that a workflow's later tasks wait for, though no dataset may lie between them."""

    job: str | None
    reason: str
    dataset: str
    """What it writes or tests, or else the first dataset that the waiting tasks write."""


class Incidents:
    """The open incidents, arranged so that a plan can look them up by dataset, job or stopped run."""

    def __init__(self) -> None:
        self.by_dataset = defaultdict[str, list[Cause]](list)
        self.by_stopped_run = defaultdict[str, list[Cause]](list)
        self.stopped_runs = defaultdict[str, list[str]](list)
        """For each task's job, the runs that never started it."""


async def _incidents(context: Context) -> Incidents:
    async def load() -> Incidents:
        found = Incidents()
        causes = sorted(await open_causes(context), key=lambda cause: (cause.subject, cause.kind))
        shared = await together(_is_shared(context.read, cause) for cause in causes)
        for cause, is_shared in zip(causes, shared, strict=True):
            for dataset in (cause.outputs or cause.expected) if cause.kind in _OF_JOBS and not is_shared else ():
                found.by_dataset[dataset].append(cause)
            for run_id in cause.stopped_runs if cause.kind in (*_OF_JOBS, "quality") else ():
                found.by_stopped_run[run_id].append(cause)
        for run_id, run in (await load_runs(context.read, sorted(found.by_stopped_run))).items():
            for job in unstarted_jobs(context.policies, run):
                found.stopped_runs[job].append(run_id)
        return found

    return await context.read.once(("incidents for plans", context.at), load)


async def blockers_of(context: Context, stopped_run: str) -> list[Blocker]:
    if not (waiting := await unstarted_outputs(context.read, context.policies, stopped_run)):
        return []

    async def blocker(cause: Cause) -> Blocker:
        if cause.kind != "quality":
            return Blocker(cause.subject, cause.kind, min(cause.outputs or waiting))
        run = await load_run(context.read, cause.run_id)
        return Blocker(run.job_ref if run else None, "failing", cause.subject)

    return await together(map(blocker, (await _incidents(context)).by_stopped_run[stopped_run]))


async def _failing_checks(context: Context, dataset: str, status: DatasetStatus) -> list[Trouble]:
    if not status.failing or status.is_gone:
        return []
    results = current_results(await status_fact(context.read, dataset), status, context.policies)
    checks = {
        (result.job or "", (await failing_together(context.read, context.policies, dataset, at, result))[0])
        for at, result in results
        if is_serious(result)
    }
    return [
        Trouble(await present_name(context.read, job) if job else None, "failing", dataset=first)
        for job, first in sorted(checks)
    ]


async def _has_work_to_redo(read: Reader, job: str, dataset: str) -> bool:
    """Tell whether a job has an open failure that concerns this dataset."""

    async def find() -> tuple[tuple[str, ...], bool]:
        return await failed_work(read, await read.members(run_keys.OPEN_FAILURES + job))

    named, concerns_only_those = await read.once(("failed work", job), find)
    return not concerns_only_those or holds(named, dataset)


async def _is_shared(read: Reader, cause: Cause) -> bool:
    """Tell whether fellows share an incident. Each then has its own step, and the leader's job writes only its own."""
    if cause.kind != "failed" or not cause.outputs:
        return False
    return bool(await read.members(run_keys.LEADING_FAILURES + cause.subject, limit=1))


async def troubles_of(context: Context, dataset: str, status: DatasetStatus) -> list[Trouble]:
    """List the jobs that must run for the sake of the whole dataset, each with a reason."""
    return await context.read.once(("troubles", dataset, context.at), partial(_troubles, context, dataset, status))


async def _troubles(context: Context, dataset: str, status: DatasetStatus) -> list[Trouble]:
    read, incidents = context.read, await _incidents(context)
    producers = await current_producers(read, dataset)
    writers = [await job_to_rerun(read, write.job, dataset) for write in status.standing]
    jobs = producers | await read.many(JOB_STATUS, filter(None, writers))
    failures = sorted(job for job, one in jobs.items() if one.open_failure and one.is_current)
    failed = [job for job in failures if await _has_work_to_redo(read, job, dataset)]
    troubles = [*(Trouble(job, "failed") for job in failed), *await _failing_checks(context, dataset, status)]
    troubles += [Trouble(one.job or None, "rejected") for one in await open_rejections(context, dataset, status)]
    troubles += [
        Trouble(cause.subject, cause.kind)
        for cause in incidents.by_dataset.get(dataset, ())
        if (cause.outputs or written_at(status) <= cause.expected_from)
    ]
    last_writer = writers[0] if writers else None
    for job, run_id in zip(producers, await together(left_undone_by(read, job) for job in producers), strict=True):
        is_renamed = last_writer is not None and last_writer != job and is_same_task(job, last_writer)
        if (stopped_runs := tuple(incidents.stopped_runs.get(job, ()))) or (
            run_id and not is_renamed and not await is_stopped_work_redone(read, context.policies, run_id, job)
        ):
            troubles.append(Trouble(job, "not_run", stopped_runs))
    if not writers:
        never_written = producers and not status.dropped
        return [*troubles, Trouble(min(failed or producers), "never_written")] if never_written else troubles
    late = await lateness_at(read, context.policies, dataset, status, context.at)
    if late is not None and late.level not in CALM_LEVELS:
        troubles.append(Trouble(last_writer, "late"))
    if status.truncated:
        troubles.append(Trouble(last_writer, "truncated"))
    return troubles
