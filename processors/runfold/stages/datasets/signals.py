"""The signals that the datasets stage sends to the rules that compare one dataset with another."""

from collections.abc import Iterable

from runfold.engine.signals import Signal, Summary
from runfold.stages.datasets.status import DATASET_STATUS, DatasetStatus
from runfold.stages.jobs.status import JOB_STATUS, JobStatus
from runfold.stages.names.aliases import ALIASES
from runfold.stages.names.signals import renamed
from runfold.stages.runs.signals import NEW_WRITER


def _changed_outputs(_: str, old: JobStatus | None, new: JobStatus | None) -> Iterable[str]:
    before = old.outputs if old and old.is_current else ()
    after = new.outputs if new and new.is_current else ()
    return () if before == after else set(before).symmetric_difference(after)


WRITTEN = Signal("written", recorded=True)
"""The claims on this dataset changed, or it turned into a view or back."""
PARTITION_WRITTEN = Signal("partition-written", recorded=True)
"""The claims on this partition changed. The subject is the dataset's name and the partition's id."""
ALL_PARTITIONS = Summary[DatasetStatus, object]("all-partitions", DATASET_STATUS, lambda status: status.common_part)
"""Something changed that all this dataset's partitions share, such as a write that names none of them."""
NEW_WRITER.sent_by(ALIASES, renamed).sent_by(JOB_STATUS, _changed_outputs)
RETESTED = Signal("retested", recorded=True)
"""The results of a dataset's assertions may have changed. It is sent only for a dataset that several jobs test."""
