"""Datasets, their lineage and their plans."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from runfold.views.common import Name, Node, View
from runfold.views.runs import OpenFailure, RunOutcome, RunState

DatasetChange = Literal["code_changed", "upstream_behind", "upstream_code_changed", "upstream_data_changed"]
Reason = Literal[
    DatasetChange, "failed", "late", "never_written", "not_run", "partial", "truncated", "upstream_planned"
]
Direction = Literal["upstream", "downstream", "both"]


class SchemaField(View):
    name: str
    type: str | None


class QualityResult(View):
    name: str
    job: Name | None
    """The job that reported it."""
    column: str | None
    severity: str | None
    success: bool | None
    """Null for a test that never ran."""
    expected: str | None
    actual: str | None
    """Both are kept only for a failure."""
    at: datetime


class LastWrite(View):
    at: datetime
    run_id: str | None
    job: Name | None
    row_count: int | None
    version: str | None
    partial: bool


class Late(View):
    level: str
    """`ok`, the last level reached, or `unknown` if there has been no delivery."""
    due_at: datetime | None
    message: str | None


class Partition(View):
    id: str
    last_write: LastWrite | None
    changes: list[DatasetChange]


class DatasetBrief(Name):
    """A dataset in a list."""

    aliases: list[Name]
    owners: list[str]
    description: str | None
    dropped: bool
    truncated: bool
    """It was emptied after its last write."""
    quality: list[QualityResult]
    last_write: LastWrite | None
    changes: list[DatasetChange]
    stale_partitions: int
    late: Late | None


class Cause(Node):
    """The job whose code changed, the source that changed, or the dataset upstream that has such a change."""

    job: Name | None
    """The job that must run again."""
    input: Name | None
    """The source that it has not read since it changed."""
    partition: str | None
    """The partition that is behind, if only some are."""
    at: datetime | None
    """When that source was written, or the job's present code last reported."""


class Dataset(DatasetBrief):
    fields: list[SchemaField]
    causes: dict[DatasetChange, list[Cause]]
    """For each change, its first 100 causes."""
    partitions: list[Partition]
    """The first page."""
    partitions_next: str | None


class LineageNode(Node):
    state: RunState | None = None
    outcome: RunOutcome | None = None
    """Both are those of a job's latest run."""
    open_failure: OpenFailure | None = None
    past: bool = False
    """A job that is shown only for a write that it once made."""
    dropped: bool = False
    truncated: bool = False
    partial: bool = False
    last_write_at: datetime | None = None
    changes: list[DatasetChange] = Field(default_factory=list)
    late: Late | None = None
    failing: list[str] = Field(default_factory=list)
    """A dataset's failing assertions."""


class Edge(View):
    from_: Node = Field(alias="from")
    to: Node
    past: bool = False
    """It comes from a dataset's last write, since no current job produces the dataset."""


class Lineage(View):
    start: Node
    nodes: list[LineageNode]
    edges: list[Edge]
    truncated: bool


class Step(View):
    job: Name | None
    dataset: Name
    partition: str | None
    reasons: list[Reason]


class Plan(View):
    dataset: Name
    steps: list[Step]
