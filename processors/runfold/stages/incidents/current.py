"""Reading the open incidents. A query judges deadlines itself, so it needs no alarm to have rung."""

from collections.abc import Collection, Iterable
from functools import partial
from itertools import chain

from runfold.engine.context import Context
from runfold.engine.reading import HistoryAway, Reader, together
from runfold.stages.datasets import keys as dataset_keys
from runfold.stages.forecasts.outlooks import announced_threats, threats_at
from runfold.stages.incidents import keys
from runfold.stages.incidents.by_hand import unresolved
from runfold.stages.incidents.causes import ignored_causes, judge
from runfold.stages.incidents.deadlines import Deadlines
from runfold.stages.incidents.first_late import first_late
from runfold.stages.incidents.holdings import OpenIncident, hold_up, holders_of
from runfold.stages.incidents.lineage import ANY_TIME, downstream_of, join_stopped_runs, upstream_of
from runfold.stages.incidents.risks import with_risks
from runfold.stages.incidents.starts import unstarted_outputs
from runfold.stages.incidents.status import JOB, LATE, SUBJECTS, Cause, SubjectStatus
from runfold.stages.jobs import keys as job_keys
from runfold.stages.runs import keys as run_keys
from runfold.stages.runs.status import RUN_STATUS


async def open_incidents(context: Context) -> list[OpenIncident]:
    """List the incidents that are open at `context.at`, newest first. Only records that concern them are read."""
    read, policies, at = context.read, context.policies, context.at
    judged = await _Judged.load(context)
    causes = await judged.causes(await _subjects_with_causes(read))
    overdue, written_later = await together(
        [read.up_to(dataset_keys.DATASETS_DUE, at), read.after(dataset_keys.WATCHED_BY_WRITE, at)]
    )
    late = await judged.deadlines.late([*overdue, *written_later])
    since = max([*(cause.since for cause in causes), *(one.due_at for one in late.values())], default=0)
    lineage = await downstream_of(read, policies, causes, late, since)
    late_causes = await unresolved(judged.deadlines, first_late(lineage, causes, late)[0]) if late else []
    incidents = hold_up(lineage, [*causes, *late_causes], late, policies.severity)
    return await with_risks(read, policies, incidents, await threats_at(context))


async def open_causes(context: Context) -> list[Cause]:
    """List the causes that are open at `context.at`, other than lateness, without finding what they hold up."""
    return await (await _Judged.load(context)).causes(await _subjects_with_causes(context.read))


async def incidents_covering(context: Context, datasets: Collection[str]) -> dict[str, list[OpenIncident]]:
    """List, for each of these datasets, the incidents that hold it up or have it as their subject.

    Only the lineage upstream of the datasets is read, so each incident's lists and level leave out everything else.
    Answers are cached with the context, and datasets that are asked about together share one walk.

    Raise `HistoryAway` while the details of any incident are in an unavailable database, since that incident may hold
    up these datasets.
    """
    judged = await context.read.once(("judged", context.at), partial(_Judged.load, context))
    if unknown := set(datasets).difference(judged.covering):
        found = await _incidents_above(context, judged, unknown)
        covering = holders_of([*found, *await _ignored_above(context, judged, unknown)], unknown)
        for one in found:
            if one.cause.own_dataset in unknown:
                covering[one.subject].append(one)
        judged.covering |= covering
    return {name: judged.covering[name] for name in datasets}


async def _incidents_above(context: Context, judged: "_Judged", datasets: set[str]) -> list[OpenIncident]:
    read, policies = context.read, context.policies
    if (since := await read.once(("latest since", context.at), judged.latest_since)) is None:
        return []
    lineage, subjects = await upstream_of(read, datasets, since)
    causes = await judged.causes(subjects)
    if not all(cause.is_complete for cause in causes):
        raise HistoryAway
    await join_stopped_runs(lineage, read, policies, causes)
    late = await judged.deadlines.late(lineage.listed)
    late_causes = await unresolved(judged.deadlines, first_late(lineage, causes, late)[0]) if late else []
    return hold_up(lineage, [*causes, *late_causes], late, policies.severity)


async def _ignored_above(context: Context, judged: "_Judged", datasets: set[str]) -> list[OpenIncident]:
    """Find the failures upstream that open no incident. A production table that waits for one must not pass a check."""
    if not context.policies.ignore:
        return []
    lineage, _ = await upstream_of(context.read, datasets)
    producers = await context.read.members_of_each(job_keys.PRODUCERS + name for name in lineage.written_at)
    causes = await ignored_causes(judged.deadlines, set(chain(*producers)), lineage.written_at)
    if not all(cause.is_complete for cause in causes):
        raise HistoryAway
    await join_stopped_runs(lineage, context.read, context.policies, causes)
    found = hold_up(lineage, causes, {}, context.policies.severity)
    for one in found:
        one.is_ignored = True
    return found


async def announced_causes(read: Reader) -> list[Cause]:
    """List the causes of the incidents that the feed has announced as open, newest first."""
    statuses = await read.many(SUBJECTS, await _subjects_with_causes(read))
    causes = (cause for status in statuses.values() for cause in status.causes)
    return sorted(causes, key=lambda cause: (-cause.since, cause.subject, cause.kind))


async def announced_incidents(context: Context) -> list[OpenIncident]:
    """List the incidents that the feed has announced as open, newest first, each with its announced level."""
    read, policies = context.read, context.policies
    causes = [cause for cause in await announced_causes(read) if cause.kind != "at_risk"]
    incidents = await with_holdings(Deadlines(read, policies), causes)
    for one in incidents:
        one.level = one.cause.level
    return await with_risks(read, policies, incidents, await announced_threats(read))


async def with_holdings(deadlines: Deadlines, causes: Collection[Cause]) -> list[OpenIncident]:
    """Find what these causes hold up, and from that the level of each incident."""
    lineage = await downstream_of(deadlines.read, deadlines.policies, causes)
    return hold_up(lineage, causes, await deadlines.late(lineage.listed), deadlines.policies.severity)


async def read_details(context: Context, subject: str) -> None:
    """Read every record needed to derive a subject's causes again, so that ageing can keep those records in Redis."""
    read, policies = context.read, context.policies
    if (status := await read.get(SUBJECTS, subject)) is not None:
        await judge(Deadlines(read, policies), subject, status.must_start_by if status.missed else None)
        stopped_runs = {run_id for cause in status.causes for run_id in cause.stopped_runs}
        await together(unstarted_outputs(read, policies, run_id) for run_id in stopped_runs)


class _Judged:
    """The causes as they are at one given time.

    Stored causes are used as they are, unless a deadline or a missing detail means that they must be judged again.
    """

    def __init__(self, deadlines: Deadlines, at: int, starts_due: Iterable[str], incomplete: list[str]) -> None:
        self.deadlines, self._at = deadlines, at
        self._unannounced = {*incomplete, *(JOB + job for job in (*starts_due, *deadlines.runs_due))}
        """The subjects that may have a cause which is not stored, or is stored incomplete."""
        self.covering: dict[str, list[OpenIncident]] = {}
        """The answers of `incidents_covering` so far."""

    @classmethod
    async def load(cls, context: Context) -> "_Judged":
        read, at = context.read, context.at
        starts_due, runs_due, once_slow = await together(
            [
                read.up_to(keys.STARTS_DUE, at),
                read.up_to(run_keys.RUNS_DUE, at),
                read.after(run_keys.RUNS_ONCE_SLOW, at),
            ]
        )
        deadlines = Deadlines(read, context.policies, at)
        for run_id, status in (await read.many(RUN_STATUS, [*runs_due, *once_slow])).items():
            if status.stall is not None:
                deadlines.runs_due.setdefault(status.stall.job, []).append(run_id)
        return cls(deadlines, at, starts_due, await read.members(keys.INCOMPLETE))

    async def causes(self, subjects: Iterable[str]) -> list[Cause]:
        """List the causes of these subjects and of any unannounced subjects, leaving out the `late` kind."""
        wanted = {key for key in subjects if not key.startswith(LATE)} | self._unannounced
        stored = await self.deadlines.read.many(SUBJECTS, wanted)
        unsure = self._unannounced.union(key for key, status in stored.items() if status.possible or status.missed)
        judged = await together(self._judge(key, stored.get(key, SubjectStatus())) for key in unsure)
        return list(chain(*judged, *(status.causes for key, status in stored.items() if key not in unsure)))

    async def _judge(self, key: str, stored: SubjectStatus) -> tuple[Cause, ...]:
        deadline = stored.must_start_by
        missed_at = deadline if deadline is not None and deadline <= self._at else None
        status = await self.deadlines.read.once(
            ("causes", key, self._at), lambda: judge(self.deadlines, key, missed_at)
        )
        return () if status is None else status.causes

    async def latest_since(self) -> int | None:
        """Find a `since` whose walk goes as far as any open incident's. Return None if no incident can be open."""
        read, at = self.deadlines.read, self._at
        indexes = [keys.OPEN, dataset_keys.WATCHED_BY_WRITE, dataset_keys.DATASETS_FAILING]
        stored, last_written, failing = await read.tops(indexes)
        if stored and failing:
            return ANY_TIME
        last_overdue = await anext(read.descending(dataset_keys.DATASETS_DUE, (at + 1, "")), None)
        times = [top[0] for top in (stored, last_overdue) if top]
        if last_written and last_written[0] > at:
            times.append(at)
        return max([*times, *(cause.since for cause in await self.causes(()))], default=None)


async def _subjects_with_causes(read: Reader) -> list[str]:
    return [key for _, key in await read.newest(keys.OPEN, -1)]
