"""Search results, and what needs attention."""

from typing import Literal

from runfold.views.common import View
from runfold.views.datasets import DatasetBrief
from runfold.views.jobs import WorkflowBrief
from runfold.views.runs import Run


class Match(View):
    type: Literal["workflow", "job", "dataset", "run"]
    namespace: str
    name: str
    run_id: str | None = None


class Totals(View):
    runs: dict[str, int]
    """By state."""
    workflows: int
    jobs: int
    datasets: int
    failed_workflows: int
    silent_runs: int
    late_datasets: int
    failing_datasets: int


class Overview(View):
    """The first few of each kind of trouble."""

    totals: Totals
    failed_workflows: list[WorkflowBrief]
    silent_runs: list[Run]
    late_datasets: list[DatasetBrief]
    failing_datasets: list[DatasetBrief]
