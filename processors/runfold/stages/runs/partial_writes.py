"""Tells whether a write holds only some of a task's rows."""

from runfold.engine.reading import Reader
from runfold.stages.runs.blame import failed_task_ids
from runfold.stages.runs.family import load_run, load_runs, sibling_group
from runfold.stages.runs.status import NO_STATUS, RUN_STATUS


async def is_partial(read: Reader, run_id: str | None, names: tuple[str, ...]) -> bool:
    """Tell whether a failed sibling of a run's own job has one of `names` as an output, and has not been redone."""
    run = await load_run(read, run_id)
    if run is None or (group := await sibling_group(read, run)) is None:
        return False
    failed = await failed_task_ids(read, group, run.job_ref)
    read.want(RUN_STATUS, failed)
    for sibling_id, sibling in (await load_runs(read, failed)).items():
        lists_it = sibling_id != run_id and not sibling.current(sibling.outputs).keys().isdisjoint(names)
        status = await read.get(RUN_STATUS, sibling_id) or NO_STATUS
        # The job's own later run ends the failure, but leaves this write as it was.
        is_redone = status.is_redone and not (status.failure and status.failure.is_followed_by_other_work)
        if lists_it and not is_redone and await sibling_group(read, sibling) == group:
            return True
    return False
