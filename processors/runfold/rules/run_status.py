"""What is derived for a run: whether it was announced as silent, and which workflows its captures belong to."""

from runfold.rules import indexes, marks
from runfold.rules.changes import Change, run_change
from runfold.rules.clock import Alarm, Clock
from runfold.rules.family import load_run
from runfold.rules.inventories import placements
from runfold.rules.merging import Stored
from runfold.rules.policies import Policies
from runfold.rules.reading import Reader
from runfold.rules.silence import silent_from
from runfold.rules.tables import Entries, Table


class RunStatus(Stored):
    alarm: Alarm | None = None
    silent: bool = False
    captures: tuple[tuple[str, str], ...] = ()
    """(job, member) in the index of that job's captures."""
    ancestors: tuple[str, ...] = ()
    """The runs that `captures` was read from."""
    typed_by: str | None = None
    """The job whose type decides whether it is silent, where its own events give none."""


def _entries(run_id: str, status: RunStatus) -> Entries:
    entries = {(indexes.CAPTURES_OF_JOB + job, member): 0 for job, member in status.captures}
    entries |= {(indexes.DEPENDENTS + marks.RUN + above, marks.RUN + run_id): 0 for above in status.ancestors}
    if status.typed_by is not None:
        entries[indexes.DEPENDENTS + marks.TYPE + status.typed_by, marks.RUN + run_id] = 0
    if status.alarm is not None:
        entries[indexes.DEADLINES, marks.RUN + run_id] = status.alarm.wake_at
    return entries


RUN_STATUS = Table("run-status", RunStatus, _entries)
_NOTHING = RunStatus()


async def derive_run(read: Reader, run_id: str, policies: Policies, clock: Clock) -> list[Change]:
    old = await read.get(RUN_STATUS, run_id) or _NOTHING
    run = await load_run(read, run_id)
    if run is None:
        read.put(RUN_STATUS, run_id, None)
        return []
    new = RunStatus()
    deadline = await silent_from(read, run_id, run, policies, clock.now)
    if deadline is not None:
        new.silent = deadline <= clock.now and (old.silent or clock.rings(old.alarm, deadline))
        new.alarm = None if new.silent else clock.set(old.alarm, deadline)
    if run.manner is None and run.state == "RUNNING" and (deadline is None or deadline <= clock.now):
        new.typed_by = run.job_ref
    if run.inventory_kinds:
        new.captures, new.ancestors = await placements(read, run_id, run)
    read.put(RUN_STATUS, run_id, None if new == _NOTHING else new)
    if new.silent == old.silent:
        return []
    at = deadline if new.silent and deadline is not None else clock.now
    return [run_change("run.silent", run_id, run.job_ref, old.silent, new.silent, at)]
