"""Past runs that went silent for good, or ran for too long."""

from datetime import timedelta
from itertools import chain

from runfold.engine.context import Context
from runfold.engine.reading import together
from runfold.queries.past.episodes import Episode, Window, entries_between, merged, widening, with_endings
from runfold.stages.incidents.redoing import redone_at
from runfold.stages.incidents.status import Cause
from runfold.stages.runs import family
from runfold.stages.runs import keys as run_keys
from runfold.stages.runs.facts import RunFact
from runfold.stages.runs.failures import how_to_mend
from runfold.stages.runs.fellows import unended_queries_around
from runfold.stages.runs.labels import job_is_ignored, job_policy
from runfold.stages.runs.outcomes import outcome_of, silent_from
from runfold.stages.runs.stalls import outputs_settled_by, slow_from, usual_outputs


async def silent_episodes(context: Context, window: Window) -> list[Episode]:
    """Find the runs that never ended. A run that went silent and then reported again has left no trace of that."""
    entries = await entries_between(context.read, run_keys.RUNS_IN_STATE + "RUNNING", window.start, window.end)
    runs = await family.load_runs(context.read, [run_id for _, run_id in entries])
    wanted = (one for one in runs.items() if window.wants("silent", one[1].job_ref))
    return merged(chain(*await together(_of_unended(context, *one) for one in wanted)))


async def noticed_at(context: Context, cause: Cause) -> int:
    """Give the time when an open incident could first be known. A silence's `since` is only when its run started."""
    run = await family.load_run(context.read, cause.run_id) if cause.kind == "silent" else None
    if run is None or cause.run_id is None:
        return cause.since
    return await silent_from(context.read, cause.run_id, run, context.policies, context.at) or cause.since


async def _of_unended(context: Context, run_id: str, run: RunFact) -> list[Episode]:
    read, policies = context.read, context.policies
    silent_at = await silent_from(read, run_id, run, policies, context.at)
    if silent_at is None or silent_at > context.at or await outcome_of(read, run_id, run) != "running":
        return []
    tasks = (await family.tasks(read, run_id)).values() if run.named else ()
    if any(one.is_live and one.job_ref != run.job_ref for one in tasks) or await job_is_ignored(
        read, policies, run.job_ref
    ):
        return []
    if await unended_queries_around(read, run):
        return []
    _, same_period = await how_to_mend(read, policies, run, await family.runs_above(read, run_id, run))
    endings = await _next_ending(context, run), await redone_at(read, policies, run_id, run, same_period, context.at)
    if (ended_at := min(filter(None, endings), default=None)) is None or ended_at <= silent_at:
        return []  # It is open, which the live rule says, or it never was.
    cause = Cause("silent", run.job_ref, run.troubled_since, run_id)
    return await with_endings(context, Episode(cause, silent_at, ended_at))


async def _next_ending(context: Context, run: RunFact) -> int | None:
    """Find when later runs of the same job, other than siblings, had first done a silent run's work or failed at it."""
    read, siblings = context.read, await family.sibling_group(context.read, run)
    awaited = await usual_outputs(read, run)
    for span in widening(run.first_seen_at + 1, context.at + 1):
        for _, run_id in await entries_between(read, run_keys.RUNS_OF_JOB + run.job_ref, *span, size=4):
            later = await family.load_run(read, run_id)
            if later is None or (siblings is not None and siblings == await family.sibling_group(read, later)):
                continue
            if (outputs := await outputs_settled_by(read, later)) is not None:
                awaited.difference_update(outputs)
                if not (outputs and awaited):
                    return later.ended_at
    return None


async def slow_episodes(context: Context, job: str, window: Window) -> list[Episode]:
    """Find a job's runs that ended after a fixed `max_duration`. Learning each one's `usual` costs too much."""
    read, policy = context.read, await job_policy(context.read, context.policies, job)
    if not isinstance(policy.max_duration, timedelta):
        return []
    entries = await entries_between(read, run_keys.RUNS_OF_JOB + job, window.start, window.end)
    found: list[Episode] = []
    for run_id, run in (await family.load_runs(read, [run_id for _, run_id in entries])).items():
        if (slow_at := await slow_from(read, run, policy)) is not None and slow_at < (run.ended_at or slow_at):
            found += await with_endings(context, Episode(Cause("slow", job, slow_at, run_id), slow_at, run.ended_at))
    return merged(found)
