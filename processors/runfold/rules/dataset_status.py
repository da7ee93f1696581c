"""What is derived for a dataset. It is kept under the canonical name, and exists while the dataset does."""

from runfold.rules import indexes, marks
from runfold.rules.clock import Alarm
from runfold.rules.merging import Stored
from runfold.rules.tables import Entries, Table
from runfold.rules.writes import Write

# A flag is one of these and the dataset that has that change of its own.
CODE_FLAG, DATA_FLAG = "c", "d"
OWN_CHANGE = {CODE_FLAG: "code_changed", DATA_FLAG: "upstream_data_changed"}
INHERITED_CHANGE = {CODE_FLAG: "upstream_code_changed", DATA_FLAG: "upstream_behind"}


class DatasetStatus(Stored):
    # From its facts.
    last_write: Write | None = None
    is_view: bool = False
    failing: tuple[str, ...] = ()
    # From its neighbours.
    data_at: int | None = None
    """The time of its data: its last write's, or for a view its inputs'."""
    upstream: tuple[str, ...] = ()
    """The datasets whose flags it inherits."""
    raised: tuple[str, ...] = ()
    """Its own flags, and those of the partitions between it and `upstream`."""
    depends: tuple[str, ...] = ()
    """The marks of all that was read to find these."""
    # From the graph; see spread.py.
    witnesses: tuple[str, ...] = ()
    # From its policy.
    watched: bool = False
    level: str | None = None
    """As last announced."""
    alarm: Alarm | None = None


def changes_of(dataset: str, raised: tuple[str, ...], witnesses: tuple[str, ...]) -> list[str]:
    own = {OWN_CHANGE[flag[0]] for flag in raised if flag[1:] == dataset}
    return sorted(own | {INHERITED_CHANGE[flag[0]] for flag in witnesses if flag[1:] != dataset})


def _entries(dataset: str, status: DatasetStatus) -> Entries:
    mark = marks.DATASET + dataset
    entries = {(indexes.DEPENDENTS + dependency, mark): 0 for dependency in status.depends}
    entries[indexes.DATASETS, dataset] = 0
    if status.witnesses:
        entries[indexes.DATASETS_WITH_CHANGES, dataset] = 0
    if status.failing:
        entries[indexes.DATASETS_FAILING, dataset] = 0
    if status.watched:
        entries[indexes.DATASETS_WITH_POLICY, dataset] = 0
    if status.alarm is not None:
        entries[indexes.DEADLINES, mark] = status.alarm.wake_at
    return entries


DATASET_STATUS = Table("dataset-status", DatasetStatus, _entries)
