"""The records that the incidents stage derives.

An incident is stored as its cause, with the datasets where its walk starts. What it holds up further downstream is
never stored: 2,000 failed loaders above one mart would each store the mart's readers. See holdings.py.
"""

from runfold.engine.alarms import Alarm
from runfold.engine.dependencies import DEADLINES, Reads, dependency_entries
from runfold.engine.merging import Stored
from runfold.engine.tables import Entries, Table
from runfold.names import SEPARATOR, digest
from runfold.stages.actions.facts import subject_fields
from runfold.stages.incidents import keys
from runfold.stages.incidents.kinds import ON_DATASETS, IncidentKind

# A subject key is one of these prefixes, followed by a job's ref, a dataset's ref or a journal's execution.
JOB, QUALITY, LATE, JOURNAL = "job:", "quality:", "late:", "journal:"

STOPPED_RUN = "run:"
"""The prefix that, followed by a run's id, stands for a stopped run in the index `HELD_FROM`."""

DERIVATION_NAME = "incidents"


class Cause(Stored):
    """What is wrong, and where the walk to what it holds up starts."""

    kind: IncidentKind
    subject: str
    """A job's or a dataset's ref, or a journal's execution."""
    since: int
    run_id: str | None = None
    outputs: tuple[str, ...] = ()
    """These datasets are held up, whenever they were written."""
    stopped_runs: tuple[str, ...] = ()
    """The outputs of the tasks that these runs never started are held up too.

    Only the run's id is stored, so that all of a run's failed tasks share one list of outputs.
    """
    expected: tuple[str, ...] = ()
    """These datasets are held up unless they were written after `expected_from`."""
    expected_from: int = 0
    is_complete: bool = True
    """False if the database was unavailable, in which case the fields above may leave something out."""
    level: str | None = None
    """The worst level of lateness among the datasets that the incident holds up, as last announced."""
    deadline: int | None = None
    """The nearest deadline that the incident puts at risk, as last announced."""
    due_at: int | None = None
    """For `at_risk`, when the dataset is due. The incident has the id that it will have if it turns `late` then."""

    @property
    def id(self) -> str:
        if self.due_at is not None:
            return Cause("late", self.subject, self.due_at).id
        return digest(SEPARATOR.join([self.kind, self.subject, str(self.since)]))

    @property
    def own_dataset(self) -> str | None:
        return self.subject if self.kind in ON_DATASETS else None

    @property
    def spreads_bad_rows(self) -> bool:
        """Tell whether a table downstream is held up even if it is written again, since its source's rows are bad."""
        return self.kind == "quality"

    @property
    def datasets(self) -> tuple[str, ...]:
        """List every dataset that the cause names as a possible start of its walk."""
        if self.kind == "at_risk":
            return ()
        return *filter(None, [self.own_dataset]), *self.outputs, *self.expected

    @property
    def subject_fields(self) -> dict[str, str]:
        return subject_fields(self.kind, self.subject)


class SubjectStatus(Stored):
    """The status of a job, dataset or journal that has an incident, or that could get one without any new event."""

    causes: tuple[Cause, ...] = ()
    """The subject's open incidents, as last announced."""
    possible: tuple[Cause, ...] = ()
    """The causes that a job's stalled runs could have at another time.

    They are indexed so that a query which judges deadlines itself can find the job.
    """
    must_start_by: int | None = None
    missed: bool = False
    """Whether `must_start_by` was announced as passed."""
    alarm: Alarm | None = None
    reads: Reads = None


def _subject_entries(key: str, status: SubjectStatus) -> Entries:
    entries = dependency_entries(key, status.reads)
    entries[keys.SUSPECTS, key] = 0
    if causes := (*status.causes, *status.possible):
        entries[keys.OPEN, key] = max(cause.since for cause in causes)
    for cause in causes:
        entries |= {(keys.HELD_FROM + dataset, key): 0 for dataset in cause.datasets}
        entries |= {(keys.STOPPED_BY + run_id, key): 0 for run_id in cause.stopped_runs}
        if cause.deadline is not None:
            entries[keys.WITH_DEADLINE, key] = 0
        if not cause.is_complete:
            entries[keys.INCOMPLETE, key] = 0
    if status.must_start_by is not None and not status.missed:
        entries[keys.STARTS_DUE, key.removeprefix(JOB)] = status.must_start_by
    if status.alarm is not None:
        entries[DEADLINES, f"{DERIVATION_NAME}:{key}"] = status.alarm.wake_at
    return entries


SUBJECTS = Table("incident-subject", SubjectStatus, _subject_entries)


class StoppedRun(Stored):
    """The status of a run that some cause lists in `stopped_runs`."""

    outputs: tuple[str, ...]
    """The current outputs of the tasks that the run never started."""
    reads: Reads = None


def _stopped_run_entries(run_id: str, stopped: StoppedRun) -> Entries:
    starts = {(keys.HELD_FROM + dataset, STOPPED_RUN + run_id): 0 for dataset in stopped.outputs}
    return starts | {(keys.STOPPED_RUNS, run_id): 0} | dependency_entries(run_id, stopped.reads)


STOPPED_RUNS = Table("stopped-run", StoppedRun, _stopped_run_entries)

HELD_PATHS = Table("held-path", bool, lambda dataset, is_late: {(keys.ANNOUNCED_LATE, dataset): 0} if is_late else {})
"""Marks each dataset on the way from a cause to a late dataset, and says whether it is late itself.

A write to an unmarked dataset changes no announcement. A mark that is no longer needed is removed at a later write.
"""
