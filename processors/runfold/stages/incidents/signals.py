"""The changes in earlier stages that bear on incidents.

A recorded signal costs a lookup each time that it is sent, so the signals that routine events send are not recorded.
The derivations in derivation.py declare those as inputs.
"""

from collections.abc import Iterable
from typing import Any

from runfold.engine.signals import Signal, Summary, grouped
from runfold.names import split
from runfold.stages.datasets.many_names import SUMMARIES
from runfold.stages.datasets.status import DATASET_STATUS, DatasetStatus, deliveries_among
from runfold.stages.incidents.deadlines import announced_lateness
from runfold.stages.incidents.failed_tests import FAILED_TESTS, PASSED_TESTS, parse_failure_key
from runfold.stages.incidents.status import STOPPED_RUNS, StoppedRun
from runfold.stages.jobs.status import JOB_STATUS, JobStatus
from runfold.stages.journals.facts import JOURNAL_PAGES
from runfold.stages.journals.replay import VERDICTS
from runfold.stages.names.aliases import ALIASES, Alias
from runfold.stages.names.dataset_facts import DATASET_FACTS, DatasetFact
from runfold.stages.runs.facts import FAIL, RunFact, is_only_named_again
from runfold.stages.runs.status import RUN_STATUS, RunStatus
from runfold.stages.runs.table import RUNS

NEVER_WRITTEN = -(2**63)


def _its_key(key: str, old: Any, new: Any) -> tuple[str]:
    return (key,)


# Runs.


RELATIVE = Signal("relative", recorded=True)
"""A parent or a failed run changed. It is sent for the run's id, and for its execution if it has one.

These are the only runs of other jobs that an incident reads: the runs above its own run, and the run that reported a
failing assertion.
"""

JOB_ACTIVITY = Signal("job-activity")
"""A run of this job has a new verdict. That matters only if the job is a suspect or has a schedule."""


def _as_relative(run: RunFact | None) -> tuple[object, ...] | None:
    """Return the parts of a run that another job's incident reads.

    The rest is left out so that a parent's heartbeat does not wake all of its failed tasks.
    """
    if run is None or not (run.named or FAIL in run.history):
        return None
    place = run.job[3], run.job_ref, run.task_of, run.execution, run.discarded
    ending = run.state == "FAILED", run.completed is None, run.report.unstarted_tasks
    return place, run.first_seen_at, ending


def _changed_relatives(run_id: str, old: RunFact | None, new: RunFact | None) -> Iterable[str]:
    """List the subjects of `RELATIVE` for a changed run. This is called for every folded event, so it must be cheap."""
    if (old is not None and new is not None and is_only_named_again(old, new)) or _as_relative(old) == _as_relative(
        new
    ):
        return ()
    return {run_id, *(run.execution for run in (old, new) if run and run.execution)}


RELATIVE.sent_by(RUNS, _changed_relatives)


def _as_unmended_part(status: RunStatus) -> dict[str, object]:
    verdict, failure = status.verdict, status.failure
    if verdict is None or failure is None or not failure.is_open:
        return {}
    return {above: verdict.job} if (above := failure.whole or failure.leader) else {}


FAILED_PARTS = grouped("failed-parts", RUN_STATUS, _as_unmended_part)
"""This run gained or lost a part or a fellow whose failure is open."""

SILENT = Summary("run-silent", RUN_STATUS, lambda status: status.silent and (True, status.stall), absent=False)
"""A run turned silent or stopped being so, or a later run has excused its silence."""


def _as_stalled(status: RunStatus) -> dict[str, object]:
    is_stalled = status.silent or status.slow
    return {status.stall.job: (status.silent, status.slow, status.stall)} if is_stalled and status.stall else {}


STALLS = grouped("job-stalls", RUN_STATUS, _as_stalled, recorded=False)
"""A run of this job turned silent or slow, or stopped being so."""


# Jobs.


def _as_own_failure(status: RunStatus) -> dict[str, object]:
    verdict, failure = status.verdict, status.failure
    return {verdict.job: failure.since} if verdict and failure and failure.is_incident else {}


OWN_FAILURES = grouped("own-failures", RUN_STATUS, _as_own_failure, recorded=False)
"""This job gained or lost a failure that it answers for."""


def _jobs_with_new_verdict(_: str, old: RunStatus | None, new: RunStatus | None) -> Iterable[str]:
    verdicts = old and old.verdict, new and new.verdict
    return () if verdicts[0] == verdicts[1] else {verdict.job for verdict in verdicts if verdict}


JOB_ACTIVITY.sent_by(RUN_STATUS, _jobs_with_new_verdict)

OPEN_FAILURE = Summary(
    "job-failure", JOB_STATUS, lambda job: job.open_failure if job.is_current else None, recorded=False
)
IS_CURRENT = Summary("job-current", JOB_STATUS, lambda job: job.is_current, absent=False, recorded=False)
EDGES = Summary("job-edges", JOB_STATUS, lambda job: (job.inputs, job.outputs), absent=((), ()))
OUTPUTS = Summary("job-outputs", JOB_STATUS, lambda job: job.outputs if job.is_current else (), absent=())


# Assertions and journals.


def _if_results_changed(name: str, old: DatasetFact | None, new: DatasetFact | None) -> Iterable[str]:
    if new is None or not (new.assertions or new.assertions_deleted or new.not_run):
        return ()
    before = old and (old.assertions, old.assertions_deleted, old.not_run)
    return () if before == (new.assertions, new.assertions_deleted, new.not_run) else (name,)


def _datasets_of_name(_: str, old: Alias | None, new: Alias | None) -> Iterable[str]:
    return [alias.canonical for alias in (old, new) if alias]


TEST_RESULTS = (
    Signal("test-results", recorded=True)
    .sent_by(DATASET_FACTS, _if_results_changed)
    .sent_by(
        SUMMARIES,
        lambda name, old, new: _if_results_changed(name, old.fact if old else None, new.fact if new else None),
    )
    .sent_by(FAILED_TESTS, lambda key, old, new: [parse_failure_key(key).dataset])
    .sent_by(PASSED_TESTS, _its_key)
    .sent_by(ALIASES, _datasets_of_name)
)
"""The results that were reported under this dataset name changed. That matters only if the dataset is failing."""

TESTS_OF_RUN = Signal("tests-of-run", recorded=True).sent_by(
    FAILED_TESTS, lambda key, old, new: filter(None, [parse_failure_key(key).run_id])
)
"""This run reported a failing assertion."""


def _failing(status: DatasetStatus) -> tuple[object, ...] | None:
    return (status.failing, status.built_at) if status.failing and not (status.is_gone or status.ignored) else None


FAILING = Summary("dataset-failing", DATASET_STATUS, _failing)
TESTERS = Summary("dataset-testers", DATASET_STATUS, lambda status: status.testers, absent=())
IS_GONE = Summary("dataset-gone", DATASET_STATUS, lambda status: status.is_gone or status.ignored, absent=False)
"""Whether the dataset can have no incident of its own."""

DIVERGED = Summary("journal-diverged", VERDICTS, lambda verdict: verdict == "diverged", absent=False, recorded=False)
JOURNAL_ENTRIES = Signal("journal-entries").sent_by(JOURNAL_PAGES, lambda key, old, new: split(key)[:1])


# The paths from causes to late datasets.


def written_at(status: DatasetStatus | None) -> int:
    """Give the time of the write that stops the walk of any earlier cause. A backfill or a DELETE stops no walk.

    Nor does a view: it has no writes of its own, and one fresh source does not make up for another.
    """
    if status is None or status.is_view or not (standing := status.standing):
        return NEVER_WRITTEN
    if standing[0].use.only_deletes or len(standing) > 1:
        return next((write.at for write in deliveries_among(standing)), NEVER_WRITTEN)
    return standing[0].at


def _edges(job: JobStatus | None) -> tuple[tuple[str, ...], tuple[str, ...], object]:
    return (job.inputs, job.outputs, job.sources) if job and job.is_current else ((), (), None)


def _former_inputs(_: str, old: JobStatus | None, new: JobStatus | None) -> Iterable[str]:
    return () if _edges(old) == _edges(new) else _edges(old)[0]


def _rewired_outputs(_: str, old: JobStatus | None, new: JobStatus | None) -> Iterable[str]:
    return () if _edges(old) == _edges(new) else (*_edges(old)[1], *_edges(new)[1])


def _unstarted_outputs(_: str, old: StoppedRun | None, new: StoppedRun | None) -> Iterable[str]:
    return set(old.outputs if old else ()).symmetric_difference(new.outputs if new else ())


PATH_CUT = (
    Signal("path-cut")
    .sent_by(DATASET_STATUS, lambda name, old, new: (name,) if written_at(new) > written_at(old) else ())
    .sent_by(JOB_STATUS, _former_inputs)
)
"""A walk may no longer pass through this dataset. That matters only if it is marked in `HELD_PATHS`."""

PATH_CHANGED = (
    Signal("path-changed")
    .sent_by(DATASET_STATUS, lambda name, old, new: (name,) if written_at(new) < written_at(old) else ())
    .sent_by(JOB_STATUS, _rewired_outputs)
    .sent_by(STOPPED_RUNS, _unstarted_outputs)
)
"""The set of walks that reach this dataset may have changed."""

LATENESS = Summary("dataset-lateness", DATASET_STATUS, announced_lateness, recorded=False)
