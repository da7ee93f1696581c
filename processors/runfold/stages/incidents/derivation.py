"""The last stage of a round: announcing incidents. It looks only at those that the round's other stages touched."""

from runfold.engine.changes import Change
from runfold.engine.reading import together
from runfold.engine.rounds import Round
from runfold.stages.datasets.lateness import CALM_LEVELS
from runfold.stages.datasets.status import DATASET_STATUS, DatasetStatus
from runfold.stages.incidents import keys
from runfold.stages.incidents.causes import Cause, Causes, must_start_by
from runfold.stages.incidents.current import incident_of
from runfold.stages.incidents.deadlines import Deadlines
from runfold.stages.incidents.downstream import Downstream
from runfold.stages.incidents.first_late import first_late
from runfold.stages.incidents.status import SUBJECTS, OpenIncident, SubjectStatus
from runfold.stages.jobs import keys as job_keys
from runfold.stages.jobs.status import JOB_STATUS, JobStatus
from runfold.stages.names.aliases import all_names
from runfold.stages.runs.claims import is_shared_sources
from runfold.stages.runs.family import readable_runs, runs_above
from runfold.times import moment

_NOTHING, _NO_JOB = SubjectStatus(), JobStatus("")
_CAUSES = keys.DIRTY_JOB_CAUSES, keys.DIRTY_QUALITY, keys.DIRTY_DIVERGENCE


def _may_let_a_walk_through(old: DatasetStatus | None, new: DatasetStatus | None) -> bool:
    if old is None or old.data_at is None:
        return False
    return new is None or new.data_at is None or new.data_at < old.data_at or new.is_view


class IncidentDerivation:
    def __init__(self, round_: Round) -> None:
        self._round, self._read = round_, round_.read
        self._deadlines, self._downstream = Deadlines(round_.read, round_.policies), Downstream(round_.read)
        self._has_schedules = any(policy.cron for policy in round_.policies.job)

    async def run(self) -> None:
        round_, read = self._round, self._read
        if round_.has_new_policies:
            await self._follow_policies()
        await together([self._follow_runs(), self._follow_jobs(), self._follow_datasets()])
        round_.defer([*_CAUSES, keys.DIRTY_LATE])
        subjects = [kind + subject for kind in _CAUSES for subject in round_.take(kind)]
        if not (subjects or round_.dirty[keys.DIRTY_LATE]):
            return
        read.reindex(JOB_STATUS)
        await round_.in_groups(map(self._derive, subjects))
        read.reindex(SUBJECTS)
        await self._derive_late(round_.take(keys.DIRTY_LATE))
        self._announce()

    async def _follow_policies(self) -> None:
        read, follow_ups = self._read, self._round.follow_ups
        every_job = [job_keys.JOBS] if self._has_schedules else []
        *jobs, open_, suspects = await read.members_of_each([*every_job, keys.OPEN, keys.SUSPECTS])
        scheduled = (job for _, job in await read.newest(keys.STARTS_DUE, -1))
        follow_ups += [*open_, *suspects, *(keys.DIRTY_JOB_CAUSES + job for page in (*jobs, scheduled) for job in page)]

    async def _follow_runs(self) -> None:
        await self._round.mark_dependents(keys.DIRTY_TASK_RUNS, self._round.take(keys.DIRTY_TASK_RUNS))
        runs = await readable_runs(self._read, self._round.take(keys.DIRTY_SUSPECT))
        above = await together(runs_above(self._read, *run) for run in runs.items())
        self._round.dirty[keys.DIRTY_JOB_CAUSES].update(run.job_ref for some in (runs, *above) for run in some.values())

    async def _follow_jobs(self) -> None:
        round_, read, rewired = self._round, self._read, set[str]()
        derived = read.replaced.get(JOB_STATUS, {})
        for job, stored in derived.items():
            old, new = stored or _NO_JOB, read.known(JOB_STATUS)[job] or _NO_JOB
            if (old.inputs, old.outputs, old.is_current) != (new.inputs, new.outputs, new.is_current):
                rewired.update(old.inputs, new.inputs)
            if self._has_schedules or new.open_failure or (new.is_current and not old.is_current):
                round_.dirty[keys.DIRTY_JOB_CAUSES].add(job)
        round_.mark_dirty(await read.many(SUBJECTS, (keys.DIRTY_JOB_CAUSES + job for job in derived)))
        await round_.mark_dependents(keys.DIRTY_OUTPUTS, derived)
        await round_.mark_dependents(keys.DIRTY_COVERED, rewired)

    async def _follow_datasets(self) -> None:
        round_, known = self._round, self._read.known(DATASET_STATUS)
        stored = self._read.replaced.get(DATASET_STATUS, {})
        derived = {name: known[name] for name in stored if not is_shared_sources(name)}
        for name, new in derived.items():
            if new is not None and new.failing:
                round_.dirty[keys.DIRTY_QUALITY].add(name)
            if new is not None and new.level not in CALM_LEVELS:
                round_.dirty[keys.DIRTY_LATE].add(name)
        await round_.mark_dependents(keys.DIRTY_COVERED, derived)
        unwritten = (name for name, new in derived.items() if _may_let_a_walk_through(stored[name], new))
        await round_.mark_dependents(keys.DIRTY_UNWRITTEN, unwritten)
        if dropped := [name for name in derived if any(one and one.is_gone for one in (stored[name], derived[name]))]:
            names = await together(all_names(self._read, name) for name in dropped)
            await round_.mark_dependents(keys.DIRTY_DROPPED, set(dropped).union(*names))

    async def _derive(self, key: str) -> None:
        old, new, clock = await self._read.get(SUBJECTS, key) or _NOTHING, SubjectStatus(), self._round.clock
        is_scheduled = key[0] == keys.DIRTY_JOB_CAUSES and self._has_schedules
        new.must_start_by = deadline = await must_start_by(self._deadlines, key[1:]) if is_scheduled else None
        new.missed, new.alarm = clock.watch(deadline, old.missed, old.alarm)
        causes = Causes(self._deadlines)
        found = await causes.of(key, deadline if new.missed else None)
        incidents = (incident_of(self._deadlines, self._downstream, cause, causes.depends) for cause in found)
        new.incidents = tuple(await together(incidents))
        new.is_suspect, new.depends = causes.is_suspect, tuple(sorted(causes.depends))
        self._read.put(SUBJECTS, key, None if new == _NOTHING else new)
        self._round.dirty[keys.DIRTY_LATE] |= _late_under(old) ^ _late_under(new)

    async def _derive_late(self, pending: set[str]) -> None:
        """Late datasets that can hold one another up are judged together."""
        read, seen, due = self._read, set[str](), dict[str, int]()
        while pending:
            seen |= pending
            stored = await read.many(SUBJECTS, (keys.DIRTY_LATE + name for name in pending))
            pending, late = set().union(*map(_late_under, stored.values())), await self._deadlines.late(pending)
            holders = await together(self._round.dependents(keys.DIRTY_COVERED, [name]) for name in late)
            for name, holding in zip(late, holders, strict=True):
                pending.update(key[1:] for key in holding if key[0] == keys.DIRTY_LATE)
                if all(key[0] == keys.DIRTY_LATE for key in holding):
                    due[name] = late[name].due_at
            if not (pending := pending - seen):
                reach = await self._downstream.reach(due, max(due.values(), default=0))
                pending = (await self._deadlines.late(reach.datasets)).keys() - seen

        async def derive(name: str) -> None:
            depends: set[str] = set()
            incident = await incident_of(self._deadlines, self._downstream, Cause("late", name, due[name]), depends)
            read.put(SUBJECTS, keys.DIRTY_LATE + name, SubjectStatus((incident,), depends=tuple(sorted(depends))))

        for key in await read.many(SUBJECTS, (keys.DIRTY_LATE + name for name in seen)):
            read.put(SUBJECTS, key, None)
        await together(map(derive, first_late(self._downstream, due)))

    def _announce(self) -> None:
        """Openings come first, so that a subscriber never sees a moment with nothing open while one takes over."""
        statuses = self._read.replaced.get(SUBJECTS, {})
        old = {one.id: one for status in statuses.values() for one in (status or _NOTHING).incidents}
        new = {one.id: one for key in statuses for one in (self._read.known(SUBJECTS)[key] or _NOTHING).incidents}
        severity, now = self._round.policies.severity, moment(self._round.clock.now)
        for id_ in (*sorted(new), *sorted(old.keys() - new.keys())):
            before, after = old.get(id_), new.get(id_)
            if before is None or after is None or severity(after.level) > severity(before.level):
                kind = "opened" if before is None else "resolved" if after is None else "escalated"
                subject = (after or old[id_]).subject_fields
                self._round.changes.append(Change(f"incident.{kind}", subject, _state(before), _state(after), now))


def _late_under(status: SubjectStatus) -> set[str]:
    return {name for incident in status.incidents for name in incident.late}


def _state(incident: OpenIncident | None) -> dict[str, object] | None:
    if incident is None:
        return None
    return {"id": incident.id, "kind": incident.kind, "since": moment(incident.since), "level": incident.level}
