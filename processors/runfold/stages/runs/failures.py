"""Decides whether a failed run has been mended by a later run, and whether its period is still missing.

An unmended failure waits in an index that its job's later runs look at. A mended failure depends on the run that mended
it. So neither a success nor a failure causes the whole history to be read again.
"""

import re
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

from runfold.config.policies import Policies
from runfold.engine.index_queries import Newest
from runfold.engine.merging import Stored
from runfold.engine.paging import newest_among, shared_pages
from runfold.engine.reading import Reader, Scored, together
from runfold.engine.tables import Entries
from runfold.events.meaning import MAY_IDLE
from runfold.names import SEPARATOR, short_digest, split
from runfold.stages.actions.facts import last_resolution
from runfold.stages.runs import keys as run_keys
from runfold.stages.runs.blame import Blame, blame, whole_of
from runfold.stages.runs.facts import COMPLETE, REFINED_NAME, RunFact
from runfold.stages.runs.family import DEEPEST, load_run, load_runs, period_of, runs_above, sibling_group, task_group
from runfold.stages.runs.fellows import later_planned_failures, leader_of
from runfold.stages.runs.labels import job_policy
from runfold.stages.runs.outcomes import FAILURES, has_failed_task, is_skipped, outcome_of
from runfold.stages.runs.partition_days import day_written
from runfold.stages.runs.signals import IS_RETIRED, PROGRESS
from runfold.stages.runs.table import sortable

_DATE = re.compile(r"\d{4}")
_NO_SIBLINGS = "-" * 12
MENDERS = run_keys.DEFINING_SUCCESSES, run_keys.OTHER_SUCCESSES, run_keys.OTHER_MENDERS
"""The indexes of the runs of a job that may mend its failures."""


class Failure(Stored):
    """What is derived for a run that is `failed` or `partly_failed`, or that someone has cleared after it failed."""

    is_open: bool
    groups_above: tuple[str, ...] = ()
    """The task groups in which this run is a failed task, nearest first."""
    keeps_open: int = 0
    """How many of `groups_above`, counting from the nearest, have failures that stay open because of this one."""
    missing_period: int | None = None
    siblings: str = _NO_SIBLINGS
    waits_for: tuple[str, ...] = ()
    """The keys of the jobs, or of a job and a period, whose next run may settle this failure."""
    reach: int = 0
    """Only a run that reaches this far in time can mend the failure; see `Peer.reach`.

    For a failure that has a `Peer.day` instead, this is that day, negated so that every run with a period finds it.
    """
    since: int = 0
    is_incident: bool = False
    """Whether the failure is open and this run answers for it; see blame.py."""
    whole: str | None = None
    """The run that answers for this one, which is only a part of it."""
    may_be_redone: bool = False
    """Whether the failure is the run's own and its job has not mended it, so that only other work could end it."""
    same_period: bool = False
    is_being_rerun: bool = False
    leader: str | None = None
    """The run whose incident this one shares, which may be itself; see fellows.py."""
    is_only_for_fellows: bool = False
    """Whether the run has been mended, and stays open only because it leads a run that has not."""
    is_followed_by_other_work: bool = False
    """Whether the job has since succeeded, but with other datasets. `is_redone` then says if the failure is over."""

    def followed(self, run_id: str) -> str | None:
        """Give the leader that this run's failure keeps open, if there is one."""
        return self.leader if self.is_open and self.leader != run_id else None


def failure_entries(run_id: str, job: str, failure: Failure) -> Entries:
    entries = {(run_keys.WAITING_FAILURES + key, failure.siblings + run_id): failure.reach for key in failure.waits_for}
    for height, group in enumerate(failure.groups_above):
        if not failure.is_being_rerun:
            entries[run_keys.FAILED_TASKS + group, short_digest(job) + run_id] = 0
        if height < failure.keeps_open:
            entries[run_keys.UNMENDED_TASKS + group, run_id] = 0
    if leader := failure.followed(run_id):
        entries[run_keys.UNMENDED_FELLOWS + leader, run_id] = 0
    if failure.is_open:
        entries[run_keys.OPEN_FAILURES + job, run_id] = failure.since
    if failure.is_incident:
        entries[run_keys.OWN_FAILURES + job, run_id] = failure.since
        if failure.leader:
            entries[run_keys.LEADING_FAILURES + job, run_id] = 0
    if failure.missing_period is not None:
        entries[run_keys.FAILED_PERIODS + job, run_id] = failure.missing_period
    return entries


def mends_unfinished(run: RunFact, outcome: str) -> bool:
    """Tell whether a run that has not completed may mend a failure."""
    return outcome == "overridden" or (outcome == "running" and run.flowed_at is not None)


class Peer(NamedTuple):
    """The parts of a run that decide whether it mends another run, or is mended by one."""

    first_seen_at: int
    run_id: str
    period: int | None
    siblings: str
    completed: bool
    tasks_not_run: tuple[str, ...]
    flowed_until: int | None
    """For a long-lived stream, the time of its last event."""
    day: int | None
    """For a run with no period, the latest day among its output partitions."""

    @property
    def reach(self) -> int | None:
        """Return how far the run's data reaches: its period, or its start if earlier. None if it has no period."""
        return None if self.period is None else min(self.period, self.first_seen_at)

    def is_sibling_of(self, other: "Peer") -> bool:
        return self.siblings == other.siblings and self.siblings != _NO_SIBLINGS

    def mends(self, failed: "Peer", same_period: bool) -> bool:
        return not self.is_sibling_of(failed) and self.follows(failed, same_period)

    def follows(self, failed: "Peer", same_period: bool) -> bool:
        """Tell whether this run came after a failed one, and was for its period or a later one."""
        if self.first_seen_at <= failed.first_seen_at:
            return False
        if failed.flowed_until is not None and (self.flowed_until or self.first_seen_at) < failed.flowed_until:
            return False  # This run had stopped before the stream failed.
        if failed.day is not None and self.day is not None:
            return self.day >= failed.day
        if failed.period is None or self.period is None:
            return failed.period is None or not same_period
        if same_period:
            return self.period == failed.period
        return (self.reach or 0) >= (failed.reach or 0)

    def mends_task(self, task: RunFact) -> bool:
        return self.completed and (task.report.task_id not in self.tasks_not_run or task.traits.follows_a_failure)


async def _siblings(read: Reader, run: RunFact) -> str:
    group = None if run.job[0] == REFINED_NAME else await sibling_group(read, run)
    return _NO_SIBLINGS if group is None else short_digest(group)


def names_no_work(run: RunFact) -> bool:
    """Tell whether a success leaves open what it did, as one that was marked by hand does. It mends any failure."""
    return run.claimed_at is None or run.rolling_outputs or not (run.current(run.inputs) or run.current(run.outputs))


def repeats(success: RunFact, failed: RunFact) -> bool:
    """Tell whether a success plainly did a failed run's work. If it did not, incidents/other_work.py decides."""
    wanted, written = failed.current(failed.outputs), success.current(success.outputs)
    if not wanted or failed.completed is not None or failed.rolling_outputs or names_no_work(success):
        return True
    has_same_sources = failed.current(failed.inputs).keys() <= success.current(success.inputs).keys()
    return has_same_sources and wanted.keys() <= written.keys()


async def peer_of(read: Reader, run_id: str, run: RunFact) -> Peer:
    siblings = await _siblings(read, run)
    not_run = (*(run.report.skipped_tasks or ()), *(run.report.unstarted_tasks or ()))
    period = await period_of(read, run_id, run)
    flowed_until = run.updated_at if run.is_long_lived else None
    day = day_written(run) if period is None else None
    return Peer(run.first_seen_at, run_id, period, siblings, run.completed is not None, not_run, flowed_until, day)


def _waiting_key(job: str, period: int | None) -> str:
    return job if period is None else f"{job}{SEPARATOR}{period}"


async def as_mender(read: Reader, run_id: str, run: RunFact) -> Peer | None:
    if run.completed is not None and (await is_skipped(read, run) or await has_failed_task(read, run_id, run)):
        return None
    if run.completed is not None:
        return await peer_of(read, run_id, run)
    if not mends_unfinished(run, await outcome_of(read, run_id, run)):
        return None
    return (await peer_of(read, run_id, run))._replace(day=None)  # It may yet write other partitions.


async def _mender(read: Reader, failed: Peer, job: str, same_period: bool, task: RunFact | None) -> str | None:
    """Find a run of `job` that mends the failure.

    If `job` is the failed run's parent's job, `task` is the failed run.
    """

    async def menders(page: list[Scored]) -> list[Peer]:
        runs = await load_runs(read, [run_id for _, run_id in page])
        peers = sorted(filter(None, await together(as_mender(read, *run) for run in runs.items())))
        # Among peers that differ only in time, the last mends the most. Keeping only it makes 10,000 siblings one.
        return list({peer[2:]: peer for peer in peers}.values())

    searched = [index + job for index in MENDERS]
    async for peers, oldest in shared_pages(read, ("menders", job), partial(newest_among, read, searched), menders):
        for peer in peers:
            if peer.mends(failed, same_period) and (task is None or peer.mends_task(task)):
                return peer.run_id
        if oldest <= failed.first_seen_at:
            break
    return None


async def _next_run_of_period(read: Reader, job: str, failed: Peer, period: int) -> str | None:
    """Find the job's next run for the same period that succeeded or failed."""
    index, prefix = run_keys.RUNS_BY_PERIOD + job, sortable(period)
    start = prefix + sortable(failed.first_seen_at) + failed.run_id + "\x00"
    while page := await read.members(index, prefix, start, 4):
        for run_id, run in (await load_runs(read, [entry[2 * len(prefix) :] for entry in page])).items():
            if await outcome_of(read, run_id, run) in ("succeeded", "overridden", *FAILURES):
                return run_id
        start = page[-1] + "\x00"
    return None


async def last_failed_at(read: Reader, run: RunFact) -> int:
    """Give the time of a failed run's ending. A run that was killed has none, and failed when its parent next ended."""
    if run.ended_at is not None or (parent := await load_run(read, run.task_of)) is None:
        return run.ended_at or run.updated_at
    endings = (at for kind, span in parent.history.items() if kind >= COMPLETE for at in span)
    return min((at for at in endings if at >= run.updated_at), default=run.updated_at)


async def is_resolved_by_hand(read: Reader, run: RunFact, job: str) -> bool:
    """Tell whether someone resolved this job's failure after the run had failed."""
    resolution = await last_resolution(read, "failed", job)
    return resolution is not None and await last_failed_at(read, run) <= resolution.at


async def _every_run_above(read: Reader, run_id: str, above: dict[str, RunFact]) -> dict[str, RunFact]:
    """Extend a list of ancestors that may have been cut at `DEEPEST`, and watch the further ones for changes."""
    every, further = dict(above), above
    while len(further) == DEEPEST:
        found = await runs_above(read, *next(reversed(further.items())))
        further = {key: one for key, one in found.items() if key != run_id and key not in every}
        every |= further
        PROGRESS.watch_each(read, [*further, *filter(None, [next(reversed(every.values())).task_of])])
    return every


async def how_to_mend(
    read: Reader, policies: Policies, run: RunFact, above: dict[str, RunFact]
) -> tuple[dict[str, RunFact | None], bool]:
    """Find the jobs whose runs may mend a failure, and whether such a run must be for the very same period.

    The parent's job comes with the failed run, since its run must also have done that task.
    """
    chain = [run, *above.values()]
    policy = await job_policy(read, policies, run.job_ref, "every_period")
    # A shared cluster runs whatever it is sent. Its next run need not do this work, and nor need a later query with
    # this one's name, which gives only a command and a table. So such a query is judged by its datasets, in redoing.py.
    is_shared = bool(above) and chain[1].traits.ending == MAY_IDLE
    jobs: dict[str, RunFact | None] = {}
    # A Spark application that crashes still completes, so its success does not show that it ran the failed query again.
    # A query that writes a dated table is the exception: its job name never recurs, so only the application can end it.
    is_named_for_good = run.traits.is_query and any(not _DATE.search(split(name)[1]) for name in run.outputs)
    if above and not (run.traits.selective or is_shared or is_named_for_good):
        jobs[chain[1].job_ref] = run
    if not (is_shared and run.traits.is_query and run.outputs and not run.traits.streaming):
        jobs[run.job_ref] = None
    return jobs, any(one.report.backfill for one in chain) or bool(policy.every_period)


async def is_mended_by_its_job(read: Reader, policies: Policies, run_id: str, run: RunFact) -> bool:
    """Tell whether a later try or run of the same job would end this run's failure, supposing that it failed."""
    if await outcome_of(read, run_id, run) == "retried":
        return True
    _, same_period = await how_to_mend(read, policies, run, await runs_above(read, run_id, run))
    return await _mender(read, await peer_of(read, run_id, run), run.job_ref, same_period, None) is not None


async def _answers_for_a_fellow(read: Reader, policies: Policies, leader: str) -> bool:
    """Tell whether a mended run leads an open failure that no newer failure stands for."""
    for run_id in await read.members(run_keys.UNMENDED_FELLOWS + leader):
        if (run := await load_run(read, run_id)) is not None and not await _has_failed_again(
            read, policies, run_id, run
        ):
            return True
    return False


async def _has_failed_again(read: Reader, policies: Policies, run_id: str, run: RunFact) -> bool:
    """Tell whether a run's job has a later failure that cannot be mended without mending this run too."""
    failed = await peer_of(read, run_id, run)
    _, same_period = await how_to_mend(read, policies, run, {})
    async for later_id, later in later_planned_failures(read, run):
        peer = await peer_of(read, later_id, later)
        if peer.follows(failed, same_period) and (peer.period is not None or failed.period is None):
            return True
    return False


async def judge_failure(
    read: Reader, policies: Policies, run_id: str, run: RunFact, outcome: str, is_redone: bool
) -> Failure:
    """Tell whether a failure is still open, who answers for it, and which later runs could end it.

    `is_redone` says whether the incidents stage has found its work done in some other way; see redoing.py there.
    """
    job, failed, above = run.job_ref, await peer_of(read, run_id, run), await runs_above(read, run_id, run)
    whole = await whole_of(read, run_id, run)
    jobs, same_period = await how_to_mend(read, policies, run, above)
    answering = {job} if whole is None else {job, above[whole].job_ref}
    jobs |= dict.fromkeys(answering - {job})
    leader, leading_job = (None if whole else await leader_of(read, policies, run)) or (None, job)
    menders = await together(_mender(read, failed, other, same_period, task) for other, task in jobs.items())
    mender_of = dict(zip(jobs, menders, strict=True))
    mender, own = next(filter(None, menders), None), await load_run(read, mender_of.get(job))
    PROGRESS.watch_each(read, filter(None, menders))
    # The job's own run shows what work was done, so the success of that run's parent adds nothing.
    is_other_work = own is not None and not repeats(own, run) and not any(map(mender_of.get, answering - {job}))
    if is_other_work and (await blame(read, policies, run_id, run)).by_tasks:
        is_other_work = False
    mender = None if is_other_work and not is_redone else mender
    awaited = jobs.keys() if mender is None else jobs.keys() & {job} if own is None and run.outputs else ()
    waits_for = {_waiting_key(other, failed.period if same_period else None) for other in awaited}
    reach = max(failed.reach or 0, 0) if failed.day is None else -failed.day
    failure = Failure(False, siblings=failed.siblings, reach=reach, since=run.troubled_since, whole=whole)
    failure.same_period, failure.is_being_rerun = same_period, outcome == "retried"
    failure.leader = leader
    failure.is_followed_by_other_work = failure.may_be_redone = is_other_work

    found = Blame()
    if mender is None and not any([await is_resolved_by_hand(read, run, one) for one in {*answering, leading_job}]):
        found = await blame(read, policies, run_id, run)
        failure.may_be_redone = not found.by_tasks
        # The tasks that a workflow never started are still to be run, whatever became of the task that failed.
        failure.is_open = bool(run.report.unstarted_tasks) if found.by_tasks else not is_redone
    is_unmended = failure.is_open
    if not is_unmended and (mender is not None or found.by_tasks):
        failure.is_open = bool(await read.members(run_keys.UNMENDED_TASKS + task_group(run_id, run), limit=1))
    failure.is_incident = failure.is_open and mender is None and whole is None and not found.is_passed_down
    if leader not in (None, run_id):
        failure.is_incident = False
    elif leader and not failure.is_incident and await _answers_for_a_fellow(read, policies, run_id):
        failure.is_open = failure.is_incident = failure.is_only_for_fellows = True

    if outcome != "partly_failed" and not above and (group := await sibling_group(read, run)) is not None:
        failure.groups_above = (group,)  # Its parent was discarded, but its siblings' writes are still partial.
    elif outcome != "partly_failed" and above:
        if not found.by_tasks:
            above = await _every_run_above(read, run_id, above)
        failure.groups_above = tuple(task_group(*ancestor) for ancestor in above.items())
        if is_unmended:
            below_top = [one.job_ref for one in (run, *above.values())][:-1]
            is_retired = await IS_RETIRED.many(read, below_top)
            retired = (height for height, one in enumerate(below_top) if is_retired.get(one))
            failure.keeps_open = next(retired, len(above))

    if run.task_of is None and failed.period is not None:
        if (successor := await _next_run_of_period(read, job, failed, failed.period)) is not None:
            PROGRESS.watch(read, successor)
        else:
            failure.missing_period = failed.period
            waits_for.add(_waiting_key(job, failed.period))
    failure.waits_for = tuple(sorted(waits_for))
    return failure


class Settling(NamedTuple):
    """A run that may settle some failures, with the key of the index where those failures wait."""

    run_id: str
    key: str
    siblings: str
    reach: int | None
    """The run settles no failure whose reach is greater than this. None means that there is no such limit."""
    day: int | None = None

    def may_settle(self, reach: int, siblings: str) -> bool:
        """Tell whether a waiting failure is worth judging again. A run never settles the failure of its own sibling."""
        return (siblings == _NO_SIBLINGS or siblings != self.siblings) and (self.day is None or -reach <= self.day)


async def settled_by(read: Reader, run_id: str, run: RunFact, outcome: str) -> list[Settling]:
    """Find where the failures that this run may settle are waiting."""
    may_mend = (run.completed is not None and outcome != "partly_failed") or mends_unfinished(run, outcome)
    if not may_mend and (outcome not in FAILURES or run.task_of is not None):
        return []
    job, siblings, period = run.job_ref, await _siblings(read, run), await period_of(read, run_id, run)
    reach = None if period is None else max(min(period, run.first_seen_at), 0)
    day = day_written(run) if period is None and run.completed is not None else None
    found = [Settling(run_id, job, siblings, reach, day)] if may_mend else []
    return found if period is None else [*found, Settling(run_id, _waiting_key(job, period), siblings, None)]


async def waiting_failures(read: Reader, settling: Iterable[Settling]) -> set[str]:
    """Find the failed runs that these runs may settle."""
    by_key: dict[str, list[Settling]] = {}
    for one in settling:
        by_key.setdefault(one.key, []).append(one)
    queries = [Newest(run_keys.WAITING_FAILURES + key, -1, _furthest(askers)) for key, askers in by_key.items()]
    size = len(_NO_SIBLINGS)
    return {
        entry[size:]
        for askers, page in zip(by_key.values(), await read.ask(queries), strict=True)
        for reach, entry in page
        if any(one.may_settle(reach, entry[:size]) for one in askers)
    }


def _furthest(settling: list[Settling]) -> int | None:
    reaches = [one.reach for one in settling if one.reach is not None]
    return max(reaches) if len(reaches) == len(settling) else None
