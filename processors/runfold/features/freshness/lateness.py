"""Is a dataset late? Only a policy says so, counting from the last delivery: a write that brought what it asks for."""

from typing import NamedTuple

from msgspec.structs import replace

from runfold.config.policies import DatasetPolicy, Level, Policies
from runfold.engine.merging import value_of
from runfold.engine.reading import Reader, together
from runfold.engine.rounds import Alarm, Clock
from runfold.features.freshness.claims import WRITE, Claim
from runfold.features.freshness.sources import Sources
from runfold.features.freshness.status import DatasetStatus
from runfold.features.freshness.summaries import policy_of
from runfold.features.freshness.writes import CLAIMS_READ, History
from runfold.features.runs.family import period_of
from runfold.times import MICROSECOND

CALM_LEVELS = (None, "ok", "unknown")
_LONGEST_BACKFILL = 1_000


class Lateness(NamedTuple):
    level: str
    due_at: int | None
    message: str | None


def _deadlines(policy: DatasetPolicy, due_at: int) -> list[tuple[int, Level]]:
    return [(due_at + level.after // MICROSECOND, level) for level in policy.levels]


async def lateness_at(
    read: Reader, policies: Policies, dataset: str, status: DatasetStatus, at: int
) -> Lateness | None:
    policy = await policy_of(read, policies, dataset)
    if policy is not None and status.data_at is not None and (at < status.data_at or not status.watched):
        delivered_at = await last_delivery(Sources(read, policies), dataset, status, policy, min(at, status.data_at))
        status = replace(status, delivered_at=delivered_at)
    return _lateness(policy, status, at)


def _lateness(policy: DatasetPolicy | None, status: DatasetStatus, at: int) -> Lateness | None:
    if policy is None or status.dropped or status.retired:
        return None
    if status.delivered_at is None:
        return Lateness("unknown", None, None)
    due_at = policy.due_after(status.delivered_at)
    reached = [level for deadline, level in _deadlines(policy, due_at) if deadline <= at]
    return Lateness(reached[-1].level, due_at, reached[-1].message) if reached else Lateness("ok", due_at, None)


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


class _Candidate(NamedTuple):
    at: int
    period: int
    position: int


async def _period(read: Reader, claim: Claim) -> int | None:
    footprint = claim.footprint
    period = await period_of(read, footprint.run_id, footprint.run) if footprint else None
    return None if period is None else min(period, claim.at)


async def furthest_ahead(history: History, claimant: str) -> Claim | None:
    """The claimant's write for the latest period. It is what makes the writes after it backfills."""
    best: tuple[int, Claim] | None = None
    async for claim in history.claims(claimant, _LONGEST_BACKFILL):
        if best is not None and best[0] >= claim.at:
            break
        if claim.kind == WRITE:
            if (period := await _period(history.read, claim)) is None and best is None:
                break
            if period is not None and (best is None or period > best[0]):
                best = period, claim
    return None if best is None else best[1]


async def _last_by(
    history: History, claimant: str, policy: DatasetPolicy, at: int, wanted: set[str | None]
) -> int | None:
    """No write's period is after its own time, so a write is known to be no backfill once the claims are that old."""
    candidates: list[_Candidate] = []
    position, earliest_period = 0, at
    async for claim in history.claims(claimant, most=None):
        position += 1
        if candidates and (candidates[0].period >= claim.at or position - candidates[0].position > _LONGEST_BACKFILL):
            break
        if claim.kind != WRITE:
            continue
        period, rows = await _period(history.read, claim), value_of(claim.use.rows)
        if period is not None and period > earliest_period:
            candidates = [candidate for candidate in candidates if candidate.period >= period]
            earliest_period = period
        if claim.at > at:
            continue
        is_enough = rows is None or rows >= (policy.min_rows or rows)
        is_wanted = None in wanted or not claim.partitions or not wanted.isdisjoint(claim.partitions)
        if (is_enough and is_wanted) or (position > CLAIMS_READ and _last_deadline(policy, claim.at) <= at):
            candidates.append(_Candidate(claim.at, claim.at if period is None else period, position))
            earliest_period = min(earliest_period, candidates[-1].period)
            if candidates[0].period >= claim.at:
                break
    return candidates[0].at if candidates else None


def _last_deadline(policy: DatasetPolicy, written_at: int) -> int:
    return policy.due_after(written_at) + policy.levels[-1].after // MICROSECOND


async def last_delivery(
    sources: Sources, dataset: str, status: DatasetStatus, policy: DatasetPolicy, at: int
) -> int | None:
    """When a write up to `at` last brought what the policy asks for."""

    async def of_dataset(name: str, wanted: set[str | None]) -> list[int | None]:
        # A backfill shows only beside the writes to other partitions, so the whole history is read.
        history = sources.history((name, None))
        return await together(_last_by(history, claimant, policy, at, wanted) for claimant in await history.claimants())

    partitions: dict[str, set[str | None]] = {}
    for name, partition in await sources.underlying(dataset, [(dataset, None)], status):
        partitions.setdefault(name, set()).add(partition)
    pages = await together(of_dataset(*part) for part in partitions.items())
    return max((time for page in pages for time in page if time is not None), default=None)
