"""Past failures of runs and of tests, each with the time when it was put right."""

from collections.abc import Awaitable, Callable, Iterable
from itertools import chain
from typing import NamedTuple

from runfold.engine.context import Context
from runfold.engine.reading import Reader, together
from runfold.names import short_digest
from runfold.queries.past.episodes import Episode, Window, entries_between, merged, widening, with_endings
from runfold.stages.datasets.many_names import status_fact
from runfold.stages.datasets.status import DATASET_STATUS
from runfold.stages.incidents import keys as incident_keys
from runfold.stages.incidents.failed_tests import FailureKey, datasets_failed_by, last_pass, parse_failure_key
from runfold.stages.incidents.other_work import is_left_undone
from runfold.stages.incidents.redoing import redone_at
from runfold.stages.incidents.signals import IS_GONE
from runfold.stages.incidents.status import Cause
from runfold.stages.names.aliases import canonical_name, canonical_names
from runfold.stages.runs import family
from runfold.stages.runs import keys as run_keys
from runfold.stages.runs.blame import blame, whole_of
from runfold.stages.runs.facts import FAIL, START, RunFact
from runfold.stages.runs.failures import MENDERS, Peer, as_mender, how_to_mend, last_failed_at, peer_of, repeats
from runfold.stages.runs.fellows import fellows_of, leader_of
from runfold.stages.runs.labels import job_is_ignored
from runfold.stages.runs.outcomes import FAILURES, has_retries_left, outcome_of, own_outcome
from runfold.stages.runs.status import NO_STATUS, RUN_STATUS

_MAY_HAVE_FAILED = (
    run_keys.RUNS_IN_STATE + "FAILED",
    run_keys.FAILED_STREAMS,
    *(run_keys.RUNS_WITH_OUTCOME + one for one in FAILURES),
)


class FailedRun(NamedTuple):
    job: str
    run_id: str
    at: int
    was_retried: bool
    """Whether its scheduler tried it again, in which case it was no incident."""


async def failed_runs(context: Context, window: Window) -> list[FailedRun]:
    """List the runs that failed in a window, even if they were later cleared or marked a success."""
    read = context.read
    pages = await together(entries_between(read, index, window.start, window.end) for index in _MAY_HAVE_FAILED)
    runs = await family.load_runs(read, {run_id for _, run_id in chain(*pages)})
    wanted = [(run_id, run) for run_id, run in runs.items() if window.wants("failed", run.job_ref)]
    failed = filter(None, await together(_as_failed(context, *one) for one in wanted))
    return [one for one in failed if not await job_is_ignored(read, context.policies, one.job)]


async def _as_failed(context: Context, run_id: str, run: RunFact) -> FailedRun | None:
    """Describe a run's failure. Return None if it did not fail, or if another run answers for its failure."""
    read, tries = context.read, await family.tries(context.read, run)
    outcome = await outcome_of(read, run_id, run, tries)
    if outcome == "skipped" and run.state == "FAILED" and family.is_retried(run, tries):
        return FailedRun(run.job_ref, run_id, await _failed_at(read, run), True)  # Only its last try was skipped.
    if outcome not in FAILURES and (outcome == "skipped" or outcome != await own_outcome(read, run, tries)):
        return None
    if outcome == "succeeded" and run.named:
        return None  # This is a workflow that was cleared, and its tasks have failures of their own.
    if await whole_of(read, run_id, run) or (await blame(read, context.policies, run_id, run)).is_passed_down:
        return None
    if outcome in FAILURES and (leader := await leader_of(read, context.policies, run)) and leader[0] != run_id:
        return None
    # A producer that does not say how many retries are allowed cannot tell a retry from a rerun by hand.
    was_retried = outcome in ("retrying", "retried") and has_retries_left(run, tries) is not False
    if outcome in ("overridden", "succeeded") and has_retries_left(run, tries):
        return None  # It was put right while it waited for a retry.
    return FailedRun(run.job_ref, run_id, await _failed_at(read, run), was_retried)


async def _failed_at(read: Reader, run: RunFact) -> int:
    """Give the time when a run was first known to have failed. If it never said so, the run above it did."""
    if FAIL in run.history:
        return run.troubled_since if run.is_long_lived else run.history[FAIL][0]
    return await last_failed_at(read, run)


async def failure_episodes(context: Context, failed: Iterable[FailedRun]) -> list[Episode]:
    """Turn failed runs into incidents. An incident that began before these runs is followed back to its start."""
    episodes = merged(chain(*await together(_episodes_of(context, one) for one in failed if not one.was_retried)))
    firsts = {one.cause.subject: one for one in reversed(episodes)}
    earlier = await together(lead_up(context, one) for one in firsts.values() if one.ended_at is not None)
    return merged(chain(episodes, *earlier))


async def lead_up(context: Context, episode: Episode) -> list[Episode]:
    """Find the earlier failures of a job that were still open when this episode opened."""
    read, opened_at, found = context.read, episode.opened_at, list[Episode]()
    async for _, run_id in read.descending(run_keys.FAILURES + episode.cause.subject, (opened_at, "")):
        if (run := await family.load_run(read, run_id)) is None or run.state != "FAILED":
            continue
        if (failed := await _as_failed(context, run_id, run)) is None:
            break
        if not (earlier := await _episodes_of(context, failed)) or not earlier[0].was_open_at(opened_at):
            break
        if not failed.was_retried:
            found, opened_at = found + earlier, failed.at
    return found


async def _episodes_of(context: Context, failed: FailedRun) -> list[Episode]:
    read, run_id = context.read, failed.run_id
    if (run := await family.load_run(read, run_id)) is None or await datasets_failed_by(read, run_id):
        return []  # The incident was its failed test's.
    runs = {run_id: run} | await family.load_runs(read, [key for key, _ in await fellows_of(read, run)])
    times = [
        at
        for key, at in zip(runs, await together(_recovered_at(context, *one) for one in runs.items()), strict=True)
        if at is not None or not (await read.get(RUN_STATUS, key) or NO_STATUS).is_redone
    ]
    if not times:
        return []  # It wrote nothing, and nobody needed to run it again.
    recovered_at = None if None in times else max(at or 0 for at in times)
    cause = Cause("failed", failed.job, run.troubled_since, run_id)
    ended_at = None if recovered_at is None else max(failed.at, recovered_at)
    return await with_endings(context, Episode(cause, failed.at, ended_at, failures=[(failed.at, run_id)]))


async def _recovered_at(context: Context, run_id: str, run: RunFact) -> int | None:
    """Find when a failed run's work was first done: by a later try, by a run that mended it, or by another job.

    The live rules ask the same of each run, but they start from the newest, since any answer will do for them.
    """
    read, tries = context.read, await family.tries(context.read, run)
    later = await family.load_runs(read, [one.run_id for one in tries if one.attempt > (run.report.attempt or 0)])
    times = [
        await _succeeded_at(read, one)
        for one in (run, *later.values())
        if one.completed
        or (one.is_live and one.state == "FAILED")
        or await own_outcome(read, one, tries) == "overridden"
    ]
    failed = await peer_of(read, run_id, run)
    jobs, same_period = await how_to_mend(read, context.policies, run, await family.runs_above(read, run_id, run))
    has_done_other_work = False

    async def does_the_work(success: RunFact) -> bool:
        nonlocal has_done_other_work
        if repeats(success, run) if success.job_ref == run.job_ref else not has_done_other_work:
            return True
        has_done_other_work = await is_left_undone(read, run_id, run, same_period, success.updated_at)
        return not has_done_other_work

    for start, end in widening(run.first_seen_at, min(times, default=context.at) + 1):
        for job, task in reversed(jobs.items()):  # The job's own runs come before its parent's.
            times += await _mended_at(read, failed, job, task, same_period, (start, end), does_the_work)
        up_to = min([end, *times])
        times += filter(None, [await redone_at(read, context.policies, run_id, run, same_period, up_to)])
        if times and min(times) <= end:
            break
    return min(times, default=None)


async def _mended_at(
    read: Reader,
    failed: Peer,
    job: str,
    task: RunFact | None,
    same_period: bool,
    span: tuple[int, int],
    does_the_work: Callable[[RunFact], Awaitable[bool]],
) -> list[int]:
    """Give the time of a job's first run in a span that mends a failure, or nothing if none does."""
    pages = await together(entries_between(read, index + job, *span, size=4) for index in MENDERS)
    for _, run_id in sorted(chain(*pages)):
        if (run := await family.load_run(read, run_id)) is None or not (peer := await as_mender(read, run_id, run)):
            continue
        if peer.mends(failed, same_period) and (task is None or peer.mends_task(task)):
            if (task is not None and await _hides_a_failure(read, run_id, run)) or not await does_the_work(run):
                continue
            return [await _succeeded_at(read, await _standing_for(read, run_id, run))]
    return []


async def _hides_a_failure(read: Reader, run_id: str, run: RunFact) -> bool:
    """Tell whether a run counts as a success only because a retry or a mark above it covers its failed child."""
    children = await family.children(read, [run_id]) if run.task_of is not None else {}
    return "failed" in await together(own_outcome(read, one) for one in children.values())


async def _standing_for(read: Reader, run_id: str, run: RunFact) -> RunFact:
    """Give the run whose success counts for this one: itself, or the nearest above it that was marked a success."""
    if run.completed is None and not run.is_long_lived:
        for one in (run, *(await family.runs_above(read, run_id, run)).values()):
            if await own_outcome(read, one) == "overridden":
                return one
    return run


async def _succeeded_at(read: Reader, run: RunFact) -> int:
    """Give the time when a run completed, was marked a success or, if it is a stream, last started.

    A stream that went on after a failure without a new start recovered at the first event known to have followed.
    """
    if run.is_long_lived:
        started_at = run.history[START][1] if START in run.history else run.first_seen_at
        if FAIL not in run.history or started_at >= (failed_at := run.history[FAIL][1]):
            return started_at
        return min((at for span in run.history.values() for at in span if at > failed_at), default=started_at)
    if run.completed is not None:
        return run.completed[1]
    parents = await family.load_runs(read, await family.sharing_tasks(read, run.task_of) if run.task_of else ())
    return max([run.updated_at, *(parent.reported_at("failed_tasks") or 0 for parent in parents.values())])


async def quality_episodes(context: Context, window: Window) -> list[Episode]:
    """Find the incidents of the assertions that failed in a window."""
    entries = await entries_between(context.read, incident_keys.FAILED_TESTS_BY_TIME, window.start, window.end)
    return merged(chain(*await together(_of_failed_test(context, window, *entry) for entry in entries)))


async def _of_failed_test(context: Context, window: Window, at: int, key: str) -> list[Episode]:
    read, failure = context.read, parse_failure_key(key)
    status = await read.get(DATASET_STATUS, dataset := await canonical_name(read, failure.dataset))
    if status is None or status.ignored or not window.wants("quality", dataset):
        return []
    run = await family.load_run(read, failure.run_id or None)
    if run is not None and run.job_ref in status.ignored_testers:
        return []
    if run is not None and await _was_another_tables(context, dataset, failure):
        return []
    ended_at = passed_at if (passed_at := await last_pass(read, dataset, failure)) > at else None
    # Only an assertion's last pass is stored. Its next result came with the next run of the same job on this dataset,
    # and if that was a failure too, the two episodes are merged.
    if ended_at is not None and run is not None:
        ended_at = await _next_tested_at(read, run, dataset, at, ended_at)
    cause, failures = Cause("quality", dataset, at, failure.run_id or None), [(at, failure.run_id)]
    return await with_endings(context, Episode(cause, at, ended_at, failures=failures))


async def _was_another_tables(context: Context, dataset: str, failure: FailureKey) -> bool:
    """Tell whether a failed test also read a table that comes first by name, and so had the incident."""
    read = context.read
    results = ((await status_fact(read, dataset)).assertions or {}).items()
    tables = (result.tables for key, (_, result) in results if failure.entry.endswith(short_digest(key)))
    failed = await canonical_names(read, set(chain(*tables)) & await datasets_failed_by(read, failure.run_id))
    return any(name < dataset and not is_gone for name, is_gone in (await IS_GONE.many(read, failed)).items())


async def _next_tested_at(read: Reader, failed: RunFact, dataset: str, failed_at: int, passed_at: int) -> int:
    for span in widening(failed.first_seen_at + 1, passed_at):
        for _, run_id in await entries_between(read, run_keys.RUNS_OF_JOB + failed.job_ref, *span):
            run = await family.load_run(read, run_id)
            if run is None or (run.ended_at or 0) <= failed_at:
                continue
            has_results = await outcome_of(read, run_id, run) == "succeeded" or await datasets_failed_by(read, run_id)
            if has_results and dataset in await canonical_names(read, [*run.inputs, *run.outputs]):
                return min(run.updated_at, passed_at)
    return passed_at
