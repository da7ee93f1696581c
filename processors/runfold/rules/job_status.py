"""What is derived for a job: its current edges, its version, and the run that its snapshot shows."""

from collections.abc import Iterable

from runfold.rules import indexes
from runfold.rules.aliases import canonical_names
from runfold.rules.changes import Change, named_change
from runfold.rules.code import code_version, dated_code_version, without_withdrawn
from runfold.rules.family import defining_siblings, load_run, load_runs
from runfold.rules.jobs import JOB_FACTS, JobFact
from runfold.rules.merging import Stored
from runfold.rules.names import SEPARATOR, digest
from runfold.rules.reading import Reader, Scored
from runfold.rules.runs import HIDDEN, RunFact
from runfold.rules.tables import Entries, Table


class Outcome(Stored):
    run_id: str
    state: str
    ended_at: int


class JobStatus(Stored):
    """Exists while the job does. Its datasets go by their canonical names."""

    version: str
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    made_current_at: int | None = None
    code_version: str | None = None
    snapshot: Outcome | None = None
    is_workflow: bool = False
    hidden: bool = False
    renamed_to: str | None = None


def _entries(job: str, status: JobStatus) -> Entries:
    # A renamed job keeps its edges here, so that a new alias still finds it; walks leave it out.
    entries = {(indexes.CONSUMERS + name, job): 0 for name in status.inputs}
    for name in status.outputs:
        entries[indexes.PRODUCERS + name, job] = 0
    entries[indexes.HIDDEN_JOBS if status.hidden else indexes.JOBS, job] = 0
    if status.is_workflow:
        entries[indexes.WORKFLOWS, job] = 0
        if status.snapshot is not None and status.snapshot.state == "FAILED" and status.renamed_to is None:
            entries[indexes.FAILED_WORKFLOWS, job] = 0
    return entries


JOB_STATUS = Table("job-status", JobStatus, _entries)
_UNDECLARED = JobFact()
INDEXES_READ = (
    indexes.RUNS_OF_JOB,
    indexes.WORKFLOW_RUNS,
    indexes.RUNS_WITH_CODE,
    indexes.STREAMS,
    indexes.ATTEMPTS,
    indexes.DEFINING_SUCCESSES,
    indexes.OTHER_SUCCESSES,
    indexes.FAILURES,
)


def version_of(inputs: tuple[str, ...], outputs: tuple[str, ...], code: str | None) -> str:
    counts = f"{len(inputs)} {len(outputs)}"
    return digest(SEPARATOR.join([counts, *inputs, *outputs, *(() if code is None else [code])]))


def newest_of(*entries: Scored | None) -> Scored | None:
    return max(filter(None, entries), default=None)


async def current_status(read: Reader, job: str) -> JobStatus | None:
    fact = await read.get(JOB_FACTS, job) or _UNDECLARED
    tops = await read.tops([index + job for index in INDEXES_READ])
    newest, workflow_run, coded, stream, attempt, success, other_success, failure = tops
    if newest is None and not fact.declared:
        return None
    ended = newest_of(success, other_success, failure)
    runs = await load_runs(read, {top[1] for top in (newest, coded, stream, attempt, success, ended) if top})

    made_current_at, inputs, outputs = await _evidence(read, fact, success, stream)
    if attempt and attempt[1] in runs and (made_current_at is None or attempt[0] > made_current_at):
        _add_datasets([runs[attempt[1]]], inputs, outputs)
    canonical = await canonical_names(read, inputs), await canonical_names(read, outputs)

    codes = [dated_code_version(fact.code)]
    if coded and coded[1] in runs:
        of_run = code_version(without_withdrawn(runs[coded[1]].code, coded[0], fact.code))
        codes.append(None if of_run is None else (coded[0], of_run))
    code = (newest_of(*codes) or (0, None))[1]
    return JobStatus(
        version_of(*canonical, code),
        *canonical,
        made_current_at,
        code,
        snapshot=Outcome(ended[1], runs[ended[1]].state, ended[0]) if ended and ended[1] in runs else None,
        is_workflow=workflow_run is not None,
        hidden=not (fact.declared or workflow_run)
        and (newest is not None and newest[1] in runs and runs[newest[1]].traits.role == HIDDEN),
        renamed_to=await _renamed_to(read, fact),
    )


async def _renamed_to(read: Reader, fact: JobFact) -> str | None:
    if fact.rename is None or fact.renamed_to is None:
        return None
    deleted = (await read.get(JOB_FACTS, fact.renamed_to) or _UNDECLARED).rename_deleted
    return None if deleted and deleted[0] > fact.rename[0] else fact.renamed_to


async def present_name(read: Reader, job: str) -> str:
    """What a job is called after all its renames. Renames at one instant may form a cycle."""
    seen = set()
    while job not in seen and (status := await read.get(JOB_STATUS, job)) and status.renamed_to:
        seen.add(job)
        job = status.renamed_to
    return job


async def _evidence(
    read: Reader, fact: JobFact, success: Scored | None, stream: Scored | None
) -> tuple[int | None, set[str], set[str]]:
    """The time, inputs and outputs of the newest defining evidence."""
    inputs: set[str] = set()
    outputs: set[str] = set()
    newest = newest_of(success, stream)
    if fact.edges is not None and (newest is None or fact.edges[0] > newest[0]):
        return fact.edges[0], set(fact.edges[1][0]), set(fact.edges[1][1])
    if newest is None or (run := await load_run(read, newest[1])) is None:
        return None, inputs, outputs
    siblings = await defining_siblings(read, run) if newest is success else {}
    _add_datasets([run, *siblings.values()], inputs, outputs)
    return newest[0], inputs, outputs


def _add_datasets(runs: Iterable[RunFact], inputs: set[str], outputs: set[str]) -> None:
    for run in runs:
        inputs.update(run.current(run.inputs))
        outputs.update(run.current(run.outputs))


def _announced_outcome(status: JobStatus | None) -> dict[str, str] | None:
    if status is None or not status.is_workflow or status.snapshot is None:
        return None
    return {"run_id": status.snapshot.run_id, "state": status.snapshot.state}


def job_changes(job: str, old: JobStatus | None, new: JobStatus | None, now: int) -> list[Change]:
    changes = []
    was, version = old and old.version, new and new.version
    if was != version:
        changes.append(named_change("job.version", job, was, version, now))
    before, outcome = _announced_outcome(old), _announced_outcome(new)
    if before != outcome:
        at = new.snapshot.ended_at if new and new.snapshot and outcome else now
        changes.append(named_change("workflow.snapshot", job, before, outcome, at))
    return changes
