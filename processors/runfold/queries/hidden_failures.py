"""Workflows that ended well although a task failed for good, as a Spark application does after a failed query."""

from runfold.queries.context import Context, name_fields
from runfold.queries.runs import run_fields
from runfold.rules import indexes
from runfold.rules.family import ancestors, children, load_runs, retried, sharing_tasks
from runfold.rules.job_status import JOB_STATUS
from runfold.rules.names import short_digest
from runfold.rules.reading import Reader, together
from runfold.rules.runs import HIDDEN, RunFact
from runfold.views.runs import Run
from runfold.views.search import HiddenFailure

_FAILURES_SEARCHED = 500


async def _workflow_hiding(read: Reader, task_id: str, task: RunFact) -> str | None:
    if task.task_of is None or task.traits.role == HIDDEN:
        return None
    above = await load_runs(read, await ancestors(read, task_id))
    top = next((run_id for run_id, run in above.items() if run.task_of is None), None)
    if top is None:
        return None
    status = await read.get(JOB_STATUS, above[top].job_ref)
    if status is None or status.renamed_to or status.snapshot is None or status.snapshot.state != "COMPLETED":
        return None
    if status.snapshot.run_id not in await sharing_tasks(read, top):
        return None
    siblings = await children(read, await sharing_tasks(read, task.task_of), short_digest(task.job_ref))
    return None if task_id in await retried(read, siblings) else above[top].job_ref


async def hidden_failures(context: Context) -> list[HiddenFailure]:
    read = context.read
    newest = await read.newest(indexes.RUNS_IN_STATE + "FAILED", _FAILURES_SEARCHED)
    failed = await load_runs(read, [run_id for _, run_id in newest])
    workflows = await together(_workflow_hiding(read, *task) for task in failed.items())
    found: dict[str, str] = {}
    for task_id, workflow in zip(failed, workflows, strict=True):
        if workflow is not None:
            found.setdefault(workflow, task_id)
    tasks = await together(run_fields(context, task_id, failed[task_id]) for task_id in found.values())
    return [HiddenFailure(**name_fields(job), task=Run(**task)) for job, task in zip(found, tasks, strict=True)]
