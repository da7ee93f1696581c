"""The signals that a run's facts send. Folding works these out for every changed run, so they must be cheap."""

from runfold.engine.merging import value_of
from runfold.engine.signals import URGENT, Signal, Summary
from runfold.engine.tables import Table
from runfold.names import SEPARATOR
from runfold.stages.names.code import code_version
from runfold.stages.names.dataset_facts import Use
from runfold.stages.runs.claim_index import claimed_uses
from runfold.stages.runs.facts import FAIL, RunFact, is_only_named_again
from runfold.stages.runs.streams import EARLIER_USES, OUTPUT
from runfold.stages.runs.table import RUNS, is_failed_query

RUN = Signal("run")
"""This run's own facts changed."""
FAILED_RUN = Signal(URGENT + "run")
"""This run has just failed."""
FAMILY = Signal("family")
"""Something changed that all the runs below this one depend on."""
SKIPS = Signal("skips")
"""This run's list of skipped tasks changed."""
ENDING = Signal("ending")
"""This run ended or reported its tasks' states, which may settle those that have not completed."""
EXECUTION = Signal("execution")
"""Something changed that the runs of this execution share."""
PROGRESS = Signal("progress", recorded=True)
"""What this run means to other runs changed, as when it succeeded, or moved to another job."""
TASKS = Signal("tasks", recorded=True)
"""This run was heard from again, or a run directly under it appeared, changed or left."""
JOB_ENDINGS = Signal("job-endings", recorded=True)
"""A run that may never send an ending joined this job, left it, or ended."""
UNMENDED = Signal("unmended")
"""This failed run was derived, and no run of its job has mended it."""
EARLIER_RUNS = Signal("earlier-runs", recorded=True)
"""This job may have gained or lost a run other than its newest."""
PLANNED_FAILURES = Signal("planned-failures", recorded=True)
"""A failed run changed, which was planned together with others. The subject is their external id, or the run's job."""
DURATIONS = Signal("durations", recorded=True)
"""A run of this job that has ended was derived. It is sent only if the job's `max_duration` may be "usual"."""
LEFT_JOB = Signal("left-job")
"""A run no longer counts as one of this job's."""
CLAIMS = Signal("claims")
"""The claims on this dataset name changed in a way that the runs' present facts do not show."""
NEW_WRITER = Signal("new-writer", recorded=True)
"""This dataset's ledger or its current producers gained or lost a job, or this name now means another dataset."""
PARTITION_CLAIMS = Signal("partition-claims")
"""One partition's claims changed, as for `CLAIMS`. The subject is the dataset name and the partition's id."""

RETIREMENTS = Table("retired-job", bool)
"""The jobs stage lists here the jobs that are not current: True for a retired job, and False for a renamed one.

A retired task's failure no longer keeps its workflow's open, and neither kind of job can have an incident.
"""
IS_RETIRED = Summary("retired", RETIREMENTS, bool, absent=False)
IS_FORMER = Summary("former", RETIREMENTS, lambda _: True, absent=False)


def _place(run: RunFact) -> tuple[object, ...]:
    """Give what decides the periods, siblings and workflow of a run and of all the runs below it."""
    shared = (run.execution, run.report.backfill) if run.reports else (None, None)
    unknown = run.named is None, run.manner is None
    return run.job_ref, run.parent_id, run.traits, run.own_period, shared, unknown, run.discarded, run.expired


def _task_states(run: RunFact) -> list[object]:
    return [report for report in run.reports.values() if report[1].skipped_tasks is not None]


def _ending(run: RunFact) -> tuple[object, ...]:
    return run.ended_at is None, FAIL in run.history, _task_states(run)


def _progress(run: RunFact) -> tuple[object, ...]:
    """Give what makes a run a later attempt, a mender of failures or the maker of earlier outputs."""
    own = run.state, run.first_seen_at, run.completed, run.is_live, run.flowed_at is None, run.hidden
    as_task = (run.report.attempt, run.map_index, run.report.never_ran) if run.reports else None
    return own, as_task, run.rolling_outputs


def _has_progressed(old: RunFact, new: RunFact) -> bool:
    """Tell whether a run means something new to other runs. What a success read and wrote may redo their work."""
    if old.completed is not None or _progress(old) != _progress(new):
        return True
    # Every output that a rolling stream has left behind waits on this signal, so its heartbeats must not send it.
    return old.traits.streaming and not new.rolling_outputs and _datasets(old) != _datasets(new)


def _datasets(run: RunFact) -> tuple[object, object]:
    return run.current(run.inputs).keys(), run.current(run.outputs).keys()


def _is_only_heard_again(old: RunFact, new: RunFact) -> bool:
    """Tell whether a running batch run has sent a heartbeat that says nothing new."""
    if old.state != "RUNNING" or new.state != "RUNNING" or new.is_or_was_stream or new.snapshot_at is not None:
        return False
    return _as_running(old) == _as_running(new) and new.updated_at >= old.updated_at


def _as_running(run: RunFact) -> tuple[object, ...]:
    inputs = {name: (use.implied, use.inferred) for name, use in run.inputs.items()}
    outputs = {name: (value_of(use.column_map), use.inferred, use.sources) for name, use in run.outputs.items()}
    code = code_version(run.code), value_of(run.sql_text), value_of(run.sources)
    own = run.job[0], run.job[3], run.first_seen_at, run.started_at, run.report, run.inventory_kinds
    return own, inputs, outputs, code, _task_states(run)


def _of_use(name: str, use: Use) -> list[str]:
    return [CLAIMS.prefix + name, *(PARTITION_CLAIMS.prefix + name + SEPARATOR + id_ for id_ in use.named_partitions)]


def _withdrawn_claims(old: RunFact, new: RunFact, has_left: bool) -> list[str]:
    """List the dirty keys of the claims that a run made and no longer makes as it did."""
    kept = {} if has_left or new.claimed_at is None else dict(claimed_uses(new))
    withdrawn = (
        (name, use)
        for name, use in claimed_uses(old)
        if name not in kept or kept[name].named_partitions != use.named_partitions
    )
    return [dirty_key for claim in withdrawn for dirty_key in _of_use(*claim)]


def _of_family(run_id: str, old: RunFact | None, new: RunFact, has_moved: bool) -> list[str]:
    """List the dirty keys that reach the runs below a run, and the other runs of its execution."""
    versions = (new,) if old is None else (old, new)
    executions = {execution for run in versions if run.reports and (execution := run.execution) is not None}
    if not (executions or any(run.named for run in versions)):
        return []
    if old is None or has_moved:
        signal = FAMILY
    elif (old.report.skipped_tasks or ()) != (new.report.skipped_tasks or ()):
        signal = SKIPS
    elif _ending(old) != _ending(new):
        signal = ENDING
    else:
        return []
    return [signal.prefix + run_id, PROGRESS.prefix + run_id, *(EXECUTION.prefix + one for one in executions)]


def _dirty_keys(run_id: str, old: RunFact | None, new: RunFact) -> list[str]:
    if old is not None and is_only_named_again(old, new):
        return [TASKS.prefix + run_id]
    has_failed = FAIL in new.history and (old is None or FAIL not in old.history)
    has_moved = old is not None and _place(old) != _place(new)
    if old is not None and not has_moved and _is_only_heard_again(old, new):
        return [TASKS.prefix + one for one in (run_id, new.parent_id) if one is not None]
    found = [(FAILED_RUN if has_failed else RUN).prefix + run_id, *_of_family(run_id, old, new, has_moved)]
    if (parent_id := new.parent_id) is not None:
        found.append(TASKS.prefix + parent_id)
    if FAIL in new.history and new.report.starts_when_planned:
        found += [PLANNED_FAILURES.prefix + one for one in (*new.external_ids, new.job_ref)]
    if (new.rolling_outputs and old is None) or (old is not None and (has_moved or _has_progressed(old, new))):
        found.append(PROGRESS.prefix + run_id)
    if old is None or has_moved or old.ended_at != new.ended_at:
        unsure = (run for run in (old, new) if run and (run.traits.ending if run.manner else run.named))
        found += {JOB_ENDINGS.prefix + run.job_ref for run in unsure}
    for run in (old, new):
        # A query that encloses this one may have turned into a wrapper, or back into a write.
        if run is not None and is_failed_query(run) and run.parent_id is not None:
            found += [dirty_key for output in run.outputs.items() for dirty_key in _of_use(*output)]
    if old is None or old.expired:
        return found

    has_left = has_moved and (new.expired or new.discarded or new.job_ref != old.job_ref)
    if has_left:
        found.append(LEFT_JOB.prefix + old.job_ref)
    if has_moved and (parent_id := old.parent_id) is not None:
        found += RUN.prefix + parent_id, TASKS.prefix + parent_id
    if old.outputs and old.claimed_at is not None:
        found += _withdrawn_claims(old, new, has_left)
    return found


def _of_earlier_use(key: str, old: Use | None, new: Use) -> list[str]:
    sided_name = key.partition(SEPARATOR)[2]
    uses = filter(None, (old, new)) if sided_name[0] == OUTPUT else ()
    return [dirty_key for use in uses for dirty_key in _of_use(sided_name[1:], use)]


RUNS.send_on_change(_dirty_keys)
EARLIER_USES.send_on_change(_of_earlier_use)
