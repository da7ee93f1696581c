"""The stage of a round that derives jobs."""

from runfold.engine.rounds import Round
from runfold.features.datasets import keys as dataset_keys
from runfold.features.jobs import keys as job_keys
from runfold.features.jobs.status import JOB_STATUS, JobStatus, current_status, job_changes

_NO_JOB = JobStatus("")


async def derive_jobs(round_: Round) -> None:
    round_.mark_dirty(await round_.dependents(job_keys.DIRTY_TASKS, round_.take(job_keys.DIRTY_TASKS)))
    regrouped = round_.dirty[dataset_keys.DIRTY_GROUP]
    edges = (index + name for index in (job_keys.CONSUMERS, job_keys.PRODUCERS) for name in regrouped)
    round_.dirty[job_keys.DIRTY_JOB].update(*await round_.read.members_of_each(edges))
    read, jobs = round_.read, list(round_.take(job_keys.DIRTY_JOB))
    stored, restated = await read.many(JOB_STATUS, jobs), []
    for job, new in zip(jobs, await round_.in_groups(current_status(read, job) for job in jobs), strict=True):
        old = stored.get(job)
        read.put(JOB_STATUS, job, new)
        round_.changes += job_changes(job, old, new, round_.clock.now)
        before, after = old or _NO_JOB, new or _NO_JOB
        if (before.code_version, before.is_current) != (after.code_version, after.is_current):
            restated.append(job)
        if before.retired != after.retired:
            round_.follow_ups.append(job_keys.DIRTY_RETIREMENT + job)
    round_.mark_dirty(await round_.dependents(job_keys.DIRTY_JOB, restated))
