"""Deliveries: the writes that lateness runs from."""

from typing import NamedTuple

from runfold.config.policies import DatasetPolicy
from runfold.engine.merging import value_of
from runfold.engine.reading import Reader, together
from runfold.features.freshness.claims import WRITE, Claim
from runfold.features.freshness.sources import Sources
from runfold.features.freshness.status import DatasetStatus
from runfold.features.freshness.writes import CLAIMS_READ, History
from runfold.features.runs.family import period_of
from runfold.times import MICROSECOND

_LONGEST_BACKFILL = 1_000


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
