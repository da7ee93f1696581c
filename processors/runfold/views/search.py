"""Search results, and what needs attention."""

from typing import Literal

from runfold.views.common import Name, View
from runfold.views.datasets import DatasetBrief
from runfold.views.jobs import Job, WorkflowBrief
from runfold.views.runs import Run


class Match(View):
    type: Literal["workflow", "job", "dataset", "run"]
    namespace: str
    name: str
    run_id: str | None = None


class HiddenFailure(Name):
    """A workflow whose open failure is a `partly_failed` run, and the newest of its failed tasks."""

    task: Run


class Totals(View):
    runs: dict[str, int]
    """By state."""
    workflows: int
    jobs: int
    datasets: int
    failed_workflows: int
    """Those with an open failure."""
    hidden_failures: int
    """Those of them whose run completed, with a failed task."""
    failed_jobs: int
    """The jobs with an open failure that are not workflows."""
    silent_runs: int
    late_datasets: int
    failing_datasets: int


class Overview(View):
    """The first few of each kind of trouble."""

    totals: Totals
    failed_workflows: list[WorkflowBrief]
    hidden_failures: list[HiddenFailure]
    failed_jobs: list[Job]
    silent_runs: list[Run]
    late_datasets: list[DatasetBrief]
    failing_datasets: list[DatasetBrief]
