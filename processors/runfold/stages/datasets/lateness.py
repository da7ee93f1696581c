"""Is a dataset late? Only a policy says so, counting from the last delivery: a write that brought what it asks for."""

from typing import NamedTuple

from msgspec.structs import replace

from runfold.config.policies import USUAL, DatasetPolicy, Level, Policies
from runfold.engine.alarms import Alarm, Clock
from runfold.engine.reading import Reader
from runfold.stages.datasets.deliveries import last_delivery
from runfold.stages.datasets.labels import dataset_policy
from runfold.stages.datasets.rhythm import Rhythm
from runfold.stages.datasets.sources import Sources
from runfold.stages.datasets.status import DatasetStatus
from runfold.times import MICROSECOND

CALM_LEVELS = (None, "ok", "unknown")


class Lateness(NamedTuple):
    level: str
    due_at: int | None
    message: str | None
    rhythm: Rhythm | None = None


def _deadlines(policy: DatasetPolicy, due_at: int) -> list[tuple[int, Level]]:
    return [(due_at + level.after // MICROSECOND, level) for level in policy.levels]


async def lateness_at(
    read: Reader, policies: Policies, dataset: str, status: DatasetStatus, at: int
) -> Lateness | None:
    if (policy := await dataset_policy(read, policies, dataset)) is None:
        return None
    is_derived = status.watched and (policy.max_age != USUAL or status.rhythm is not None)
    if status.data_at is not None and (at < status.data_at or not is_derived):
        found = await last_delivery(Sources(read, policies), dataset, status, policy, min(at, status.data_at))
        status = replace(status, delivered_at=found[0], rhythm=found[1])
    return _lateness(policy, status, at)


def _lateness(policy: DatasetPolicy | None, status: DatasetStatus, at: int) -> Lateness | None:
    if policy is None or status.is_gone:
        return None
    rhythm = status.rhythm if policy.max_age == USUAL else None
    due_at = None if status.delivered_at is None else (rhythm or policy).due_after(status.delivered_at)
    if due_at is None:
        return Lateness("unknown", None, None, rhythm)
    if reached := [level for deadline, level in _deadlines(policy, due_at) if deadline <= at]:
        return Lateness(reached[-1].level, due_at, reached[-1].message, rhythm)
    return Lateness("ok", due_at, None, rhythm)


def due_and_late_from(policy: DatasetPolicy | None, status: DatasetStatus) -> tuple[int | None, int | None]:
    late = _lateness(policy, status, 0)
    if policy is None or late is None or late.due_at is None:
        return None, None
    return late.due_at, _deadlines(policy, late.due_at)[0][0]


def levels_to_announce(
    policy: DatasetPolicy | None, status: DatasetStatus, clock: Clock
) -> tuple[list[tuple[str | None, int]], Alarm | None]:
    """The levels that follow the one last announced, each with its time, and the next alarm.

    A level falls at once, but rises only when its alarm rings.
    """
    late = _lateness(policy, status, clock.now)
    if policy is None or late is None or late.due_at is None:
        level = late and late.level
        return [] if level == status.level else [(level, clock.now)], None

    deadlines = _deadlines(policy, late.due_at)
    ranks = {level.level: rank for rank, level in enumerate(policy.levels, 1)}
    held, reached = ranks.get(status.level or "", 0), ranks.get(late.level, 0)
    steps: list[tuple[str | None, int]] = []
    if reached <= held:
        held = reached
        if late.level != status.level:
            steps.append((late.level, clock.now))
    elif clock.rings(status.alarm, deadlines[held][0]):
        steps += [(level.level, at) for at, level in deadlines[held:reached] if clock.has_passed(at)]
        held += len(steps)
    return steps, clock.set(status.alarm, deadlines[held][0]) if held < len(deadlines) else None
