"""Silent runs: running, with no sign of life for too long."""

from runfold.config.policies import Policies
from runfold.engine.merging import value_of
from runfold.engine.reading import Reader
from runfold.features.jobs.facts import JOB_FACTS
from runfold.features.runs.facts import RunFact
from runfold.features.runs.family import children
from runfold.times import DAY, MICROSECOND

_MISSED_WINDOWS = 3


def _patience(run: RunFact, policies: Policies) -> int | None:
    if (silent_after := policies.for_job(run.job_ref).silent_after) is not None:
        return silent_after // MICROSECOND
    if run.traits.window is not None:
        return _MISSED_WINDOWS * run.traits.window
    return None if run.traits.streaming else DAY


async def silent_from(read: Reader, run_id: str, run: RunFact, policies: Policies, now: int) -> int | None:
    """When a run whose outcome is `running` turns silent, if ever. A time after `now` may be too early."""
    if run.hidden or (patience := _patience(run, policies)) is None:
        return None
    heard_at = run.updated_at if run.child_at is None else max(run.updated_at, run.child_at)
    if run.manner is None and heard_at + patience <= now and policies.for_job(run.job_ref).silent_after is None:
        job = await read.get(JOB_FACTS, run.job_ref)
        if job is not None and value_of(job.streaming):
            return None
    if run.named and heard_at + patience <= now:
        # A child's event need not repeat its parent facet.
        tasks = (await children(read, [run_id])).values()
        heard_at = max([heard_at, *(task.updated_at for task in tasks if task.history)])
    return heard_at + patience
