"""How a run is indexed, what it dirties and what it announces."""

from msgspec.structs import replace

from runfold.engine.changes import Change, run_change
from runfold.engine.merging import value_of
from runfold.engine.tables import Entries, FactTable
from runfold.names import SEPARATOR, short_digest
from runfold.stages.jobs import keys as job_keys
from runfold.stages.names import keys as dataset_keys
from runfold.stages.names.code import code_version
from runfold.stages.runs import keys as run_keys
from runfold.stages.runs.claim_index import add_claim, claimed_uses, dirtied_by_claims, dirtied_by_use
from runfold.stages.runs.facts import FAIL, HEARTBEAT, RunFact, is_only_named_again, merge_runs
from runfold.stages.runs.past_edges import edge_entries
from runfold.stages.runs.streams import shed_earlier_uses
from runfold.stages.runs.version_marks import version_marks

# A child's entry is: its job's digest, one of these classes, its datasets' digest, a colon and its id. So the
# distinct datasets of 10,000 mapped tasks are found without reading the rest.
DEFINING_CHILD, OTHER_CHILD = "D", "O"
CHILD_ID_START = 26
_NO_DATASETS = "0" * 12


def execution_of(run: RunFact) -> str | None:
    """The key that runs which share their tasks have in common."""
    execution = run.reported("execution")
    return None if execution is None else f"{run.job_ref}{SEPARATOR}{execution}"


def tries_prefix(run: RunFact) -> str:
    """What the entries of a task's tries start with. Each goes on with its attempt, a colon and its id."""
    return f"{short_digest(run.job_ref)}{run.map_index}:"


def sortable(at: int) -> str:
    """In the index by period, an entry is the period, then first_seen_at, each in this form, and then the id."""
    return f"{at + (1 << 58):015x}"


def unsortable(text: str) -> int:
    return int(text, 16) - (1 << 58)


def _entries(run_id: str, run: RunFact) -> Entries:
    if run.expired:
        return {}
    if run.discarded:
        indexes = run_keys.HIDDEN_RUNS_IN_STATE + run.state, run_keys.DISCARDED_RUNS
        return {(index, run_id): run.first_seen_at for index in indexes}
    job, state, traits = run.job_ref, run.state, run.traits
    first_seen_at, completed, parent = run.first_seen_at, run.completed, run.task_of
    inputs, outputs = run.current(run.inputs), run.current(run.outputs)
    has_edges = bool(inputs or outputs) and not run.is_auxiliary
    defining = completed is not None and has_edges and not traits.streaming

    entries = {(run_keys.RUNS_OF_JOB + job, run_id): first_seen_at}
    if job != run.job[3]:
        entries[dataset_keys.JOINS_USED, run.job[3] + SEPARATOR + job] = 0
    if run.hidden:
        entries[run_keys.HIDDEN_RUNS_IN_STATE + state, run_id] = first_seen_at
    else:
        entries[run_keys.RUNS_IN_STATE + state, run_id] = first_seen_at
        entries[run_keys.RUNS_IN_NAMESPACE + job.partition(SEPARATOR)[0], run_id] = first_seen_at
        if parent is None:
            entries[run_keys.WORKFLOW_RUNS + job, run_id] = first_seen_at
            if (period := run.own_period) is not None:
                entries[run_keys.RUNS_BY_PERIOD + job, sortable(period) + sortable(first_seen_at) + run_id] = 0
        if (external_id := run.reported("external_id")) is not None:
            entries[run_keys.RUNS_WITH_EXTERNAL_ID + external_id, run_id] = first_seen_at
    if (execution := execution_of(run)) is not None:
        entries[run_keys.RUNS_OF_EXECUTION + execution, run_id] = 0
    if run.code is not None and code_version(run.code) is not None:
        entries[run_keys.RUNS_WITH_CODE + job, run_id] = first_seen_at

    if completed is not None:
        entries[(run_keys.DEFINING_SUCCESSES if defining else run_keys.OTHER_SUCCESSES) + job, run_id] = completed[1]
        if defining:
            entries |= version_marks(run, completed[1])
    elif (ended_at := run.ended_at) is not None:
        entries[run_keys.FAILURES + job, run_id] = ended_at
    if has_edges:
        entries |= edge_entries(job, inputs, outputs, first_seen_at)
    if has_edges and not defining:
        entries[(run_keys.STREAMS if traits.streaming else run_keys.ATTEMPTS) + job, run_id] = first_seen_at

    if parent is not None:
        if defining:
            written = (f"{name}{SEPARATOR}{value_of(outputs[name].column_map)}" for name in sorted(outputs))
            kind = DEFINING_CHILD + short_digest(SEPARATOR.join([str(len(inputs)), *sorted(inputs), *written]))
        else:
            kind = OTHER_CHILD + _NO_DATASETS
        entries[run_keys.CHILDREN + parent, f"{short_digest(job)}{kind}:{run_id}"] = 0
        if (attempt := run.reported("attempt")) is not None:
            entries[run_keys.TRIES + parent, f"{tries_prefix(run)}{attempt}:{run_id}"] = 0
        if _is_failed_query(run):
            entries[run_keys.FAILED_QUERIES + parent, run_id] = 0
    if outputs and (claimed_at := run.claimed_at) is not None:
        _add_claims(entries, run_id, run, claimed_at)
    return entries


def _is_failed_query(run: RunFact) -> bool:
    return FAIL in run.history and run.traits.is_query and bool(run.outputs)


def _add_claims(entries: Entries, run_id: str, run: RunFact, at: int) -> None:
    claimant, tests_follow = short_digest(run.job_ref), run.reported("tests_follow")
    # One event may say OVERWRITE of a dataset, and another name its partitions under an alias.
    overwrites = any(value_of(use.lifecycle) == "OVERWRITE" for use in run.outputs.values())
    for name, use in claimed_uses(run):
        add_claim(entries, name, use, claimant, run_id, at, overwrites)
        if tests_follow:
            entries[run_keys.BUILDS + name, run_id] = at
    if any(use.named_partitions for use in run.inputs.values()):
        for name, use in run.outputs.items():
            entries.update({(run_keys.FED_BY_PARTITION + name, id_): 0 for id_ in use.named_partitions})


def _place(run: RunFact) -> tuple[object, ...]:
    """What decides the periods, siblings and workflow of a run and of all below it."""
    period = run.own_period, run.reported("backfill")
    return run.job_ref, run.parent_id, run.traits, period, execution_of(run), run.named is None, run.discarded


def _ending(run: RunFact) -> tuple[object, ...]:
    """What decides its children's outcomes."""
    states = [report for report in run.reports.values() if report[1].skipped_tasks is not None]
    return run.ended_at is None, states


def _standing(run: RunFact) -> tuple[object, ...]:
    """With its place, what makes it a later attempt, a mender or the maker of earlier outputs."""
    progress = run.state, run.first_seen_at, run.completed, run.is_live, HEARTBEAT in run.history, run.hidden
    as_task = run.reported("attempt"), run.map_index, run.reported("never_ran")
    return progress, as_task, run.rolling_outputs, _ending(run)


def _dirty_keys(run_id: str, old: RunFact | None, new: RunFact) -> list[str]:
    found = [run_keys.DIRTY_RUN + run_id]
    if old and old.named and old.history and replace(old, named=new.named, child_at=new.child_at) == new:
        return found  # A child has named it again, as each of their events does.
    versions = [run for run in (old, new) if run is not None and not run.expired]
    for run in versions:
        found.append(job_keys.DIRTY_JOB + run.job_ref)
        if (parent := run.parent_id) is not None:
            found.append(run_keys.DIRTY_RUN + parent)
        if run.outputs:
            found += dirtied_by_claims(run)
            if parent is not None and _is_failed_query(run):
                found += [dirty_key for output in run.outputs.items() for dirty_key in dirtied_by_use(*output)]
    moved = old is None or _place(old) != _place(new)
    if (new.named or new.rolling_outputs) if old is None else (moved or _standing(old) != _standing(new)):
        found.append(run_keys.DIRTY_STANDING + run_id)
    executions = {execution for run in versions if (execution := execution_of(run)) is not None}
    if (executions or any(run.named for run in versions)) and (moved or (old and _ending(old) != _ending(new))):
        found.append((run_keys.DIRTY_FAMILY if moved else run_keys.DIRTY_CHILDREN) + run_id)
        found += [run_keys.DIRTY_EXECUTION + execution for execution in executions]
    return found


def _state_change(run_id: str, old: RunFact | None, new: RunFact) -> Change | None:
    before, state = None if old is None else old.state, new.state
    if before == state or new.expired:
        return None
    at = new.started_at if state == "RUNNING" else new.ended_at
    return run_change("run.state", run_id, new.job_ref, before, state, new.first_seen_at if at is None else at)


RUNS = FactTable(
    "run",
    RunFact,
    _entries,
    merge=merge_runs,
    watchers=[("", _dirty_keys)],
    change=_state_change,
    shed=shed_earlier_uses,
    compressed=True,
    indexed_alike=is_only_named_again,
)


def _latest_ahead(a: tuple[int, int], b: tuple[int, int]) -> tuple[int, int]:
    """Keep the event with the later stamp, and of its copies the earliest."""
    return max(a, b, key=lambda seen: (sum(seen), seen[1]))


FAST_CLOCKS = FactTable[tuple[int, int]](
    "fast-clock",
    tuple[int, int],
    lambda producer, seen: {(run_keys.FAST_CLOCKS, producer): seen[0]},
    merge=_latest_ahead,
)
"""By namespace and producer: when its latest event from the future was first received, and its lead."""
