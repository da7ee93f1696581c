"""Decides whether a failed run's work has been done in some other way than by its job's next run.

Say that `churn_v1.score` fails to make `churn` from `customers`. The DAG is renamed, and `churn_v2.score` makes `churn`
from `customers`. The old job will never run again, but its failure is over.

This rule sets `is_redone` in the run's status, and the runs stage takes that up in the next round. Only a failure that
its own job has not mended is looked at, and it waits on signals that a successful run sends anyway.
"""

from collections.abc import Collection, Iterable, Mapping

from msgspec.structs import replace

from runfold.config.policies import Policies
from runfold.engine.merging import value_of
from runfold.engine.reading import Reader, Scored, newest_of
from runfold.engine.rounds import Derivation, Round
from runfold.events.meaning import MAY_IDLE
from runfold.events.statements import WRITES
from runfold.names import short_digest, split
from runfold.stages.datasets.history import History
from runfold.stages.datasets.ledger import TOP
from runfold.stages.datasets.many_names import status_fact
from runfold.stages.datasets.quality import current_results
from runfold.stages.datasets.signals import RETESTED, WRITTEN
from runfold.stages.datasets.status import DATASET_STATUS
from runfold.stages.incidents.failed_tests import datasets_failed_by
from runfold.stages.incidents.other_work import is_left_undone
from runfold.stages.incidents.signals import EDGES, RELATIVE, TESTS_OF_RUN
from runfold.stages.incidents.starts import tables_tested, unstarted_jobs
from runfold.stages.names import keys as name_keys
from runfold.stages.names.aliases import all_names, canonical_names
from runfold.stages.names.dataset_facts import LISTED, Use, is_serious
from runfold.stages.names.signals import RENAMED
from runfold.stages.runs import family
from runfold.stages.runs import keys as run_keys
from runfold.stages.runs.claim_index import DATASET_EVENTS, EARLIER_OUTPUTS
from runfold.stages.runs.claims import WRAPPER, WRITE, Claim
from runfold.stages.runs.facts import RunFact
from runfold.stages.runs.failures import as_mender, how_to_mend, peer_of
from runfold.stages.runs.footprints import Footprint, footprint_of
from runfold.stages.runs.signals import EARLIER_RUNS, NEW_WRITER, PROGRESS, TASKS, UNMENDED
from runfold.stages.runs.stalls import OVERLAP
from runfold.stages.runs.status import RUN_STATUS, RunStatus
from runfold.times import SECOND

_OUTLIVED_AFTER = 10 * 60 * SECOND
"""An application that still runs queries this long after one failed was not stopped by that failure."""
_ANY_USE = Use(0)
_SUCCESSES = run_keys.DEFINING_SUCCESSES, run_keys.OTHER_SUCCESSES


def _includes(done: Use, wanted: Use) -> bool:
    """Tell whether one use of a dataset takes in all the partitions that another does."""
    named, needed = done.named_partitions, wanted.named_partitions
    return not named or bool(needed and set(named).issuperset(needed))


def _reads_the_same(done: Mapping[str, Use], wanted: Mapping[str, Use], output: str) -> bool:
    names = wanted.keys() - {output}
    return names == done.keys() - {output} and all(_includes(done[name], wanted[name]) for name in names)


def _rests_on(read: Reader, runs: Iterable[Scored]) -> bool:
    """Note that the answer rests on these runs, so that retention keeps them. Return whether there are any."""
    PROGRESS.watch_each(read, run_ids := [run_id for _, run_id in runs])
    return bool(run_ids)


async def _has_run_before(read: Reader, job: str, at: int) -> bool:
    EARLIER_RUNS.watch(read, job)
    return _rests_on(read, await read.newest(run_keys.RUNS_OF_JOB + job, 1, at_most=at - 1))


async def _takes_turns(read: Reader, other: str, failed: RunFact) -> bool:
    """Tell whether another job also ran while all was well: between a job's last success and that job's next run."""
    job, next_run_at, next_run = failed.job_ref, failed.first_seen_at, list[Scored]()
    EARLIER_RUNS.watch(read, job)
    last = await read.newest(run_keys.DEFINING_SUCCESSES + job, 1, at_most=next_run_at)
    if not last or (success := await family.load_run(read, last[0][1])) is None:
        return False
    async for at, run_id in read.descending(run_keys.RUNS_OF_JOB + job, (next_run_at, ""), size=4):
        if at <= success.first_seen_at:
            break
        next_run_at, next_run = at, [(at, run_id)]
    _rests_on(read, last + next_run)
    EARLIER_RUNS.watch(read, other)
    others = await read.newest(run_keys.RUNS_OF_JOB + other, 1, at_most=next_run_at)
    return _rests_on(read, (one for one in others if one[0] >= success.first_seen_at))


def _is_named_alike(run: RunFact, failed: RunFact) -> bool:
    """Tell whether two runs are of one task, whatever its workflow. A query's name ends with its command and table."""
    if run.traits.may_be_ad_hoc or failed.traits.may_be_ad_hoc:
        return False  # Such a job is named after its statement, so another name means other work.
    parts = 2 if run.traits.is_query or failed.traits.is_query else 1
    return split(run.job_ref)[1].split(".")[-parts:] == split(failed.job_ref)[1].split(".")[-parts:]


class _Failed:
    """A failed run, with the work that it was meant to do."""

    def __init__(self, read: Reader, policies: Policies, run: RunFact, work: Footprint, same_period: bool) -> None:
        self.read, self.policies, self.run, self.work, self.same_period = read, policies, run, work, same_period
        self.ended_at = run.ended_at or run.updated_at
        self._up_to, self._written_at = TOP[0] - 1, list[int]()

    async def last_rewritten_at(self, up_to: int) -> int | None:
        """Find the last time, up to this one, by which each output had been written again."""
        self._up_to, self._written_at = up_to, []
        if not self.work.outputs:
            is_a_test = await tables_tested(self.read, self.run, self.work.inputs, ())
            return None if is_a_test else await self._stopped_work_done_at()
        is_done = all([await self._is_written_again(output) for output in self.work.outputs])
        return max(self._written_at, default=None) if is_done else None

    async def is_redone(self) -> bool:
        """Tell whether each output has been written again, and each test has passed."""
        work = self.work
        for output in work.outputs:
            if not await self._is_written_again(output):
                return False
        TESTS_OF_RUN.watch(self.read, self.work.run_id)
        failing = await canonical_names(self.read, await datasets_failed_by(self.read, self.work.run_id))
        RENAMED.watch_each(self.read, failing or work.inputs)
        if not (tested := failing or await tables_tested(self.read, self.run, work.inputs, work.outputs)):
            return bool(work.outputs) or await self._was_in_passing() or await self._stopped_work_done_at() is not None
        for table in tested:
            if not await self._is_tested_again(table, needs_every_test=not failing):
                return False
        return True

    async def _is_written_again(self, output: str) -> bool:
        read, run = self.read, self.run
        NEW_WRITER.watch(read, output)
        status = await read.get(DATASET_STATUS, output)
        # The job's own later runs have been looked at, except for its siblings. Only a query may be rerun as one.
        passed_over = {DATASET_EVENTS, EARLIER_OUTPUTS, "" if self._may_have_reruns else short_digest(run.job_ref)}
        if status is None or status.ledger is None or passed_over.issuperset(key[1:] for key in status.ledger.unread):
            return False
        recent, claimants = History(read, self.policies, output, summed_up=True), set()
        for claimant in set(await recent.claimants(run.first_seen_at)) - passed_over:
            if await recent.cursor(claimant).next(run.first_seen_at) is not None:
                claimants.add(claimant)
        if claimants:
            self._watch_names(self.work)
        waits_on = set[str]()
        for claimant in sorted(await self._that_read_the_sources(claimants, output)):
            cursor = recent.cursor(claimant, up_to=self._up_to)
            while (claim := await cursor.next(run.first_seen_at)) is not None and claim.footprint is not None:
                if await self._is_another_loader(claim.footprint, output):
                    break
                reads: set[str] = set()
                if await read.recording(self._is_done_by(claim, claim.footprint, output), reads):
                    read.reads |= reads
                    self._written_at.append(claim.at)
                    return True
                waits_on |= reads
        read.reads |= waits_on
        WRITTEN.watch(read, output)
        return False

    def _watch_names(self, footprint: Footprint) -> None:
        RENAMED.watch_each(self.read, footprint.inputs)
        LISTED.watch_each(self.read, footprint.unlisted)

    @property
    def _may_have_reruns(self) -> bool:
        return self.run.traits.is_query and self.run.task_of is not None

    async def _that_read_the_sources(self, claimants: set[str], output: str) -> Collection[str]:
        """Keep the claimants that have read each source since the failure, so as not to read another loader's runs."""
        for source in self.work.sources(output):
            if not claimants:
                break
            readers = set()
            for name in await all_names(self.read, source):
                async for at, job in self.read.descending(name_keys.EVER_CONSUMERS + name, size=8):
                    if at < self.run.first_seen_at:
                        break
                    readers.add(short_digest(job))
            claimants = claimants & readers
        return claimants

    async def _is_another_loader(self, done: Footprint, output: str) -> bool:
        """Tell whether a job has rows of its own to load, though it reads the same sources as the failed job."""
        read, failed = self.read, self.run
        if done.job == self.work.job:
            return False
        if failed.is_long_lived:
            PROGRESS.watch(read, done.run_id)
            # A batch may catch up once, but only another stream takes a stream's place.
            return not done.is_stream or await _has_run_before(read, done.job, self.ended_at - OVERLAP)
        if not self.work.reads_other_than(output):
            return await _has_run_before(read, done.job, failed.first_seen_at)
        if not await _takes_turns(read, done.job, failed):
            return False
        PROGRESS.watch(read, done.run_id)
        if (run := await family.load_run(read, done.run_id)) is None:
            return False
        # A selective run builds a model, which is the whole of its table. A statement may be the failed task's own.
        is_a_model = run.traits.selective or failed.traits.selective
        return not (is_a_model or (run.traits.is_statement and not failed.traits.is_statement))

    async def _is_done_by(self, claim: Claim, done: Footprint, output: str) -> bool:
        read, failed, work = self.read, self.run, self.work
        was_upkeep = failed.traits.upkeep or value_of(failed.sql) not in (None, WRITES)
        if not (was_upkeep or claim.kind == WRITE or (claim.kind == WRAPPER and done.has_tasks)):
            return False
        if not _includes(claim.use, work.outputs[output]) or not (
            _reads_the_same(done.inputs, work.inputs, output)
            or _reads_the_same(done.sources(output), work.sources(output), output)
        ):
            return False
        PROGRESS.watch(read, done.run_id)
        self._watch_names(done)
        if (run := await family.load_run(read, done.run_id)) is None or run.rolling_outputs:
            return False
        if not was_upkeep and value_of(run.sql) not in (None, WRITES):
            return False  # Creating a table like its source lists both, and loads nothing.
        has_same_sql = (sql := value_of(run.sql_text)) is not None and sql == value_of(failed.sql_text)
        if not (work.reads_other_than(output) or has_same_sql or _is_named_alike(run, failed)):
            return False
        peer, failed_peer = await as_mender(read, done.run_id, run), await peer_of(read, work.run_id, failed)
        if peer is None or not peer.follows(failed_peer, self.same_period):
            return False
        if await family.top_group(read, done.run_id) != await family.top_group(read, work.run_id):
            return True
        # Within one run of a workflow, each task has work of its own, whatever datasets it names.
        is_sibling = await family.sibling_group(read, run) == await family.sibling_group(read, failed)
        return self._may_have_reruns and is_sibling and run.first_seen_at >= self.ended_at

    async def _is_tested_again(self, table: str, needs_every_test: bool) -> bool:
        """Tell whether other jobs have since run the job's tests of a table: those that failed, or else all."""
        RETESTED.watch(self.read, table)
        status = await self.read.get(DATASET_STATUS, table)
        if status is None or len(status.testers) < 2:
            return False
        results = current_results(await status_fact(self.read, table), status, self.policies)
        own = [(at, result) for at, result in results if result.job == self.run.job_ref]
        if own and self.run.map_index >= 0:
            return False  # The job's result may be a sibling's, which ran another test under the same name.
        if any(is_serious(result) or (needs_every_test and at <= self.ended_at) for at, result in own):
            return False
        return any(at > self.ended_at and result.failed is False for at, result in results)

    async def _was_in_passing(self) -> bool:
        """Tell whether a failed run that writes and tests nothing needs no rerun, as a one-off query needs none."""
        read, run = self.read, self.run
        if run.traits.follows_a_failure:
            return True  # The task that set it off has the incident.
        if run.task_of is None:
            if run.traits.may_be_ad_hoc:
                return True
            return run.traits.is_statement and not await _has_run_before(read, run.job_ref, run.first_seen_at)
        if not run.traits.is_query or run.ended_at is None:
            return False
        application = await family.load_run(read, run.task_of)
        PROGRESS.watch(read, run.task_of)
        if application is not None and application.traits.ending == MAY_IDLE and not run.traits.changes_rows:
            return True  # No failed query stops a shared cluster.
        if application is not None and (application.child_at or 0) > self.ended_at + _OUTLIVED_AFTER:
            return True
        last = newest_of(*await read.tops(index + run.job_ref for index in _SUCCESSES))
        rerun = await family.load_run(read, last[1] if last else None)
        if last is not None and rerun is not None and rerun.first_seen_at >= self.ended_at:
            PROGRESS.watch(read, last[1])
            return True
        TASKS.watch(read, run.task_of)
        return False

    async def _stopped_work_done_at(self) -> int | None:
        """Find when the work that this failure blocked was done, or return None if some of it is still undone.

        Say that a sensor fails, so the `load` task after it never starts. The sensor writes nothing itself, so its
        failure is over once `load`'s tables have been written again from the same sources.
        """
        read, run = self.read, self.run
        if run.task_of is None or run.report.task_id is None:
            return None
        RELATIVE.watch(read, run.task_of)
        workflow = await family.load_run(read, run.task_of)
        edges = await EDGES.many(read, sorted(unstarted_jobs(self.policies, workflow)) if workflow else ())
        stopped = [
            replace(self.work, job=job, inputs=_wholly(inputs), outputs=_wholly(outputs), given_sources=None)
            for job, (inputs, outputs) in edges.items()
            if outputs
        ]
        times = []
        for work in stopped:
            again = _Failed(read, self.policies, run, work, self.same_period)
            if (at := await again.last_rewritten_at(self._up_to)) is None:
                return None
            times.append(at)
        return max(times, default=None)


def _wholly(datasets: Iterable[str]) -> dict[str, Use]:
    return dict.fromkeys(datasets, _ANY_USE)


async def _work_of(read: Reader, run_id: str) -> Footprint | None:
    """Give a failed run's footprint. If its events name no inputs or no outputs, its job's stand in."""
    if (work := await footprint_of(read, run_id)) is None:
        return None
    read.want(DATASET_STATUS, work.outputs or work.inputs)
    if not (work.inputs and work.outputs):
        inputs, outputs = map(_wholly, await EDGES.get(read, work.job) or ((), ()))
        work = replace(work, inputs=work.inputs or inputs, outputs=work.outputs or outputs)
    return work


async def redone_at(
    read: Reader, policies: Policies, run_id: str, run: RunFact, same_period: bool, up_to: int
) -> int | None:
    """Find when other work first wrote all of a failed run's outputs again, if it did by `up_to`."""
    if (work := await _work_of(read, run_id)) is None:
        return None
    failed, first = _Failed(read, policies, run, work, same_period), None
    while (at := await failed.last_rewritten_at(up_to)) is not None:
        first, up_to = at, at - 1
    return first


async def is_superseded(read: Reader, policies: Policies, run_id: str, run: RunFact) -> bool:
    """Tell whether a silent run has outputs, and later work has written them all, as it would for a failure."""
    if (work := await _work_of(read, run_id)) is None or not work.outputs:
        return False
    PROGRESS.watch(read, run_id)
    _, same_period = await how_to_mend(read, policies, run, await family.runs_above(read, run_id, run))
    return await _Failed(read, policies, run, work, same_period).is_redone()


async def is_stopped_work_redone(read: Reader, policies: Policies, workflow_run_id: str, job: str) -> bool:
    """Tell whether other jobs have since done the work of a task that a failed workflow run never finished."""
    run, work = await family.load_run(read, workflow_run_id), await footprint_of(read, workflow_run_id)
    inputs, outputs = await EDGES.get(read, job) or ((), ())
    if run is None or work is None or not outputs:
        return False
    work = replace(work, job=job, inputs=_wholly(inputs), outputs=_wholly(outputs), given_sources=None)
    _, same_period = await how_to_mend(read, policies, run, {})
    return await _Failed(read, policies, run, work, same_period).last_rewritten_at(TOP[0] - 1) is not None


async def _derive(round_: Round, run_id: str, old: RunStatus | None) -> RunStatus | None:
    if old is None or (failure := old.failure) is None or not failure.may_be_redone:
        return old
    read = round_.read
    if (run := await family.load_run(read, run_id)) is None or (work := await _work_of(read, run_id)) is None:
        return old
    if failure.is_followed_by_other_work and not await is_left_undone(read, run_id, run, failure.same_period):
        return replace(old, is_redone=True)
    return replace(old, is_redone=await _Failed(read, round_.policies, run, work, failure.same_period).is_redone())


REDOING = Derivation(run_keys.REDOING, RUN_STATUS, _derive, {UNMENDED: None})


async def derive_redone(round_: Round, run_ids: set[str]) -> set[str]:
    """Derive `is_redone` for these runs. Return the jobs with a failure that the next round will find is over."""
    read, jobs = round_.read, set[str]()
    for run_id, status in (await read.many(RUN_STATUS, await round_.derive(REDOING, run_ids))).items():
        if status.is_redone and status.failure is not None and status.failure.is_open:
            runs = await read.many(RUN_STATUS, [run_id, *filter(None, [status.failure.whole, status.failure.leader])])
            jobs.update(one.verdict.job for one in runs.values() if one.verdict)
    return jobs
