"""The last stage of a round, which announces incidents.

1. Find the failures whose work has been redone. Derive the causes of each job, dataset and journal that was touched.
2. Derive what the runs that those causes stopped have left unwritten.
3. Derive the late incidents and the levels.
4. Give each deadline at risk to an incident, and announce the incidents that opened, escalated or were resolved.
"""

from collections.abc import Iterable
from functools import partial

from msgspec.structs import replace

from runfold.config.policies import Policies
from runfold.engine.changes import Change
from runfold.engine.index_queries import Members
from runfold.engine.reading import HistoryAway, together
from runfold.engine.rounds import Derivation, Round
from runfold.engine.signals import POLICIES, Signal
from runfold.stages.actions.facts import RESOLUTIONS
from runfold.stages.forecasts.keys import AT_RISK
from runfold.stages.incidents import keys, signals
from runfold.stages.incidents.by_hand import LAPSED, resolved_datasets
from runfold.stages.incidents.causes import judge
from runfold.stages.incidents.deadlines import Deadlines
from runfold.stages.incidents.lateness import follow_lateness
from runfold.stages.incidents.redoing import REDOING, derive_redone
from runfold.stages.incidents.risks import follow_risks
from runfold.stages.incidents.schedules import may_have_schedule, must_start_by
from runfold.stages.incidents.starts import unstarted_outputs
from runfold.stages.incidents.status import (
    DERIVATION_NAME,
    HELD_PATHS,
    JOB,
    JOURNAL,
    LATE,
    QUALITY,
    STOPPED_RUNS,
    SUBJECTS,
    Cause,
    StoppedRun,
    SubjectStatus,
)
from runfold.stages.jobs import keys as job_keys
from runfold.stages.jobs.derivation import JOB_DERIVED
from runfold.stages.jobs.status import JOB_STATUS
from runfold.stages.names.aliases import canonical_names
from runfold.stages.turns import LAST_TURN
from runfold.times import moment

_NOTHING = SubjectStatus()


async def _every(prefix: str, _: Round, subjects: Iterable[str]) -> list[str]:
    return [prefix + subject for subject in subjects]


async def _suspects(prefix: str, round_: Round, subjects: Iterable[str]) -> Iterable[str]:
    """Return the keys of the subjects that already have a status, which are called suspects."""
    return await round_.read.many(SUBJECTS, [prefix + subject for subject in subjects])


async def _suspect_or_scheduled_jobs(round_: Round, jobs: set[str]) -> Iterable[str]:
    policies = round_.policies
    scheduled = [JOB + job for job in jobs if may_have_schedule(policies, job)] if _has_schedules(round_) else []
    return [*scheduled, *await _suspects(JOB, round_, jobs)]


async def _failing_datasets(round_: Round, names: set[str]) -> Iterable[str]:
    return await _suspects(QUALITY, round_, await canonical_names(round_.read, names))


async def _follow_policies(round_: Round, _: set[str]) -> Iterable[str]:
    """Wake everything that a policy can affect. There may be a great many keys, so they are left to later rounds."""
    lists = [keys.SUSPECTS, keys.STOPPED_RUNS, keys.ANNOUNCED_LATE]
    suspects, stopped, late = await round_.read.members_of_each(lists)
    jobs = await round_.read.members(job_keys.JOBS) if _has_schedules(round_) else []
    scheduled = [JOB + job for job in jobs if may_have_schedule(round_.policies, job)]
    round_.follow_ups += [CAUSES.prefix + key for key in (*suspects, *scheduled) if not key.startswith(LATE)]
    round_.follow_ups += [UNSTARTED.prefix + run_id for run_id in stopped]
    round_.follow_ups += [LATE_PATHS.prefix + dataset for dataset in late]
    return ()


async def _marked_datasets(round_: Round, datasets: set[str]) -> Iterable[str]:
    return await round_.read.many(HELD_PATHS, datasets)


def _has_schedules(round_: Round) -> bool:
    return any(policy.cron for policy in round_.policies.job)


def _park(round_: Round, signal: Signal, subjects: Iterable[str]) -> None:
    round_.parked += [signal.prefix + subject for subject in subjects]


async def _derive_causes(round_: Round, key: str, old: SubjectStatus | None) -> SubjectStatus | None:
    old, deadlines, job = old or _NOTHING, Deadlines(round_.read, round_.policies), key.removeprefix(JOB)
    is_scheduled = key.startswith(JOB) and may_have_schedule(round_.policies, job)
    deadline = await must_start_by(round_.read, round_.policies, job) if is_scheduled else None
    missed, alarm = round_.clock.watch(deadline, old.missed, old.alarm)
    found = await judge(deadlines, key, deadline if missed else None)
    # A job whose labels keep it from a schedule needs a status too, to be woken when they change.
    if found is None and (not is_scheduled or await round_.read.get(JOB_STATUS, job) is None):
        return None
    found = found or _NOTHING
    if not all(cause.is_complete for cause in (*found.causes, *found.possible)):
        _park(round_, CAUSES, [key])
    announced = {cause.id: cause for cause in old.causes}
    causes = tuple(_continued(cause, announced.get(cause.id)) for cause in found.causes)
    return replace(found, causes=causes, must_start_by=deadline, missed=missed, alarm=alarm, reads=old.reads)


def _continued(cause: Cause, announced: Cause | None) -> Cause:
    """Carry an open incident's announced level over to its new cause, until the level is derived again.

    While the database is unavailable, the announced details are carried over too.
    """
    if announced is None:
        return cause
    if cause.is_complete or not announced.is_complete:
        return replace(cause, level=announced.level, deadline=announced.deadline)
    return replace(announced, run_id=cause.run_id, outputs=tuple(sorted({*announced.outputs, *cause.outputs})))


async def _derive_new_causes(round_: Round, key: str, old: SubjectStatus | None) -> SubjectStatus | None:
    """Derive a job's causes during a backlog, unless that would resolve an incident.

    The cause that replaces that incident may still be in the backlog, and subscribers must not see a false all-clear.
    """
    new = await _derive_causes(round_, key, old)
    if {cause.id for cause in (old or _NOTHING).causes} <= {cause.id for cause in (new or _NOTHING).causes}:
        return new
    round_.send(CAUSES, [key])
    return old


async def _derive_stopped_run(round_: Round, run_id: str, old: StoppedRun | None) -> StoppedRun | None:
    if not await round_.read.members(keys.STOPPED_BY + run_id, limit=1):
        return None
    return StoppedRun(await unstarted_outputs(round_.read, round_.policies, run_id), old.reads if old else None)


CAUSES = Derivation(
    DERIVATION_NAME,
    SUBJECTS,
    _derive_causes,
    inputs={
        signals.OPEN_FAILURE: partial(_every, JOB),
        signals.OWN_FAILURES: partial(_every, JOB),
        signals.STALLS: partial(_every, JOB),
        signals.IS_CURRENT: partial(_every, JOB),
        signals.JOB_ACTIVITY: _suspect_or_scheduled_jobs,
        JOB_DERIVED: _suspect_or_scheduled_jobs,
        signals.FAILING: partial(_every, QUALITY),
        signals.TEST_RESULTS: _failing_datasets,
        signals.DIVERGED: partial(_every, JOURNAL),
        signals.JOURNAL_ENTRIES: partial(_suspects, JOURNAL),
        POLICIES: _follow_policies,
    },
    turn=LAST_TURN,
)
NEW_FAILURES = Derivation("new-failures", SUBJECTS, inputs={signals.OWN_FAILURES: partial(_every, JOB)})
"""Collects the subjects that go first during a backlog."""
UNSTARTED = Derivation("stopped-runs", STOPPED_RUNS, _derive_stopped_run)
LEVELS = Derivation("incident-levels", SUBJECTS)
"""Collects the subjects whose causes or starting points have changed, so that their levels are derived again."""
LATE_PATHS = Derivation(
    "late-paths",
    HELD_PATHS,
    inputs={
        signals.LATENESS: None,
        signals.PATH_CHANGED: None,
        signals.PATH_CUT: _marked_datasets,
        RESOLUTIONS: resolved_datasets,
        LAPSED: resolved_datasets,
    },
    turn=LAST_TURN,
)
"""Collects the datasets below which the late datasets must be explained again."""


async def derive_incidents(round_: Round) -> None:
    """Run steps 1 to 3. During a backlog it only opens the incidents of new failures, and leaves the rest woken."""
    read = round_.read
    # These share one round trip, which is all that a round of routine events needs.
    lookups = round_.woken(CAUSES), round_.woken(NEW_FAILURES), round_.woken(LATE_PATHS), round_.woken(REDOING)
    late, woken, failures, datasets, unmended = await together([_a_late_dataset(round_), *lookups])
    round_.send(LATE_PATHS, datasets)
    if unmended:
        # A failure that is already over must not be announced while the runs stage has yet to hear of it.
        unsettled = {JOB + job for job in await derive_redone(round_, unmended)}
        round_.follow_ups += [CAUSES.prefix + key for key in unsettled]
        woken, failures = woken - unsettled, failures - unsettled

    # 1. Causes.
    if woken or failures:
        read.want_answers([Members(AT_RISK)])  # For step 4, which then needs no round trip of its own.
    if round_.defers(CAUSES):
        round_.send(CAUSES, woken - failures)
        await round_.derive(CAUSES, failures, _derive_new_causes)
    else:
        now = failures | round_.limited(CAUSES, woken - failures)
        await round_.derive(CAUSES, now)
    moved = _follow_changed_causes(round_)

    # 2. Stopped runs.
    if stopped := await round_.derive(UNSTARTED):
        read.reindex(STOPPED_RUNS)
        round_.send(LEVELS, set().union(*await read.members_of_each(keys.STOPPED_BY + one for one in stopped)))

    # 3. Lateness. A dataset that turns late afterwards finds the causes above it by itself.
    if late:
        round_.send(LATE_PATHS, await _starts_of(round_, moved))
    subjects = await round_.woken(LEVELS)
    datasets = set() if round_.defers(CAUSES) else await round_.woken(LATE_PATHS)
    try:
        await follow_lateness(round_, datasets, subjects, was_any_late=bool(late))
    except HistoryAway:
        _park(round_, LEVELS, subjects)
        _park(round_, LATE_PATHS, datasets)


async def announce_incidents(round_: Round) -> None:
    """Finish the stage, once both the causes and the outlooks have been derived."""
    await follow_risks(round_)
    _announce(round_)


async def _a_late_dataset(round_: Round) -> set[str]:
    """Return a set with one of the datasets that earlier rounds found late, or an empty set if there are none."""
    return set(await round_.read.members(keys.ANNOUNCED_LATE, limit=1))


def _follow_changed_causes(round_: Round) -> list[Cause]:
    """Wake what depends on the causes that have just changed. Return those causes, as they were and as they are."""
    read, moved = round_.read, list[Cause]()
    for key, stored in read.replaced.get(SUBJECTS, {}).items():
        old, new = stored or _NOTHING, read.known(SUBJECTS)[key] or _NOTHING
        round_.send(UNSTARTED, _stopped_runs(old) ^ _stopped_runs(new))
        if [replace(one, run_id=None) for one in old.causes] != [replace(one, run_id=None) for one in new.causes]:
            round_.send(LEVELS, [key])
            moved += *old.causes, *new.causes
    read.reindex(SUBJECTS)
    return moved


async def _starts_of(round_: Round, causes: list[Cause]) -> set[str]:
    stopped = await round_.read.many(STOPPED_RUNS, {run_id for cause in causes for run_id in cause.stopped_runs})
    return set().union(*(cause.datasets for cause in causes), *(run.outputs for run in stopped.values()))


def _stopped_runs(status: SubjectStatus) -> set[str]:
    return {run_id for cause in (*status.causes, *status.possible) for run_id in cause.stopped_runs}


def _announce(round_: Round) -> None:
    stored, known = round_.read.replaced.get(SUBJECTS, {}), round_.read.known(SUBJECTS)
    old = (cause for status in stored.values() for cause in (status or _NOTHING).causes)
    new = (cause for key in stored for cause in (known[key] or _NOTHING).causes)
    round_.changes += incident_changes(old, new, round_.policies, round_.clock.now)


def incident_changes(former: Iterable[Cause], present: Iterable[Cause], policies: Policies, now: int) -> list[Change]:
    """List the incidents that opened, escalated or were resolved, as changes for the feed.

    Resolutions come last, so that no subscriber sees a false all-clear when one incident replaces another.
    """
    old, new, changes = {cause.id: cause for cause in former}, {cause.id: cause for cause in present}, []
    for id_ in (*sorted(new), *sorted(old.keys() - new.keys())):
        before, after, severity = old.get(id_), new.get(id_), policies.severity
        if (
            before is None
            or after is None
            or severity(after.level) > severity(before.level)
            or _is_sooner(after, before)
        ):
            kind = "opened" if before is None else "resolved" if after is None else "escalated"
            subject = (after or old[id_]).subject_fields
            changes.append(Change(f"incident.{kind}", subject, _state(before), _state(after), moment(now)))
    return changes


def _is_sooner(after: Cause, before: Cause) -> bool:
    return after.deadline is not None and (before.deadline is None or after.deadline < before.deadline)


def _state(cause: Cause | None) -> dict[str, object] | None:
    if cause is None:
        return None
    state: dict[str, object] = {"id": cause.id, "kind": cause.kind, "since": moment(cause.since), "level": cause.level}
    return state if cause.deadline is None else state | {"deadline": moment(cause.deadline)}
