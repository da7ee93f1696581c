"""Search results, and what needs attention."""

from typing import Literal

from runfold.views.common import Name, View
from runfold.views.datasets import DatasetBrief
from runfold.views.jobs import WorkflowBrief
from runfold.views.runs import Run


class Match(View):
    type: Literal["workflow", "job", "dataset", "run"]
    namespace: str
    name: str
    run_id: str | None = None


class HiddenFailure(Name):
    """A workflow whose snapshot run is `COMPLETED`, and the newest of its `failed_tasks`."""

    task: Run


class Totals(View):
    runs: dict[str, int]
    """By state."""
    workflows: int
    jobs: int
    datasets: int
    failed_workflows: int
    hidden_failures: int
    """Workflows that completed with a failed task, as far as the 500 newest failed runs show."""
    silent_runs: int
    late_datasets: int
    failing_datasets: int


class Overview(View):
    """The first few of each kind of trouble."""

    totals: Totals
    failed_workflows: list[WorkflowBrief]
    hidden_failures: list[HiddenFailure]
    silent_runs: list[Run]
    late_datasets: list[DatasetBrief]
    failing_datasets: list[DatasetBrief]
