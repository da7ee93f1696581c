"""What is derived for a job: its current edges, its version, its open failure and the run that its snapshot shows."""

from runfold.engine.changes import Change, named_change
from runfold.engine.derivations import DEPENDENTS
from runfold.engine.merging import Stored, holds, holds_since
from runfold.engine.reading import Reader, Scored, pages_newest_first
from runfold.engine.rounds import Round
from runfold.engine.tables import Entries, Table
from runfold.names import split
from runfold.stages.jobs import keys as job_keys
from runfold.stages.jobs.evidence import evidence_of, last_declared, newest_of
from runfold.stages.names import keys as dataset_keys
from runfold.stages.names.code import code_version, dated_code_version, without_withdrawn
from runfold.stages.names.job_facts import ColumnMaps, JobFact, version_of
from runfold.stages.names.joins import job_fact, joined_job
from runfold.stages.runs import keys as run_keys
from runfold.stages.runs.facts import RunFact
from runfold.stages.runs.family import load_run, load_runs, readable_run
from runfold.stages.runs.outcomes import is_skipped, outcome_of


class Snapshot(Stored):
    run_id: str
    state: str
    outcome: str
    ended_at: int


class OpenFailure(Stored):
    run_id: str
    first_seen_at: int
    since: int


class JobStatus(Stored):
    """Exists while the job does. Its datasets go by their canonical names."""

    version: str
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    made_current_at: int | None = None
    code_version: str | None = None
    snapshot: Snapshot | None = None
    is_workflow: bool = False
    hidden: bool = False
    renamed_to: str | None = None
    retired: bool = False
    open_failure: OpenFailure | None = None
    depends: tuple[str, ...] = ()
    column_maps: ColumnMaps = ()
    sql: tuple[int, ...] = ()

    @property
    def is_current(self) -> bool:
        return self.renamed_to is None and not self.retired


def _entries(job: str, status: JobStatus) -> Entries:
    # A job that is not current keeps its edges here, so that a new alias still finds it; walks leave it out.
    entries = {(job_keys.CONSUMERS + name, job): 0 for name in status.inputs}
    entries |= {(job_keys.PRODUCERS + name, job): 0 for name in status.outputs}
    entries |= {(DEPENDENTS + dependency, job_keys.DIRTY_JOB + job): 0 for dependency in status.depends}
    listed = job_keys.HIDDEN_JOBS if status.hidden else job_keys.RETIRED_JOBS if status.retired else job_keys.JOBS
    entries[listed, job] = 0
    if status.is_workflow:
        entries[job_keys.RETIRED_WORKFLOWS if status.retired else job_keys.WORKFLOWS, job] = 0
    if status.open_failure is not None and status.is_current:
        failed = job_keys.FAILED_WORKFLOWS if status.is_workflow else job_keys.FAILED_JOBS
        entries[failed, job] = status.open_failure.first_seen_at
    return entries


JOB_STATUS = Table("job-status", JobStatus, _entries)
_NO_JOB = JobStatus("")
INDEXES_READ = (
    run_keys.RUNS_OF_JOB,
    run_keys.WORKFLOW_RUNS,
    run_keys.RUNS_WITH_CODE,
    run_keys.STREAMS,
    run_keys.ATTEMPTS,
    run_keys.DEFINING_SUCCESSES,
    run_keys.OTHER_SUCCESSES,
    run_keys.FAILURES,
)


async def current_status(read: Reader, job: str) -> JobStatus | None:
    fact = await job_fact(read, job)
    tops = await read.tops([index + job for index in INDEXES_READ])
    newest, workflow_run, coded, stream, attempt, success, other_success, failure = tops
    if newest is None and not fact.declared:
        return None
    ended = newest_of(success, other_success, failure)
    runs = await load_runs(read, {top[1] for top in (newest, coded, stream, attempt, success, ended) if top})
    newest_run = runs.get(newest[1]) if newest else None

    at, inputs, outputs, column_maps, sql, depends = await evidence_of(
        read, last_declared(fact), success, stream, attempt
    )
    code = (await dated_code(read, fact, coded) or (0, None))[1]
    status = JobStatus(version_of(inputs, outputs, code), inputs, outputs, at, code, column_maps=column_maps, sql=sql)
    if ended and (shown := runs.get(ended[1])) is not None:
        status.snapshot = Snapshot(ended[1], shown.state, await outcome_of(read, ended[1], shown), ended[0])
    if (failures := await read.ends(run_keys.OPEN_FAILURES + job)) is not None:
        (since, _), (first_seen_at, run_id) = failures
        status.open_failure = OpenFailure(run_id, first_seen_at, since)
    status.is_workflow = workflow_run is not None
    status.hidden = not (fact.declared or workflow_run or failures) and newest_run is not None and newest_run.hidden
    status.renamed_to = await _renamed_to(read, job, fact)
    status.retired = holds_since(fact.retirement, max(fact.last_event_at or 0, newest[0] if newest else 0)) or (
        newest_run is not None and await _has_left_its_workflow(read, fact, newest_run, depends)
    )
    status.depends = tuple(sorted(depends))
    return status


async def dated_code(read: Reader, fact: JobFact, coded: Scored | None) -> Scored | None:
    """A job's code version and when it was last reported, given its newest run that has one."""
    codes = [dated_code_version(fact.code)]
    if coded and (run := await load_run(read, coded[1])) is not None:
        of_run = code_version(without_withdrawn(run.code, coded[0], fact.code))
        codes.append(None if of_run is None else (coded[0], of_run))
    return newest_of(*codes)


async def _has_left_its_workflow(read: Reader, fact: JobFact, newest: RunFact, depends: set[str]) -> bool:
    """Whether its workflow has run since its last event, without it among the tasks."""
    if (task_id := newest.reported("task_id")) is None or (parent := await load_run(read, newest.task_of)) is None:
        return False
    depends.add(job_keys.DIRTY_TASKS + parent.job_ref)
    listing = (await job_fact(read, parent.job_ref)).tasks
    if listing is None or holds(listing[1][1], task_id) or holds(listing[1][1], split(newest.job_ref)[1]):
        return False
    depends.add(run_keys.DIRTY_STANDING + listing[1][0])
    if (run := await readable_run(read, listing[1][0])) is not None and run.discarded:
        return False
    return (listing[0] if run is None else run.first_seen_at) > (fact.last_event_at or newest.updated_at)


async def _renamed_to(read: Reader, job: str, fact: JobFact) -> str | None:
    if fact.rename is None or fact.renamed_to is None or (new := await joined_job(read, fact.renamed_to)) == job:
        return None
    deleted = (await job_fact(read, new)).rename_deleted
    return None if deleted and deleted[0] > fact.rename[0] else new


async def present_name(read: Reader, job: str) -> str:
    """What a job is called after all its renames. Renames at one instant may form a cycle."""
    seen = set()
    while job not in seen and (status := await read.get(JOB_STATUS, job)) and status.renamed_to:
        seen.add(job)
        job = status.renamed_to
    return job


async def last_success(read: Reader, job: str) -> str | None:
    successes = [run_keys.DEFINING_SUCCESSES + job, run_keys.OTHER_SUCCESSES + job]
    async for page in pages_newest_first(read, successes, None, 1):
        for run_id, run in (await load_runs(read, [run_id for _, run_id in page])).items():
            if not await is_skipped(read, run):
                return run_id
    return None


async def was_not_run(read: Reader, job: str) -> bool:
    """Whether its workflow's open failure never started it, or timed out under it, and it has not completed since."""
    [newest] = await read.tops([run_keys.RUNS_OF_JOB + job])
    if (run := await load_run(read, newest[1] if newest else None)) is None or not (task_id := run.reported("task_id")):
        return False
    parent = await load_run(read, run.task_of)
    workflow = await read.get(JOB_STATUS, parent.job_ref) if parent else None
    failed = await load_run(read, workflow.open_failure.run_id if workflow and workflow.open_failure else None)
    if failed is None or (run.completed is not None and run.first_seen_at > failed.first_seen_at):
        return False
    timed_out = run.ended_at is None and failed.lists("skipped_tasks", task_id)
    return timed_out or failed.lists("unstarted_tasks", task_id)


async def current_producers(read: Reader, dataset: str) -> dict[str, JobStatus]:
    jobs = await read.many(JOB_STATUS, await read.members(job_keys.PRODUCERS + dataset))
    return {job: status for job, status in jobs.items() if status.is_current}


def _announced_snapshot(status: JobStatus | None) -> dict[str, str] | None:
    if status is None or not status.is_workflow or (snapshot := status.snapshot) is None:
        return None
    return {"run_id": snapshot.run_id, "state": snapshot.state, "outcome": snapshot.outcome}


def _failed_run(status: JobStatus | None) -> str | None:
    return None if status is None or status.open_failure is None else status.open_failure.run_id


def _changes(job: str, old: JobStatus | None, new: JobStatus | None, now: int) -> list[Change]:
    changes = []
    was, version = old and old.version, new and new.version
    if was != version:
        changes.append(named_change("job.version", job, was, version, now))
    before, after = _announced_snapshot(old), _announced_snapshot(new)
    if before != after:
        at = new.snapshot.ended_at if new and new.snapshot and after else now
        changes.append(named_change("workflow.snapshot", job, before, after, at))
    if _failed_run(old) != _failed_run(new):
        changes.append(named_change("job.failure", job, _failed_run(old), _failed_run(new), now))
    return changes


async def derive_jobs(round_: Round) -> None:
    await round_.mark_dependents(job_keys.DIRTY_TASKS, round_.take(job_keys.DIRTY_TASKS))
    round_.defer([job_keys.DIRTY_JOB])
    regrouped = round_.dirty[dataset_keys.DIRTY_GROUP]
    edges = (index + name for index in (job_keys.CONSUMERS, job_keys.PRODUCERS) for name in regrouped)
    round_.dirty[job_keys.DIRTY_JOB].update(*await round_.read.members_of_each(edges))
    read, jobs = round_.read, list(round_.take(job_keys.DIRTY_JOB))
    stored, restated = await read.many(JOB_STATUS, jobs), []
    for job, new in zip(jobs, await round_.in_groups(current_status(read, job) for job in jobs), strict=True):
        old = stored.get(job)
        read.put(JOB_STATUS, job, new)
        round_.changes += _changes(job, old, new, round_.clock.now)
        before, after = old or _NO_JOB, new or _NO_JOB
        if (before.code_version, before.is_current) != (after.code_version, after.is_current):
            restated.append(job)
        if before.retired != after.retired:
            round_.follow_ups.append(job_keys.DIRTY_RETIREMENT + job)
    await round_.mark_dependents(job_keys.DIRTY_JOB, restated)
