"""Jobs and workflows."""

from datetime import datetime
from typing import Literal

from runfold.views.common import Name, View
from runfold.views.runs import OpenFailure, Run, RunBrief, RunState


class JobVersion(View):
    version: str
    inputs: list[Name]
    outputs: list[Name]
    code_version: str | None
    first_at: datetime
    last_at: datetime


class Job(Name):
    type: Literal["BATCH", "STREAMING"]
    owners: list[str]
    description: str | None
    latest_run: Run | None
    open_failure: OpenFailure | None
    inputs: list[Name]
    outputs: list[Name]
    made_current_at: datetime | None
    code_version: str | None
    version: str
    renamed_to: Name | None
    retired: bool
    """Its workflow no longer has it."""
    versions: list[JobVersion] | None = None
    """Oldest first; null unless asked for."""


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
