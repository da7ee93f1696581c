"""What is derived for a run. Most have nothing, and so no record."""

from runfold.engine.alarms import Alarm
from runfold.engine.dependencies import DEADLINES, Reads, dependency_entries
from runfold.engine.merging import Stored
from runfold.engine.tables import Entries, Table
from runfold.stages.runs import keys as run_keys
from runfold.stages.runs.failures import Failure, failure_entries


class Verdict(Stored):
    """Kept for a run whose state alone does not say how it stands."""

    job: str
    first_seen_at: int
    outcome: str | None
    """None if it is the plain outcome of its state."""
    hidden: bool = False
    mends: bool = False
    """It may mend a failure, though it has not completed."""
    failure: Failure | None = None


class Stall(Stored):
    """Kept for a running run that may turn silent or slow."""

    job: str
    first_seen_at: int
    due_at: int
    until: int | None = None
    """It was slow only until it turned silent then, since a later run has ended."""


class RunStatus(Stored):
    alarm: Alarm | None = None
    silent: bool = False
    """As last announced."""
    verdict: Verdict | None = None
    reads: Reads = None
    captures: tuple[tuple[str, str], ...] = ()
    """(job, member) in the index of that job's captures."""
    stall: Stall | None = None
    slow_alarm: Alarm | None = None
    slow: bool = False
    """As last announced."""

    @property
    def outcome(self) -> str | None:
        """None if it is the plain outcome of the run's state."""
        return None if self.verdict is None else self.verdict.outcome


NO_STATUS = RunStatus()


def _entries(run_id: str, status: RunStatus) -> Entries:
    entries = dependency_entries(run_id, status.reads)
    for job, member in status.captures:
        entries[run_keys.CAPTURES_OF_JOB + job, member] = 0
    if alarms := [alarm.wake_at for alarm in (status.alarm, status.slow_alarm) if alarm is not None]:
        entries[DEADLINES, f"{run_keys.DERIVATION}:{run_id}"] = min(alarms)
    if status.silent or status.slow:
        entries[run_keys.SILENT_OR_SLOW_RUNS, run_id] = 0
    if (stall := status.stall) is not None:
        if stall.until is not None:
            entries[run_keys.RUNS_ONCE_SLOW, run_id] = stall.until
        elif status.silent or status.slow:
            entries[run_keys.STALLED_RUNS + stall.job, run_id] = stall.first_seen_at
        else:
            entries[run_keys.RUNS_DUE, run_id] = stall.due_at
    if (verdict := status.verdict) is not None:
        if verdict.outcome is not None and not verdict.hidden:
            entries[run_keys.RUNS_WITH_OUTCOME + verdict.outcome, run_id] = verdict.first_seen_at
        if verdict.mends:
            entries[run_keys.OTHER_MENDERS + verdict.job, run_id] = verdict.first_seen_at
        if verdict.failure is not None:
            entries |= failure_entries(run_id, verdict.job, verdict.first_seen_at, verdict.failure)
    return entries


RUN_STATUS = Table("run-status", RunStatus, _entries)
