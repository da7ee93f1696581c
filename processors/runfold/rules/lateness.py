"""Is a dataset late? Only a policy says so."""

from typing import NamedTuple

from runfold.rules.clock import Alarm, Clock
from runfold.rules.dataset_status import DatasetStatus
from runfold.rules.policies import DatasetPolicy, Level
from runfold.rules.times import MICROSECOND

CALM_LEVELS = (None, "ok", "unknown")


class Lateness(NamedTuple):
    level: str
    due_at: int | None
    message: str | None


def _deadlines(policy: DatasetPolicy, due_at: int) -> list[tuple[int, Level]]:
    return [(due_at + level.after // MICROSECOND, level) for level in policy.levels]


def lateness(policy: DatasetPolicy | None, status: DatasetStatus, at: int) -> Lateness | None:
    if policy is None or (status.last_write is not None and status.last_write.dropped):
        return None
    if status.data_at is None:
        return Lateness("unknown", None, None)
    due_at = policy.due_after(status.data_at)
    reached = [level for deadline, level in _deadlines(policy, due_at) if deadline <= at]
    return Lateness(reached[-1].level, due_at, reached[-1].message) if reached else Lateness("ok", due_at, None)


def levels_to_announce(
    policy: DatasetPolicy | None, status: DatasetStatus, clock: Clock
) -> tuple[list[tuple[str | None, int]], Alarm | None]:
    """The levels that follow the one last announced, each with its time, and the next alarm.

    A level falls at once, but rises only when its alarm rings.
    """
    late = lateness(policy, status, clock.now)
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
