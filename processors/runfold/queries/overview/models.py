"""What needs attention."""

from runfold.engine.models import Name, View
from runfold.queries.datasets.models import DatasetBrief
from runfold.queries.jobs.models import Job
from runfold.queries.runs.models import Run
from runfold.queries.workflows.models import WorkflowBrief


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
