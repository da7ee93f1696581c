"""What is derived for a job, dataset or journal that has an incident, or may come to."""

from runfold.engine.alarms import Alarm
from runfold.engine.derivations import DEADLINES, DEPENDENTS
from runfold.engine.merging import Stored
from runfold.engine.tables import Entries, Table
from runfold.names import SEPARATOR, digest, split
from runfold.queries.feed.models import IncidentKind
from runfold.stages.incidents import keys

ON_DATASETS = ("late", "quality")


class OpenIncident(Stored):
    kind: IncidentKind
    subject: str
    """A ref, or a journal's execution."""
    since: int
    run_id: str | None = None
    holds_up: tuple[str, ...] = ()
    late: tuple[str, ...] = ()
    level: str | None = None

    @property
    def id(self) -> str:
        return digest(SEPARATOR.join([self.kind, self.subject, str(self.since)]))

    @property
    def covers(self) -> tuple[str, ...]:
        """The datasets whose lateness is no incident of its own."""
        return (self.subject, *self.holds_up) if self.kind in ON_DATASETS else self.holds_up

    @property
    def subject_fields(self) -> dict[str, str]:
        if self.kind == "diverged":
            return {"execution": self.subject}
        return dict(zip(("namespace", "name"), split(self.subject), strict=True))


class SubjectStatus(Stored):
    """Its key is its dirty key."""

    incidents: tuple[OpenIncident, ...] = ()
    """As last announced."""
    is_suspect: bool = False
    depends: tuple[str, ...] = ()
    must_start_by: int | None = None
    missed: bool = False
    """As last announced."""
    alarm: Alarm | None = None


def _entries(key: str, status: SubjectStatus) -> Entries:
    entries = {(DEPENDENTS + dependency, key): 0 for dependency in status.depends}
    for incident in status.incidents:
        entries[keys.OPEN, key] = 0
        entries |= {(DEPENDENTS + keys.DIRTY_COVERED + dataset, key): 0 for dataset in incident.covers}
    if status.is_suspect:
        entries[keys.SUSPECTS, key] = 0
    if status.must_start_by is not None:
        entries[keys.STARTS_DUE, key[1:]] = status.must_start_by
    if status.alarm is not None:
        entries[DEADLINES, key] = status.alarm.wake_at
    return entries


SUBJECTS = Table("incident-subject", SubjectStatus, _entries)
