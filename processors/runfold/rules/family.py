"""Runs in relation to one another: parents, siblings, tasks, retries and skips."""

from collections.abc import Iterable, Mapping

from runfold.rules import indexes
from runfold.rules.names import short_digest
from runfold.rules.reading import Reader, together
from runfold.rules.run_table import CHILD_ID_START, DEFINING_CHILD, FAILED_CHILD, RUNS, execution_of
from runfold.rules.runs import HIDDEN, RunFact


async def load_runs(read: Reader, run_ids: Iterable[str]) -> dict[str, RunFact]:
    return {run_id: run for run_id, run in (await read.many(RUNS, run_ids)).items() if not run.expired}


async def load_run(read: Reader, run_id: str | None) -> RunFact | None:
    run = None if run_id is None else await read.get(RUNS, run_id)
    return None if run is None or run.expired else run


async def children(read: Reader, parents: Iterable[str], prefix: str = "") -> dict[str, RunFact]:
    pages = await together(read.members(indexes.CHILDREN + parent, prefix) for parent in parents)
    return await load_runs(read, (entry[CHILD_ID_START:] for page in pages for entry in page))


async def sharing_tasks(read: Reader, run_id: str) -> list[str]:
    """The run, and the other runs of its execution."""
    run = await load_run(read, run_id)
    execution = None if run is None else execution_of(run)
    if execution is None:
        return [run_id]
    return sorted({run_id, *await read.members(indexes.RUNS_OF_EXECUTION + execution)})


async def tasks(read: Reader, run_id: str) -> dict[str, RunFact]:
    """A run's descendants, with those of the runs that share their tasks."""
    parents = await sharing_tasks(read, run_id)
    seen, found = set(parents), {}
    while parents:
        generation = {child: run for child, run in (await children(read, parents)).items() if child not in seen}
        seen.update(generation)
        found.update(generation)
        above = [child for child, run in generation.items() if run.named or execution_of(run)]
        peers = {peer for group in await together(sharing_tasks(read, child) for child in above) for peer in group}
        parents = sorted(peers)
    return {task: run for task, run in found.items() if run.traits.role != HIDDEN}


async def retried(read: Reader, runs: Mapping[str, RunFact]) -> set[str]:
    """Those of `runs` that have a sibling among them with the same job and map index, and a higher attempt."""
    attempts = {run_id: attempt for run_id, run in runs.items() if (attempt := run.reported("attempt")) is not None}
    parents = await load_runs(read, {parent for run_id in attempts if (parent := runs[run_id].task_of)})
    executions = {parent: execution_of(run) for parent, run in parents.items()}
    tries: dict[tuple[object, ...], list[str]] = {}
    for run_id in attempts:
        run = runs[run_id]
        execution, map_index = executions.get(run.task_of or ""), run.reported("map_index")
        under = (execution,) if execution else run.task_of
        tries.setdefault((under, run.job_ref, -1 if map_index is None else map_index), []).append(run_id)
    found: set[str] = set()
    for group in tries.values():
        last = max(attempts[run_id] for run_id in group)
        found.update(run_id for run_id in group if attempts[run_id] < last)
    return found


async def is_skipped(read: Reader, run: RunFact) -> bool:
    task_id = run.reported("task_id")
    parent = None if task_id is None else await load_run(read, run.task_of)
    return parent is not None and task_id in (parent.reported("skipped_tasks") or ())


async def ancestors(read: Reader, run_id: str) -> list[str]:
    """The run, its parent, and so on up. Parents may form a cycle."""
    chain = {run_id: None}
    run = await load_run(read, run_id)
    while run is not None and (parent := run.parent_id) is not None and parent not in chain:
        chain[parent] = None
        run = await load_run(read, parent)
    return list(chain)


async def defining_siblings(read: Reader, run: RunFact) -> dict[str, RunFact]:
    """One COMPLETED run of the same job and parent for each distinct set of datasets."""
    if run.task_of is None:
        return {}
    prefix = short_digest(run.job_ref) + DEFINING_CHILD
    distinct: dict[str, str] = {}
    for parent in await sharing_tasks(read, run.task_of):
        start, size = "", 4
        while page := await read.members(indexes.CHILDREN + parent, prefix, start, size):
            distinct.update((entry[:CHILD_ID_START], entry[CHILD_ID_START:]) for entry in page)
            if len(page) < size:
                break
            # A semicolon sorts just after the colon, so this skips the rest of the last set.
            start, size = page[-1][: CHILD_ID_START - 1] + ";", size * 4
    return await load_runs(read, distinct.values())


async def sibling_failed_for_good(read: Reader, run: RunFact, names: Iterable[str]) -> bool:
    """Whether a sibling of the same job that lists one of `names` as output is FAILED and not retried."""
    if run.task_of is None:
        return False
    parents, job = await sharing_tasks(read, run.task_of), short_digest(run.job_ref)
    failed = {
        sibling_id
        for sibling_id, sibling in (await children(read, parents, job + FAILED_CHILD)).items()
        if sibling != run and not sibling.current(sibling.outputs).keys().isdisjoint(names)
    }
    return bool(failed) and bool(failed - await retried(read, await children(read, parents, job)))
