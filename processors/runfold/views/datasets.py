"""Datasets, their lineage and their plans."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from runfold.views.common import Name, Node, View
from runfold.views.runs import RunState

DatasetChange = Literal["code_changed", "upstream_behind", "upstream_code_changed", "upstream_data_changed"]
Reason = Literal[DatasetChange, "never_written", "partial", "upstream_planned"]
Direction = Literal["upstream", "downstream", "both"]


class SchemaField(View):
    name: str
    type: str | None


class QualityResult(View):
    name: str
    column: str | None
    severity: str | None
    success: bool | None
    """Null for a test that never ran."""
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
    """`ok`, the last level reached, or `unknown` if the dataset was never written."""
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
    quality: list[QualityResult]
    last_write: LastWrite | None
    changes: list[DatasetChange]
    late: Late | None


class Dataset(DatasetBrief):
    fields: list[SchemaField]
    causes: dict[DatasetChange, list[Node]]
    """For each change, the first 100 jobs or datasets behind it."""
    partitions: list[Partition]
    """The first page."""
    partitions_next: str | None


class LineageNode(Node):
    state: RunState | None = None
    """A job's latest run's."""
    last_write_at: datetime | None = None
    changes: list[DatasetChange] = Field(default_factory=list)
    late: Late | None = None
    failing: list[str] = Field(default_factory=list)
    """A dataset's failing assertions."""


class Edge(View):
    from_: Node = Field(alias="from")
    to: Node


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
