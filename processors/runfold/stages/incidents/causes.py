"""What is wrong with a job, a dataset's assertions or a journal, and where what it holds up begins."""

from dataclasses import dataclass, field

from runfold.engine.reading import Reader, together
from runfold.names import escape
from runfold.queries.feed.models import IncidentKind
from runfold.stages.datasets.status import DATASET_STATUS
from runfold.stages.incidents import keys
from runfold.stages.incidents.deadlines import Deadlines
from runfold.stages.incidents.failed_tests import datasets_failed_by, failing_since
from runfold.stages.jobs.status import JOB_STATUS, JobStatus, last_success
from runfold.stages.journals.replay import replay
from runfold.stages.names.aliases import canonical_names
from runfold.stages.names.joins import job_fact
from runfold.stages.runs import family
from runfold.stages.runs import keys as run_keys
from runfold.stages.runs.facts import RunFact
from runfold.stages.runs.failures import failed_task_ids
from runfold.stages.runs.labels import job_policy
from runfold.stages.runs.outcomes import outcome_of
from runfold.stages.runs.stalls import slow_from

_STALLED_RUNS_READ, _FAILED_TASKS_READ = 100, 100


@dataclass
class Cause:
    kind: IncidentKind
    subject: str
    since: int
    run_id: str | None = None
    outputs: set[str] = field(default_factory=set)
    """Held up whenever they were written."""
    expected: set[str] = field(default_factory=set)
    """Held up unless they were written after `expected_from`."""
    expected_from: int = 0


class Causes:
    """For one subject."""

    def __init__(self, deadlines: Deadlines) -> None:
        self._deadlines, self._read, self._policies = deadlines, deadlines.read, deadlines.policies
        self.depends: set[str] = set()
        self.is_suspect = False

    async def of(self, key: str, missed_at: int | None = None) -> list[Cause]:
        """`missed_at` is a job's deadline to start, if that has passed."""
        kind, subject = key[0], key[1:]
        if kind == keys.DIRTY_JOB_CAUSES:
            return await self._of_job(subject, missed_at)
        cause = await (self._quality(subject) if kind == keys.DIRTY_QUALITY else _divergence(self._read, subject))
        self.is_suspect = cause is not None
        return [cause] if cause else []

    async def _of_job(self, job: str, missed_at: int | None) -> list[Cause]:
        status = await self._read.get(JOB_STATUS, job)
        if status is None or not status.is_current:
            return []
        causes = [*await self._failure(job, status), *await self._stalls(job)]
        if missed_at is not None:
            causes.append(Cause("missed", job, missed_at, expected_from=missed_at))
        if causes:
            of_its_tasks = await self._outputs(await self._task_jobs(job, status))
            for cause in causes:
                cause.outputs.update(status.outputs)
                cause.expected |= of_its_tasks
                await self._add_its_workflow(cause)
        return causes

    async def _failure(self, job: str, status: JobStatus) -> list[Cause]:
        read, failure = self._read, status.open_failure
        if failure is None or (run := await family.load_run(read, failure.run_id)) is None:
            return []
        self.is_suspect = True
        if await self._is_left_to_a_task(job, failure.run_id, run) or await self._is_left_to_a_dataset(failure.run_id):
            return []
        return [Cause("failed", job, failure.since, failure.run_id)]

    async def _is_left_to_a_task(self, job: str, run_id: str, run: RunFact) -> bool:
        """A task that is mended outside its workflow leaves the later tasks unrun, unless a new run is under way."""
        read = self._read
        failed = (await failed_task_ids(read, family.task_group(run_id, run)))[:_FAILED_TASKS_READ]
        if not (others := {task.job_ref for task in (await family.load_runs(read, failed)).values()} - {job}):
            return False
        self.depends.update(keys.DIRTY_OUTPUTS + other for other in others)
        if any(one.open_failure and one.is_current for one in (await read.many(JOB_STATUS, others)).values()):
            return True
        [newest] = await read.tops([run_keys.RUNS_OF_JOB + job])
        if newest is None or (latest := await family.load_run(read, newest[1])) is None:
            return False
        return await outcome_of(read, newest[1], latest) == "running"

    async def _is_left_to_a_dataset(self, run_id: str) -> bool:
        """One that is gone has no incident, so clearing away a table that failed its audit would hide the run."""
        sent = await datasets_failed_by(self._read, run_id)
        tested = await canonical_names(self._read, sent)
        self.depends.update(keys.DIRTY_DROPPED + name for name in sent.union(tested))
        statuses = await self._read.many(DATASET_STATUS, tested)
        return any(name not in statuses or not statuses[name].is_gone for name in tested)

    async def _stalls(self, job: str) -> list[Cause]:
        read, deadlines = self._read, self._deadlines
        stalled = [run_id for _, run_id in await read.oldest(run_keys.STALLED_RUNS + job, _STALLED_RUNS_READ)]
        self.is_suspect |= bool(stalled)
        runs = await family.load_runs(read, [*stalled, *deadlines.runs_due.get(job, ())])
        stalls = await together(deadlines.stalls(run_id, run) for run_id, run in runs.items())
        silent = sorted((runs[one].first_seen_at, one) for one, found in zip(runs, stalls, strict=True) if found.silent)
        slow = [one for one, found in zip(runs, stalls, strict=True) if found.slow]
        causes = []
        for first_seen_at, run_id in silent:
            if not await self._has_silent_task(run_id, runs[run_id]):
                causes.append(Cause("silent", job, first_seen_at, run_id))
                break
        policy = await job_policy(read, self._policies, job) if slow else None
        if overdue := [(at, one) for one in slow if policy and (at := slow_from(runs[one], policy)) is not None]:
            causes.append(Cause("slow", job, *min(overdue)))
        return causes

    async def _has_silent_task(self, run_id: str, run: RunFact) -> bool:
        tasks = await family.tasks(self._read, run_id) if run.named or run.reported("execution") else {}
        live = [(key, task) for key, task in tasks.items() if task.is_live and task.job_ref != run.job_ref]
        self.depends.update(keys.DIRTY_OUTPUTS + task.job_ref for _, task in live)
        return any(await together(self._deadlines.is_silent(*task) for task in live))

    async def _task_jobs(self, job: str, status: JobStatus) -> set[str]:
        """Of the run that best shows what it usually does."""
        usual = await last_success(self._read, job) or (status.snapshot.run_id if status.snapshot else None)
        if usual is None:
            return set()
        self.depends.update(keys.DIRTY_TASK_RUNS + run_id for run_id in await family.sharing_tasks(self._read, usual))
        if (run := await family.load_run(self._read, usual)) is None or not run.named:
            return set()
        return {task.job_ref for task in (await family.tasks(self._read, usual)).values()}

    async def _add_its_workflow(self, cause: Cause) -> None:
        """The runs above have no incident for this, so what they did not write belongs here."""
        read = self._read
        if cause.run_id is None or (run := await family.load_run(read, cause.run_id)) is None:
            return
        if cause.kind == "quality" and run.state == "FAILED":
            cause.outputs |= await self._outputs({run.job_ref})
        above = list((await family.runs_above(read, cause.run_id, run)).values())
        if cause.kind == "quality" and run.state != "FAILED":
            return
        cause.expected_from = min(one.first_seen_at for one in (run, *above))
        self.depends.update(keys.DIRTY_OUTPUTS + one.job_ref for one in above)
        cause.expected |= await self._outputs({one.job_ref for one in above if one.completed is None})
        name_for = self._policies.job_joins.name_for
        cause.outputs |= await self._outputs(
            {
                name_for(f"{workflow}.{escape(task_id)}")
                for one in (run, *above)
                for workflow in {one.job[3], one.job_ref}
                for task_id in one.reported("unstarted_tasks") or ()
            }
        )

    async def _outputs(self, jobs: set[str]) -> set[str]:
        self.depends.update(keys.DIRTY_OUTPUTS + job for job in jobs)
        statuses = (await self._read.many(JOB_STATUS, jobs)).values()
        return {name for status in statuses if status.is_current for name in status.outputs}

    async def _quality(self, dataset: str) -> Cause | None:
        status = await self._read.get(DATASET_STATUS, dataset)
        if status is None or status.is_gone or not status.failing:
            return None
        if (failing := await failing_since(self._read, self._policies, dataset, status.built_at)) is None:
            return None
        cause = Cause("quality", dataset, *failing)
        if (run := await family.readable_run(self._read, cause.run_id)) is not None:
            self.depends.add(keys.DIRTY_OUTPUTS + run.job_ref)
        await self._add_its_workflow(cause)
        return cause


async def _divergence(read: Reader, execution: str) -> Cause | None:
    journal = await replay(read, execution)
    return Cause("diverged", execution, journal.mismatch.at) if journal and journal.mismatch else None


async def must_start_by(deadlines: Deadlines, job: str) -> int | None:
    """Counted from its newest run, or from its latest job event if it has never run."""
    read, status = deadlines.read, await deadlines.read.get(JOB_STATUS, job)
    if status is None or not status.is_current:
        return None
    if (policy := await job_policy(read, deadlines.policies, job)).cron is None:
        return None
    [newest] = await read.tops([run_keys.RUNS_OF_JOB + job])
    started_at = newest[0] if newest else (await job_fact(read, job)).last_event_at
    return None if started_at is None else policy.start_deadline(started_at)
