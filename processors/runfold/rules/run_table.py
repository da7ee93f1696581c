"""How a run is indexed, what it marks and what it announces."""

from runfold.rules import indexes, marks
from runfold.rules.changes import Change, run_change
from runfold.rules.code import code_version
from runfold.rules.names import SEPARATOR, short_digest
from runfold.rules.runs import HIDDEN, WORKFLOW, RunFact, merge_runs
from runfold.rules.tables import Entries, FactTable

# A child's entry is: its job's digest, one of these classes, its datasets' digest, a colon and its id. So the
# distinct datasets of 10,000 mapped tasks, or the failed ones among them, are found without reading the rest.
DEFINING_CHILD, FAILED_CHILD, OTHER_CHILD = "D", "F", "O"
CHILD_ID_START = 26
_NO_DATASETS = "0" * 12


def execution_of(run: RunFact) -> str | None:
    """The key that runs which share their tasks have in common."""
    execution = run.reported("execution")
    return None if execution is None else f"{run.job_ref}{SEPARATOR}{execution}"


def _entries(run_id: str, run: RunFact) -> Entries:
    if run.expired:
        return {}
    job, state, traits = run.job[3], run.state, run.traits
    first_seen_at, ended_at = run.first_seen_at, run.ended_at
    inputs, outputs = run.current(run.inputs), run.current(run.outputs)
    defining = state == "COMPLETED" and not traits.streaming and bool(inputs or outputs)
    parent = None if traits.role == WORKFLOW else run.parent_id

    entries = {(indexes.RUNS_OF_JOB + job, run_id): first_seen_at}
    if traits.role == HIDDEN:
        entries[indexes.HIDDEN_RUNS_IN_STATE + state, run_id] = first_seen_at
    else:
        entries[indexes.RUNS_IN_STATE + state, run_id] = first_seen_at
        entries[indexes.RUNS_IN_NAMESPACE + job.partition(SEPARATOR)[0], run_id] = first_seen_at
        if parent is None:
            entries[indexes.WORKFLOW_RUNS + job, run_id] = first_seen_at
        if (external_id := run.reported("external_id")) is not None:
            entries[indexes.RUNS_WITH_EXTERNAL_ID + external_id, run_id] = first_seen_at
    if (execution := execution_of(run)) is not None:
        entries[indexes.RUNS_OF_EXECUTION + execution, run_id] = 0
    if run.code is not None and code_version(run.code) is not None:
        entries[indexes.RUNS_WITH_CODE + job, run_id] = first_seen_at

    if ended_at is not None:
        successes = indexes.DEFINING_SUCCESSES if defining else indexes.OTHER_SUCCESSES
        entries[(successes if state == "COMPLETED" else indexes.FAILURES) + job, run_id] = ended_at
    if not defining and (inputs or outputs):
        entries[(indexes.STREAMS if traits.streaming else indexes.ATTEMPTS) + job, run_id] = first_seen_at

    if parent is not None:
        if defining:
            kind = DEFINING_CHILD + short_digest(SEPARATOR.join([str(len(inputs)), *sorted(inputs), *sorted(outputs)]))
        else:
            kind = (FAILED_CHILD if state == "FAILED" else OTHER_CHILD) + _NO_DATASETS
        entries[indexes.CHILDREN + parent, f"{short_digest(job)}{kind}:{run_id}"] = 0

    written_at = ended_at if defining else run.written_at
    if written_at is not None:
        for name, use in outputs.items():
            partitions = use.partitions[1] if use.partitions else ()
            entries[(indexes.PARTITIONED_WRITES if partitions else indexes.WHOLE_WRITES) + name, run_id] = written_at
            for partition in partitions:
                entries[f"{indexes.WRITES_OF_PARTITION}{name}{SEPARATOR}{partition}", run_id] = written_at
    return entries


def _what_its_job_reads(run: RunFact) -> tuple[object, ...]:
    datasets = run.current(run.inputs).keys(), run.current(run.outputs).keys()
    place = run.job_ref, run.task_of, run.traits, run.state, run.first_seen_at, run.ended_at
    return *place, *datasets, code_version(run.code)


def _marks(run_id: str, old: RunFact | None, new: RunFact) -> list[str]:
    found = []
    moved = old is None or _what_its_job_reads(old) != _what_its_job_reads(new)
    for run in (new,) if old is None else (old, new):
        if run.expired:
            continue
        if moved:
            found.append(marks.JOB + run.job[3])
        if run.outputs and run.written_at is not None:
            found += [marks.DATASET + name for name in run.outputs]
        if run.named or run.inventory_kinds or run.state == "RUNNING":
            found.append(marks.RUN + run_id)
        if (parent := run.parent_id) is not None:
            found.append(marks.RUN + parent)
    if new.reports:
        was, now = old and execution_of(old), execution_of(new)
        if now is not None and now != was:
            found.append(marks.EXECUTION + now)
        skipped = (old and old.reported("skipped_tasks")) or ()
        if (was is not None and now != was) or skipped != (new.reported("skipped_tasks") or ()):
            found.append(marks.FAMILY + run_id)
    return found


def _state_change(run_id: str, old: RunFact | None, new: RunFact) -> Change | None:
    before, state = None if old is None else old.state, new.state
    if before == state or new.expired:
        return None
    at = new.started_at if state == "RUNNING" else new.ended_at
    return run_change("run.state", run_id, new.job[3], before, state, new.first_seen_at if at is None else at)


RUNS = FactTable("run", RunFact, _entries, merge=merge_runs, marks=_marks, change=_state_change)
