"""The job fact: a job's facets, and what its job events say."""

from runfold.engine.merging import Latest, Span, Stored, latest, union, value_of, widen
from runfold.engine.tables import Entries, FactTable
from runfold.features.jobs import keys as job_keys
from runfold.features.runs.code import Code, merge_code
from runfold.names import SEPARATOR

Edges = tuple[tuple[str, ...], tuple[str, ...]]
"""Sorted inputs and outputs."""


class JobFact(Stored):
    last_event_at: int | None = None
    streaming: Latest[bool] = None
    owners: Latest[tuple[str, ...]] = None
    description: Latest[str | None] = None
    declared: bool = False
    """It has a job event. Only those give the fields below."""
    edges: Latest[Edges] = None
    code: Code | None = None
    rename: Latest[str] = None
    former_names: tuple[str, ...] = ()
    """The jobs that it was renamed from."""
    rename_deleted: Latest[None] = None
    tasks: Latest[tuple[str, tuple[str, ...]]] = None
    """A run of this workflow, and the sorted ids of all the tasks that it had then. Any event may give it."""

    @property
    def renamed_to(self) -> str | None:
        if self.rename is None or (self.last_event_at is not None and self.last_event_at > self.rename[0]):
            return None
        return self.rename[1]


def merge_jobs(a: JobFact, b: JobFact) -> JobFact:
    first, second = a.last_event_at, b.last_event_at
    return JobFact(
        second if first is None or (second is not None and second > first) else first,
        latest(a.streaming, b.streaming),
        latest(a.owners, b.owners),
        latest(a.description, b.description),
        a.declared or b.declared,
        latest(a.edges, b.edges),
        merge_code(a.code, b.code),
        latest(a.rename, b.rename),
        (a.former_names or b.former_names) and union(a.former_names, b.former_names),
        (a.rename_deleted or b.rename_deleted) and latest(a.rename_deleted, b.rename_deleted),
        (a.tasks or b.tasks) and latest(a.tasks, b.tasks),
    )


def _dirty_keys(job: str, old: JobFact | None, new: JobFact) -> list[str]:
    found = [job_keys.DIRTY_JOB + job]
    if bool(old and value_of(old.streaming)) != bool(value_of(new.streaming)):
        found.append(job_keys.DIRTY_TYPE + job)
    if new.tasks != (old and old.tasks):
        found.append(job_keys.DIRTY_TASKS + job)
    if new.rename_deleted and new.rename_deleted != (old and old.rename_deleted):
        found += [job_keys.DIRTY_JOB + former for former in new.former_names]
    return found


JOB_FACTS = FactTable("job", JobFact, merge=merge_jobs, dirty_keys=_dirty_keys, recurs=True)


class Declaration(Stored):
    """One distinct version that job events gave. Its key is the job and a digest of the rest."""

    edges: Edges
    code_version: str | None
    seen: Span


def merge_declarations(a: Declaration, b: Declaration) -> Declaration:
    return Declaration(a.edges, a.code_version, widen(a.seen, b.seen))


def _declaration_entries(key: str, declaration: Declaration) -> Entries:
    return {(job_keys.DECLARATIONS + key.rpartition(SEPARATOR)[0], key): 0}


DECLARATIONS = FactTable("declaration", Declaration, _declaration_entries, merge=merge_declarations)
