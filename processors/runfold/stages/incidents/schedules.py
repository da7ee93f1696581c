"""Deciding which jobs must start on a schedule, and by when."""

from runfold.config.policies import JobPolicy, Policies
from runfold.engine.reading import Reader, together
from runfold.stages.jobs.status import JOB_STATUS
from runfold.stages.names.joins import job_fact
from runfold.stages.runs import keys as run_keys
from runfold.stages.runs.facts import RunFact
from runfold.stages.runs.family import load_runs
from runfold.stages.runs.labels import job_labels, job_policy
from runfold.stages.runs.own_labels import LABELS
from runfold.stages.runs.table import sortable

_RECENT_RUNS = 20


def may_have_schedule(policies: Policies, job: str) -> bool:
    """Say whether a policy with a `cron` names this job, whatever labels that policy asks for."""
    return any(policy.cron for policy in policies.naming_job(job))


async def has_own_schedule(read: Reader, policies: Policies, job: str) -> bool:
    """Tell whether a job takes a `cron` from a policy that does not also give one to a job above it.

    A policy that selects a workflow by its owner, its tag or a wildcard selects its tasks too. They start when their
    turn comes, so only the workflow must start at the tick.
    """
    if (giver := await _giving_cron(read, policies, job)) is None:
        return False
    labels = await LABELS.get(read, job)
    above = [other for other in (labels.above if labels else ()) if other != job]
    return all(one is not giver for one in await together(_giving_cron(read, policies, other) for other in above))


async def _giving_cron(read: Reader, policies: Policies, job: str) -> JobPolicy | None:
    for policy in policies.naming_job(job):
        if policy.cron and (not policy.selects_by_label or policy.fits(await job_labels(read, policies, job))):
            return policy
    return None


async def must_start_by(read: Reader, policies: Policies, job: str) -> int | None:
    """Give the deadline for a job's next run. It counts from the last start, or else from the latest job event."""
    status = await read.get(JOB_STATUS, job)
    if status is None or not status.is_current or not await has_own_schedule(read, policies, job):
        return None
    started_at = await _last_start(read, job) or (await job_fact(read, job)).last_event_at
    return None if started_at is None else (await job_policy(read, policies, job)).start_deadline(started_at)


def counts_from(run: RunFact) -> int:
    """Give the time up to which a run answers for its job's ticks: its start, or a backfill's period if earlier."""
    period = run.own_period if run.report.backfill and run.task_of is None and not run.hidden else None
    return run.first_seen_at if period is None else min(period, run.first_seen_at)


async def _last_start(read: Reader, job: str) -> int | None:
    """Find the time up to which a job's runs answer for its ticks. Return None if it has no run."""
    index = run_keys.RUNS_OF_JOB + job
    if (newest := (await read.tops([index]))[0]) is None:
        return None
    if all(counts_from(run) == run.first_seen_at for run in (await load_runs(read, [newest[1]])).values()):
        return newest[0]
    # A backfill may have thousands of runs. The last scheduled run behind them is the one with the latest period.
    run_ids = [run_id for _, run_id in await read.newest(index, _RECENT_RUNS)]
    run_ids += [entry[2 * len(sortable(0)) :] for _, entry in await read.newest(run_keys.RUNS_BY_PERIOD + job, 1)]
    # A new job that begins with a backfill has missed no tick from before its first run.
    [(first_at, _)] = await read.oldest(index, 1)
    return max([first_at, *map(counts_from, (await load_runs(read, run_ids)).values())])
