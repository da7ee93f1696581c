"""The status that is derived for a dataset. It is kept under the canonical name for as long as the dataset exists.

The sources of a wide run have a status too. All of the run's outputs inherit from that status, so the sources are
stored only once.
"""

from collections.abc import Sequence

from runfold.engine.alarms import Alarm
from runfold.engine.dependencies import DEADLINES, Reads, dependency_entries
from runfold.engine.merging import Stored
from runfold.engine.tables import Entries, Table
from runfold.names import SEPARATOR, escape
from runfold.stages.datasets import keys as freshness_keys
from runfold.stages.datasets.ledger import Ledger
from runfold.stages.datasets.rhythm import Rhythm
from runfold.stages.names.dataset_facts import Measurement, split_partition_key
from runfold.stages.runs.claims import Claim

# A flag is one of these letters, followed by the name of the dataset that raised it.
CODE_FLAG, DATA_FLAG = "c", "d"
WITNESSES = 2
OWN_CHANGE = {CODE_FLAG: "code_changed", DATA_FLAG: "upstream_data_changed"}
INHERITED_CHANGE = {CODE_FLAG: "upstream_code_changed", DATA_FLAG: "upstream_behind"}


class DatasetStatus(Stored):
    # From its claims; see holdings.py.
    standing: tuple[Claim, ...] = ()
    """The writes whose data the dataset still holds, newest first. A few may stand for all of a mapped task's."""
    ledger: Ledger | None = None
    dropped: bool = False
    truncated_at: int | None = None
    is_view: bool = False
    """Whether the dataset counts as a view, whose data is that of its sources."""
    loaders: tuple[str, ...] = ()
    """For a partitioned dataset, up to two of the jobs that have written it from other datasets."""
    common_part: str | None = None
    """A digest of what all the partitions share. Every partition is judged again when the digest changes."""

    # From its facts; see facets.py.
    retired: bool = False
    said_to_be_view: bool = False
    partitioned: bool = False
    failing: tuple[str, ...] = ()
    tests_lapse: bool = False
    built_at: int | None = None
    """When a build that has ended last made the dataset. Set only if `tests_lapse`; see quality.py."""
    schema: int | None = None
    """The id of the last typed schema that a writer was known to have given."""

    # From its sources; see staleness.py.
    stale_partitions: int = 0
    upstream: tuple[str, ...] = ()
    """The datasets and shared sources from which this dataset inherits flags."""
    raised: tuple[str, ...] = ()
    """The dataset's own flags, and those of the partitions between it and `upstream`."""

    # From the graph; see propagation.py.
    witnesses: tuple[str, ...] = ()

    # From its policy; see lateness.py.
    data_at: int | None = None
    """The time of the last write to the dataset or, for a view, to the tables under it."""
    watched: bool = False
    delivered_at: int | None = None
    rhythm: Rhythm | None = None
    due_at: int | None = None
    late_from: int | None = None
    """When the dataset reaches its policy's first level of lateness."""
    level: str | None = None
    """The level of lateness that was last announced."""
    alarm: Alarm | None = None
    near_at: int | None = None
    """When the deadline will be near enough to be forecast. None once it is, or if there is no deadline."""
    ignored: bool = False
    """Whether an `[[ignore]]` rule selects it."""

    reads: Reads = None
    # Also from its facts.
    measurement: Measurement | None = None
    testers: tuple[str, ...] = ()
    """The jobs that have ever reported an assertion."""
    ignored_testers: tuple[str, ...] = ()
    """The testers whose results do not count, because a policy ignores them; see quality.py."""

    @property
    def is_gone(self) -> bool:
        return self.dropped or self.retired

    @property
    def is_near(self) -> bool:
        return self.late_from is not None and self.near_at is None

    @property
    def truncated(self) -> bool:
        return self.truncated_at is not None

    @property
    def last_write(self) -> Claim | None:
        return self.standing[0] if self.standing else None


NO_STATUS = DatasetStatus()


def deliveries_among(standing: Sequence[Claim]) -> list[Claim]:
    """Keep the standing writes that brought current rows: those that did more than delete, and were no backfill."""
    deliveries: list[Claim] = []
    latest_periods: dict[str | None, int] = {}
    for write in reversed(standing):
        if write.use.only_deletes:
            continue
        if (period := write.period) is not None:
            if period < latest_periods.get(write.job, period):
                continue
            latest_periods[write.job] = period
        deliveries.append(write)
    return deliveries[::-1]


def shared_sources_key(run_id: str) -> str:
    """Give the key of the status for a wide run's sources. Unlike a dataset's name, it holds no separator."""
    return escape(run_id)


def is_shared_sources(key: str) -> bool:
    return SEPARATOR not in key


def few_witnesses(flags: Sequence[str]) -> tuple[str, ...]:
    """Keep the first few flags of each kind."""
    return tuple(flag for kind in (CODE_FLAG, DATA_FLAG) for flag in [f for f in flags if f[0] == kind][:WITNESSES])


def changes_of(dataset: str, raised: tuple[str, ...], witnesses: tuple[str, ...]) -> list[str]:
    """List the kinds of change that affect a dataset, both its own and those that it inherits."""
    own = {OWN_CHANGE[flag[0]] for flag in raised if flag[1:] == dataset}
    return sorted(own | {INHERITED_CHANGE[flag[0]] for flag in witnesses if flag[1:] != dataset})


def _entries(dataset: str, status: DatasetStatus) -> Entries:
    entries = dependency_entries(dataset, status.reads)
    if is_shared_sources(dataset):
        return entries
    if status.retired:
        return entries | {(freshness_keys.RETIRED_DATASETS, dataset): 0}
    entries[freshness_keys.DATASETS, dataset] = 0
    if status.witnesses:
        entries[freshness_keys.DATASETS_WITH_CHANGES, dataset] = 0
    if status.failing:
        entries[freshness_keys.DATASETS_FAILING, dataset] = 0
    if status.watched:
        entries[freshness_keys.DATASETS_WITH_POLICY, dataset] = 0
        if status.data_at is not None:
            entries[freshness_keys.WATCHED_BY_WRITE, dataset] = status.data_at
    if status.late_from is not None:
        entries[freshness_keys.DATASETS_DUE, dataset] = status.late_from
    if status.alarm is not None:
        entries[DEADLINES, f"{freshness_keys.LATENESS}:{dataset}"] = status.near_at or status.alarm.wake_at
    return entries


DATASET_STATUS = Table("dataset-status", DatasetStatus, _entries)


class PartitionStatus(Stored):
    """The status of a partition that was written from named partitions, keyed by dataset name and partition id."""

    stale: bool
    reads: Reads = None


def _partition_entries(key: str, status: PartitionStatus) -> Entries:
    entries = dependency_entries(key, status.reads)
    if status.stale:
        dataset, partition = split_partition_key(key)
        entries[freshness_keys.STALE_PARTITIONS + dataset, partition] = 0
    return entries


PARTITION_STATUS = Table("partition-status", PartitionStatus, _partition_entries)
