"""A job's verdict. Trouble that is still open outranks the outcome of its latest run."""

from collections import defaultdict
from functools import partial

from runfold.engine.context import Context
from runfold.engine.merging import value_of
from runfold.engine.reading import Reader, together
from runfold.queries.checks.faults import unheard_since
from runfold.queries.runs.queries import shown_outcome
from runfold.queries.verdicts.models import Badge, Tone, badge, counted, plain_badge
from runfold.stages.incidents.current import announced_causes
from runfold.stages.incidents.status import Cause
from runfold.stages.jobs import keys as job_keys
from runfold.stages.jobs.status import JOB_STATUS
from runfold.stages.journals import keys as journal_keys
from runfold.stages.journals.facts import JOURNAL_PAGES
from runfold.stages.runs import family
from runfold.stages.runs import keys as run_keys
from runfold.stages.runs.labels import job_is_ignored
from runfold.stages.runs.outcomes import FAILURES

_TONES: dict[str, Tone] = {
    "running": "busy",
    "succeeded": "good",
    "silent": "warn",
    "retrying": "warn",
    "failed": "bad",
    "partly_failed": "bad",
}
_STALLS = {"silent": "Silent", "slow": "Running too long", "missed": "Did not start on time"}
_UNDER = {
    "silent": badge("silent", "A task is silent", "warn"),
    "slow": badge("slow", "A task is running too long", "warn"),
    "diverged": badge("diverged", "Journal diverged", "bad"),
}


async def job_verdict(context: Context, job: str) -> list[Badge]:
    read = context.read
    status, [newest] = await read.get(JOB_STATUS, job), await read.tops([run_keys.RUNS_OF_JOB + job])
    run = await family.load_run(read, newest[1] if newest else None)
    outcome = await shown_outcome(context, newest[1], run) if newest and run else None
    latest = plain_badge(outcome, _TONES.get(outcome, "plain")) if outcome else badge("new", "No runs", "plain")
    if status and status.retired:
        return [plain_badge("retired", "plain"), latest]
    troubles = [plain_badge("ignored", "plain")] if await job_is_ignored(read, context.policies, job) else []
    if outcome == "running" and await unheard_since(context, job):
        latest = badge("unheard", "Cannot tell: quiet for a day", "warn")
    if status and status.open_failure and outcome not in FAILURES:
        troubles.append(badge("failed", "Open failure", "bad"))
    if failed := await failed_tasks_under(read, job):
        troubles.append(badge("failed", f"{counted(len(failed), 'task')} failed", "bad"))
    incidents = await read.once("incident badges", partial(_incident_badges, read))
    troubles += [one for one in incidents.get(job, ()) if one.label != latest.label]
    if outcome in FAILURES:
        return [latest, *troubles]
    is_troubled = any(one.tone != "plain" for one in troubles)
    return troubles if is_troubled and outcome == "succeeded" else [*troubles, latest]


async def _incident_badges(read: Reader) -> dict[str, list[Badge]]:
    """Word, for each job, the open incidents that no run's outcome shows: its stalls, its tasks' and its journals'."""
    causes = [cause for cause in await announced_causes(read) if cause.kind in _STALLS or cause.kind in _UNDER]
    badges = defaultdict[str, dict[str, Badge]](dict)
    for cause, jobs in zip(causes, await together(_jobs_around(read, cause) for cause in causes), strict=True):
        found = dict.fromkeys(jobs, _UNDER[cause.kind]) if cause.kind in _UNDER else {}
        if cause.kind in _STALLS:
            found[cause.subject] = badge(cause.kind, _STALLS[cause.kind], "warn")
        for job, one in found.items():
            badges[job][one.label] = one
    return {job: sorted(found.values(), key=lambda one: one.tone != "bad") for job, found in badges.items()}


async def _jobs_around(read: Reader, cause: Cause) -> set[str]:
    """Find the jobs of an incident's runs, and of the runs that those are tasks of."""
    run_ids = [cause.run_id]
    if cause.kind == "diverged":
        pages = await read.many(JOURNAL_PAGES, await read.members(journal_keys.JOURNAL_PAGES + cause.subject))
        run_ids = [value_of(page.run_id) for page in pages.values()]
    runs = await family.load_runs(read, set(filter(None, run_ids)))
    above = await together(family.runs_above(read, *one) for one in runs.items())
    return {run.job_ref for group in (runs, *above) for run in group.values()}


async def failed_tasks_under(read: Reader, job: str) -> list[str]:
    """List the tasks that have failed under runs of a job which are still going or were aborted, newest first.

    Such a run has not failed, so nothing else about its job tells of them.
    """
    return (await read.once("failed tasks", partial(_failed_tasks_by_job, read))).get(job, [])


async def _failed_tasks_by_job(read: Reader) -> dict[str, list[str]]:
    statuses = await read.many(JOB_STATUS, [job for _, job in await read.newest(job_keys.FAILED_JOBS, -1)])
    failed = await family.load_runs(read, (one.open_failure.run_id for one in statuses.values() if one.open_failure))
    found = defaultdict[str, list[str]](list)
    for run_id, above in zip(
        failed, await together(family.runs_above(read, *one) for one in failed.items()), strict=True
    ):
        for job in {run.job_ref for run in above.values() if run.state != "FAILED" and run.completed is None}:
            found[job].append(run_id)
    return found
