"""Workflow views. A snapshot's counts and unions are worked out when it is read, so a task's event costs none."""

from collections import Counter
from typing import Any

from runfold.queries.context import Context, cut_page, name_fields, names_of, read_cursor
from runfold.queries.jobs import existing_job, page_of_names
from runfold.queries.runs import optional_run, run_brief, run_fields, run_view
from runfold.rules import indexes
from runfold.rules.aliases import canonical_names
from runfold.rules.family import is_skipped, load_run, load_runs, retried, tasks
from runfold.rules.inventories import kinds_of
from runfold.rules.job_status import newest_of
from runfold.rules.reading import together
from runfold.rules.runs import STATES, RunFact
from runfold.views.common import Page
from runfold.views.jobs import Snapshot, SnapshotBrief, Task, Workflow, WorkflowBrief
from runfold.views.runs import Run

_RECENT_RUNS = 20


async def _shared_fields(context: Context, job: str) -> dict[str, Any]:
    read = context.read
    recent = await load_runs(read, [run_id for _, run_id in await read.newest(indexes.RUNS_OF_JOB + job, _RECENT_RUNS)])
    success = newest_of(*await read.tops([indexes.DEFINING_SUCCESSES + job, indexes.OTHER_SUCCESSES + job]))
    return name_fields(job) | {
        "latest_run": await optional_run(context, next(iter(recent), None)),
        "last_success": await optional_run(context, success and success[1]),
        "recent_runs": [run_brief(run_id, run) for run_id, run in recent.items()],
    }


async def _snapshot_run(context: Context, job: str) -> Run | None:
    outcome = (await existing_job(context.read, job)).snapshot
    return await optional_run(context, outcome.run_id if outcome else None)


async def workflow_brief(context: Context, job: str) -> WorkflowBrief:
    run = await _snapshot_run(context, job)
    return WorkflowBrief(**await _shared_fields(context, job), snapshot=run and SnapshotBrief(run=run))


async def workflow_view(context: Context, job: str, limit: int, cursor: str | None = None) -> Workflow:
    run = await _snapshot_run(context, job)
    return Workflow(
        **await _shared_fields(context, job),
        snapshot=run and await _snapshot(context, run, limit, cursor),
        inventory_kinds=await kinds_of(context.read, job),
    )


async def workflow_list(context: Context, namespace: str | None, limit: int, cursor: str | None) -> Page[WorkflowBrief]:
    jobs, following = await page_of_names(context.read, indexes.WORKFLOWS, namespace, limit, cursor)
    return Page[WorkflowBrief](items=await together(workflow_brief(context, job) for job in jobs), next=following)


async def task_list(context: Context, run_id: str, limit: int, cursor: str | None) -> Page[Task]:
    await run_view(context, run_id)
    found = await tasks(context.read, run_id)
    return await _task_page(context, found, await retried(context.read, found), limit, cursor)


async def _task_page(
    context: Context, found: dict[str, RunFact], superseded: set[str], limit: int, cursor: str | None
) -> Page[Task]:
    after = read_cursor(cursor, tuple[str, int, str])
    order = sorted((task.job_ref, task.first_seen_at, task_id) for task_id, task in found.items())
    page, following = cut_page([place for place in order if after is None or place > after], limit, tuple)
    fields = await together(run_fields(context, task_id, found[task_id]) for _, _, task_id in page)
    return Page[Task](items=[Task(**one, retried=one["id"] in superseded) for one in fields], next=following)


async def _snapshot(context: Context, view: Run, limit: int, cursor: str | None) -> Snapshot:
    read = context.read
    found = await tasks(read, view.id)
    superseded = await retried(read, found)
    states = {task_id: task.state for task_id, task in found.items() if task_id not in superseded}
    counts = Counter(states.values())
    run = await load_run(read, view.id)
    everyone = [*found.values(), *filter(None, [run])]
    writers = [member for member in everyone if member.outputs and member.written_at is not None]
    skips = await together(is_skipped(read, writer) for writer in writers)
    inputs = {name for member in everyone for name in member.current(member.inputs)}
    outputs = {
        name
        for writer, skipped in zip(writers, skips, strict=True)
        if not skipped
        for name in writer.current(writer.outputs)
    }
    page = await _task_page(context, found, superseded, limit, cursor)
    return Snapshot.model_validate(
        {
            "run": view,
            "tasks": page.items,
            "tasks_next": page.next,
            "retried": len(superseded),
            "counts": {state: counts[state] for state in STATES if state in counts},
            "failed_tasks": sorted(task_id for task_id, state in states.items() if state == "FAILED"),
            "not_started": (run and run.reported("unstarted_tasks")) or [],
            "inputs": names_of(await canonical_names(read, inputs)),
            "outputs": names_of(await canonical_names(read, outputs)),
        }
    )
