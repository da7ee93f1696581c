"""Which deadlines have passed: by a given time for a query, and as announced for a round."""

from dataclasses import dataclass, field
from typing import NamedTuple

from runfold.config.policies import Policies
from runfold.engine.reading import Reader, together
from runfold.stages.datasets.lateness import CALM_LEVELS, lateness_at
from runfold.stages.datasets.status import DATASET_STATUS
from runfold.stages.runs.facts import RunFact
from runfold.stages.runs.labels import job_policy
from runfold.stages.runs.outcomes import outcome_of, silent_from
from runfold.stages.runs.stalls import later_ended_run, slow_from
from runfold.stages.runs.status import RUN_STATUS


class Stalls(NamedTuple):
    silent: bool = False
    slow: bool = False


class Overdue(NamedTuple):
    due_at: int
    level: str


@dataclass
class Deadlines:
    read: Reader
    policies: Policies
    at: int | None = None
    """None goes by the alarms that have rung."""
    runs_due: dict[str, list[str]] = field(default_factory=dict)
    """By job, the runs that may have stalled by `at` though no alarm has rung."""
    _overdue: dict[str, Overdue | None] = field(default_factory=dict)

    async def is_silent(self, run_id: str, run: RunFact) -> bool:
        if self.at is None:
            status = await self.read.get(RUN_STATUS, run_id)
            return status is not None and status.silent
        if await outcome_of(self.read, run_id, run) != "running":
            return False
        deadline = await silent_from(self.read, run_id, run, self.policies, self.at)
        return deadline is not None and deadline <= self.at

    async def stalls(self, run_id: str, run: RunFact) -> Stalls:
        """A silent run is neither once a later run has ended."""
        read = self.read
        if self.at is None:
            status = await read.get(RUN_STATUS, run_id)
            if status is None or status.stall is None or status.stall.until is not None:
                return Stalls()
            return Stalls(status.silent, status.slow)
        silent = await self.is_silent(run_id, run)
        if await later_ended_run(read, run) if silent else await outcome_of(read, run_id, run) != "running":
            return Stalls()
        deadline = slow_from(run, await job_policy(read, self.policies, run.job_ref))
        return Stalls(silent, deadline is not None and deadline <= self.at)

    async def late(self, datasets: set[str]) -> dict[str, Overdue]:
        """Those of these that are late."""
        unknown = datasets.difference(self._overdue)
        statuses = await self.read.many(DATASET_STATUS, unknown)
        found: dict[str, Overdue | None] = dict.fromkeys(unknown)
        watched = {name: status for name, status in statuses.items() if status.watched}
        if (at := self.at) is None:
            levels = [(status.due_at, status.level) for status in watched.values()]
        else:
            judged = await together(lateness_at(self.read, self.policies, *one, at) for one in watched.items())
            levels = [(one.due_at, one.level) if one else (None, None) for one in judged]
        for name, (due_at, level) in zip(watched, levels, strict=True):
            if due_at is not None and level is not None and level not in CALM_LEVELS:
                found[name] = Overdue(due_at, level)
        self._overdue |= found
        return {name: overdue for name in datasets if (overdue := self._overdue[name])}
