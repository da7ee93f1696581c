"""The incidents that are open. A query judges deadlines itself, so it needs no alarm to have rung."""

from collections.abc import Iterable

from runfold.engine.context import Context
from runfold.engine.reading import Reader, together
from runfold.stages.datasets import keys as freshness_keys
from runfold.stages.datasets.status import DATASET_STATUS
from runfold.stages.incidents import keys
from runfold.stages.incidents.causes import Cause, Causes
from runfold.stages.incidents.deadlines import Deadlines
from runfold.stages.incidents.downstream import Downstream
from runfold.stages.incidents.first_late import first_late
from runfold.stages.incidents.status import ON_DATASETS, SUBJECTS, OpenIncident
from runfold.stages.runs import keys as run_keys
from runfold.stages.runs.status import RUN_STATUS


async def incident_of(
    deadlines: Deadlines, downstream: Downstream, cause: Cause, depends: set[str] | None = None
) -> OpenIncident:
    """Add to `depends` what it depends on beside the datasets that it covers."""
    own = {cause.subject} if cause.kind in ON_DATASETS else set()
    expected = await downstream.unwritten(cause.expected, cause.expected_from)
    reach = await downstream.reach(own | cause.outputs | expected, cause.since)
    statuses = await deadlines.read.many(DATASET_STATUS, reach.datasets)
    held = {name for name, status in statuses.items() if not status.retired}
    late = await deadlines.late(held)
    if depends is not None:
        depends.update(keys.DIRTY_UNWRITTEN + name for name in (reach.stops | cause.expected) - reach.datasets)
        depends.update(keys.DIRTY_COVERED + name for name in reach.datasets - held)
    level = deadlines.policies.severity.worst(one.level for one in late.values())
    lists = tuple(sorted(held - own)), tuple(sorted(late))
    return OpenIncident(cause.kind, cause.subject, cause.since, cause.run_id, *lists, level)


async def open_incidents(context: Context) -> list[OpenIncident]:
    """It reads what is open or past a deadline, and nothing else."""
    read, at = context.read, context.at
    deadlines, downstream = Deadlines(read, context.policies, at), Downstream(read)
    starts, runs, overdue = await together(
        _up_to(read, index, at) for index in (keys.STARTS_DUE, run_keys.RUNS_DUE, freshness_keys.DATASETS_DUE)
    )
    for run_id, status in (
        await read.many(RUN_STATUS, [*runs, *await _after(read, run_keys.RUNS_ONCE_SLOW, at)])
    ).items():
        if status.stall is not None:
            deadlines.runs_due.setdefault(status.stall.job, []).append(run_id)
    subjects = {
        *await read.members(keys.SUSPECTS),
        *(keys.DIRTY_JOB_CAUSES + j for j in (*starts, *deadlines.runs_due)),
    }
    missed = {keys.DIRTY_JOB_CAUSES + job: deadline for job, deadline in starts.items()}
    causes = await together(Causes(deadlines).of(key, missed.get(key)) for key in subjects)
    found = await together(incident_of(deadlines, downstream, cause) for page in causes for cause in page)

    candidates = {*overdue, *await _after(read, freshness_keys.WATCHED_BY_WRITE, at)}.difference(
        *(one.covers for one in found)
    )
    due = {name: one.due_at for name, one in (await deadlines.late(candidates)).items()}
    await downstream.reach(due, max(due.values(), default=0))
    late = (Cause("late", name, due[name]) for name in first_late(downstream, due))
    return newest_first([*found, *await together(incident_of(deadlines, downstream, cause) for cause in late)])


async def announced_incidents(read: Reader) -> list[OpenIncident]:
    statuses = await read.many(SUBJECTS, await read.members(keys.OPEN))
    return newest_first(incident for status in statuses.values() for incident in status.incidents)


def newest_first(incidents: Iterable[OpenIncident]) -> list[OpenIncident]:
    return sorted(incidents, key=lambda one: (-one.since, one.subject, one.kind))


async def _up_to(read: Reader, index: str, at: int) -> dict[str, int]:
    return {member: score async for score, member in read.descending(index, (at + 1, ""), 200)}


async def _after(read: Reader, index: str, at: int) -> list[str]:
    """These may have been overdue then, though they are not now."""
    found = []
    async for score, member in read.descending(index):
        if score <= at:
            break
        found.append(member)
    return found
