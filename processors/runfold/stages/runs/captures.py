"""Where a run that captured an inventory is listed."""

from runfold.engine.reading import Reader
from runfold.names import join
from runfold.stages.runs.facts import RunFact
from runfold.stages.runs.family import runs_above, task_group


async def placements(read: Reader, run_id: str, run: RunFact) -> tuple[tuple[str, str], ...]:
    """Return the (job, member) entries that list a capturing run under its own job and the job of each ancestor."""
    above = {} if run.hidden else await runs_above(read, run_id, run)
    owners = [(run.job_ref, "r" + run_id), *((owner.job_ref, task_group(key, owner)) for key, owner in above.items())]
    return tuple(sorted({(job, join(kind, group, run_id)) for job, group in owners for kind in run.inventory_kinds}))
