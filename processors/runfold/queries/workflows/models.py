"""Workflows and their tasks."""

from datetime import datetime

from runfold.engine.models import Name, View
from runfold.queries.runs.models import OpenFailure, Run, RunBrief, RunState


class Task(Run):
    retried: bool
    """A sibling with the same job and `map_index` has a higher `attempt`."""


class SnapshotBrief(View):
    run: Run


class Snapshot(SnapshotBrief):
    tasks: list[Task]
    """The first page."""
    tasks_next: str | None
    retried: int
    counts: dict[RunState, int]
    failed_tasks: list[str]
    not_started: list[str]
    inputs: list[Name]
    outputs: list[Name]


class FailedPeriod(View):
    period: datetime
    run_id: str


class WorkflowBase(Name):
    retired: bool
    latest_run: Run | None
    open_failure: OpenFailure | None
    last_success: Run | None
    recent_runs: list[RunBrief]
    """The newest 20."""


class WorkflowBrief(WorkflowBase):
    """A workflow in a list."""

    snapshot: SnapshotBrief | None


class Workflow(WorkflowBase):
    snapshot: Snapshot | None
    failed_periods: list[FailedPeriod]
    """The first page, newest first."""
    failed_periods_next: str | None
    inventory_kinds: list[str]
