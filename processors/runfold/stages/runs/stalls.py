"""Stalled runs: those that have run for too long, or are silent with no later run to supersede them."""

from datetime import timedelta
from functools import partial
from itertools import compress

from runfold.config.policies import JobPolicy
from runfold.engine.paging import newest_among, shared_pages
from runfold.engine.reading import Reader, Scored, together
from runfold.events.meaning import MAY_NOT_END
from runfold.stages.names.aliases import canonical_names
from runfold.stages.runs import keys as run_keys
from runfold.stages.runs.claim_index import claims_of_job, is_dated
from runfold.stages.runs.facts import RunFact
from runfold.stages.runs.family import load_runs, sibling_group
from runfold.stages.runs.outcomes import is_skipped
from runfold.stages.runs.signals import DURATIONS, JOB_ENDINGS, NEW_WRITER, PROGRESS
from runfold.stages.usual import LOOKED_BACK, QUICK, usual_range
from runfold.times import MICROSECOND, SECOND

OVERLAP = 10 * 60 * SECOND
"""How long a stream may run beside its successor. One that ran beside it for longer has work of its own."""
_ENDED = run_keys.DEFINING_SUCCESSES, run_keys.OTHER_SUCCESSES, run_keys.FAILURES


async def slow_from(read: Reader, run: RunFact, policy: JobPolicy) -> int | None:
    """Say when a run that goes on turns slow, or return None if it never does."""
    if policy.max_duration is None or run.hidden or run.started_at is None:
        return None
    if isinstance(policy.max_duration, timedelta):
        return run.started_at + policy.max_duration // MICROSECOND
    DURATIONS.watch(read, job := run.job_ref)
    successes = [run_keys.DEFINING_SUCCESSES + job, run_keys.OTHER_SUCCESSES + job]
    entries = await newest_among(read, successes, (run.started_at + 1, ""), LOOKED_BACK)
    earlier = list((await load_runs(read, [run_id for _, run_id in entries])).values())
    skipped = await together(is_skipped(read, one) for one in earlier)
    spans = [
        one.completed for one, was_skipped in zip(earlier, skipped, strict=True) if one.completed and not was_skipped
    ]
    usual = usual_range([end - start for start, end in spans if end > start])
    return None if usual is None else run.started_at + max(usual[1], QUICK)


async def excusing_run(read: Reader, run: RunFact) -> str | None:
    """Find another run of the job which shows that this run's silence needs no attention."""
    return await _later_ended_run(read, run) or await _successor(read, run) or await _another_with_no_ending(read, run)


async def _successor(read: Reader, run: RunFact) -> str | None:
    """Find the run that took over from a stream, which often sends no ending when it is deployed again."""
    if not run.is_long_lived:
        return None
    [newest] = await read.tops([run_keys.OTHER_MENDERS + run.job_ref])
    began_after = max(run.first_seen_at, run.updated_at - OVERLAP)
    return newest[1] if newest is not None and newest[0] > began_after else None


async def _another_with_no_ending(read: Reader, run: RunFact) -> str | None:
    """Find a second run of a job that has never sent an ending, which shows that its platform sends none.

    That excuses only a run that got as far as a query. A query that never ended is silent in its own right.
    """
    if run.traits.ending != MAY_NOT_END or run.child_at is None:
        return None
    JOB_ENDINGS.watch(read, job := run.job_ref)
    if any(await read.tops([index + job for index in _ENDED])):
        return None
    newest = await read.newest(run_keys.RUNS_OF_JOB + job, 2)
    return newest[1][1] if len(newest) == 2 else None


async def usual_outputs(read: Reader, run: RunFact) -> set[str]:
    """Find the outputs of a run that its job has written in any run, other than those with a date in their names."""
    NEW_WRITER.watch_each(read, outputs := await canonical_names(read, run.current(run.outputs)))

    async def is_usual(name: str) -> bool:
        return not is_dated(name) and any(await read.tops(await claims_of_job(read, run.job_ref, name)))

    return set() if run.rolling_outputs else set(compress(outputs, await together(map(is_usual, outputs))))


async def outputs_settled_by(read: Reader, run: RunFact) -> tuple[str, ...] | None:
    """List the outputs for which a run's ending takes the place of an earlier run's silence.

    An empty list stands for any output. Return None if the run neither did the work nor failed, as when it was aborted.
    """
    has_result = run.completed is not None or run.state == "FAILED" or run.flowed_at is not None
    if run.ended_at is None or not has_result or await is_skipped(read, run):
        return None
    return () if run.rolling_outputs else await canonical_names(read, run.current(run.outputs))


async def _later_ended_run(read: Reader, run: RunFact) -> str | None:
    """Find a run of the same job that began after this run, and with which this run's work has been done or has failed.

    A sibling does not count, because the end of one shard says nothing about another shard that hangs.
    """

    async def latest_of_each_kind(page: list[Scored]) -> dict[tuple[str | None, tuple[str, ...] | None], Scored]:
        runs = await load_runs(read, [run_id for _, run_id in page])
        ordered = sorted((one.first_seen_at, run_id) for run_id, one in runs.items())
        groups = await together(sibling_group(read, runs[key]) for _, key in ordered)
        outputs = await together(outputs_settled_by(read, runs[key]) for _, key in ordered)
        return dict(zip(zip(groups, outputs, strict=True), ordered, strict=True))

    job, own_group, awaited = run.job_ref, await sibling_group(read, run), await usual_outputs(read, run)
    ended = partial(newest_among, read, [index + job for index in _ENDED])
    async for kinds, oldest in shared_pages(read, ("ended", job), ended, latest_of_each_kind):
        for (group, outputs), (first_seen_at, run_id) in kinds.items():
            if outputs is not None and first_seen_at > run.first_seen_at and (group is None or group != own_group):
                if not outputs or awaited.issubset(outputs):
                    return run_id
                if not awaited.isdisjoint(outputs):
                    PROGRESS.watch(read, run_id)
                    awaited.difference_update(outputs)
        if oldest <= run.first_seen_at:
            break
    return None
