"""What is derived for a job: its current edges, its version, its open failure and the run that its snapshot shows."""

from collections.abc import Sequence, Set

from runfold.engine.dependencies import Reads, dependency_entries
from runfold.engine.merging import Stored
from runfold.engine.paging import pages_newest_first
from runfold.engine.reading import Reader, Scored, newest_of, together
from runfold.engine.tables import Entries, Table
from runfold.stages.actions.facts import WRITTEN_BY_HAND
from runfold.stages.jobs import keys as job_keys
from runfold.stages.jobs.evidence import Evidence
from runfold.stages.names.code import code_version, dated_code_version, without_withdrawn
from runfold.stages.names.job_facts import ColumnMaps, JobFact
from runfold.stages.names.pairings import Pairings
from runfold.stages.runs import keys as run_keys
from runfold.stages.runs.family import load_run, load_runs
from runfold.stages.runs.outcomes import is_skipped, outcome_of
from runfold.stages.runs.recent import RecentRun


class Snapshot(Stored):
    run_id: str
    state: str
    outcome: str
    ended_at: int


class OpenFailure(Stored):
    run_id: str
    first_seen_at: int
    since: int
    has_others: bool = False


class JobStatus(Stored):
    """The status of a job, which exists as long as the job does. Datasets are under their canonical names."""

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
    column_maps: ColumnMaps = ()
    sql: tuple[int, ...] = ()
    tops: tuple[Scored | None, ...] = ()
    """The greatest entry of each of the job's `JOB_INDEXES`."""
    proven: Evidence | None = None
    """The job's edges without those that an unfinished run adds. None if they are the same and none is unlisted."""
    recent_runs: tuple[RecentRun, ...] | None = None
    """Kept only while a forecast reads them; see stages/forecasts/outlooks.py."""
    reads: Reads = None
    sources: Pairings | None = None
    inferred: tuple[str, ...] = ()
    """The inputs and outputs that no event lists for the job, but that its SQL names."""

    def inputs_of(self, output: str) -> tuple[str, ...]:
        return self.sources.get(output, self.inputs) if self.sources else self.inputs

    def outputs_of(self, inputs: Set[str]) -> Sequence[str]:
        """List the outputs that any of these inputs of the job feeds."""
        if (sources := self.sources) is None:
            return self.outputs
        return [name for name in self.outputs if name not in sources or not inputs.isdisjoint(sources[name])]

    @property
    def is_current(self) -> bool:
        return self.renamed_to is None and not self.retired


def _entries(job: str, status: JobStatus) -> Entries:
    # A job that is not current keeps its edges here, so that a new alias still finds it; walks leave it out.
    entries = {(job_keys.CONSUMERS + name, job): 0 for name in status.inputs}
    entries |= {(job_keys.PRODUCERS + name, job): 0 for name in status.outputs}
    entries |= dependency_entries(job, status.reads)
    listed = job_keys.HIDDEN_JOBS if status.hidden else job_keys.RETIRED_JOBS if status.retired else job_keys.JOBS
    entries[listed, job] = 0
    if status.is_workflow:
        entries[job_keys.RETIRED_WORKFLOWS if status.retired else job_keys.WORKFLOWS, job] = 0
    if status.open_failure is not None and status.is_current:
        failed = job_keys.FAILED_WORKFLOWS if status.is_workflow else job_keys.FAILED_JOBS
        entries[failed, job] = status.open_failure.first_seen_at
    return entries


def _indexed(status: JobStatus) -> tuple[object, ...]:
    listed_as = status.hidden, status.retired, status.is_workflow, status.renamed_to
    return status.inputs, status.outputs, listed_as, status.open_failure, status.reads


JOB_STATUS = Table("job-status", JobStatus, _entries, indexed_alike=lambda old, new: _indexed(old) == _indexed(new))


async def dated_code(read: Reader, fact: JobFact, coded: Scored | None) -> Scored | None:
    """Return when a job's code version was last reported, and the version. `coded` is its newest run that has one."""
    codes = [dated_code_version(fact.code)]
    if coded and (run := await load_run(read, coded[1])) is not None:
        of_run = code_version(without_withdrawn(run.code, coded[0], fact.code))
        codes.append(None if of_run is None else (coded[0], of_run))
    return newest_of(*codes)


async def present_name(read: Reader, job: str) -> str:
    """Follow a job's renames to its present name.

    Renames at one instant may form a cycle, so a repeat ends the walk.
    """
    seen = set()
    while job not in seen and (status := await read.get(JOB_STATUS, job)) and status.renamed_to:
        seen.add(job)
        job = status.renamed_to
    return job


async def job_to_rerun(read: Reader, job: str | None, dataset: str) -> str | None:
    """Name the job that would make a write again. For a write by hand, that is a job that writes the dataset."""
    if job == WRITTEN_BY_HAND:
        return min(await current_producers(read, dataset), default=None)
    return job and await present_name(read, job)


async def last_success(read: Reader, job: str) -> str | None:
    successes = [run_keys.DEFINING_SUCCESSES + job, run_keys.OTHER_SUCCESSES + job]
    async for page in pages_newest_first(read, successes, None, 1):
        for run_id, run in (await load_runs(read, [run_id for _, run_id in page])).items():
            if not await is_skipped(read, run):
                return run_id
    return None


async def last_full_success(read: Reader, job: str, below: Scored | None = None) -> str | None:
    """Find the run that ended last, before `below`, among those whose outcome is `succeeded`.

    `last_success` also accepts a run that completed although one of its tasks failed.
    """
    successes = [run_keys.DEFINING_SUCCESSES + job, run_keys.OTHER_SUCCESSES + job]
    async for page in pages_newest_first(read, successes, below, 1):
        runs = await load_runs(read, [run_id for _, run_id in page])
        for run_id, outcome in zip(runs, await together(outcome_of(read, *run) for run in runs.items()), strict=True):
            if outcome == "succeeded":
                return run_id
    return None


async def left_undone_by(read: Reader, job: str) -> str | None:
    """Find the workflow's run whose open failure left a task's job undone, unless that job has completed since.

    The failed workflow run either never started the task, or timed out while the task was running.
    """
    [newest] = await read.tops([run_keys.RUNS_OF_JOB + job])
    if (run := await load_run(read, newest[1] if newest else None)) is None or not (task_id := run.report.task_id):
        return None
    parent = await load_run(read, run.task_of)
    workflow = await read.get(JOB_STATUS, parent.job_ref) if parent else None
    failed_id = workflow.open_failure.run_id if workflow and workflow.open_failure else None
    failed = await load_run(read, failed_id)
    if failed is None or (run.completed is not None and run.first_seen_at > failed.first_seen_at):
        return None
    timed_out = run.ended_at is None and failed.lists("skipped_tasks", task_id)
    return failed_id if timed_out or failed.lists("unstarted_tasks", task_id) else None


async def current_producers(read: Reader, dataset: str) -> dict[str, JobStatus]:
    jobs = await read.many(JOB_STATUS, await read.members(job_keys.PRODUCERS + dataset))
    return {job: status for job, status in jobs.items() if status.is_current}
