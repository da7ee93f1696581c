"""Signals about runs, for the rules of this stage and of later ones."""

from runfold.engine.signals import grouped
from runfold.stages.runs.facts import RunFact
from runfold.stages.runs.table import RUNS, execution_of


def _as_task(run: RunFact) -> dict[str, object]:
    """Give what a run adds to the tasks of its parent."""
    if (parent_id := run.task_of) is None or run.discarded:
        return {}
    return {parent_id: (run.job_ref, run.hidden, run.is_live, run.named is None, execution_of(run))}


TASKS = grouped("tasks", RUNS, _as_task)
"""A run directly under this run has appeared, changed or left. The subject is the parent's id."""
