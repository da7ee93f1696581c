"""Reading back through a dataset's claims for its deliveries: the writes that brought what its policy asks for."""

from typing import NamedTuple

from runfold.config.policies import USUAL, DatasetPolicy
from runfold.engine.merging import value_of
from runfold.engine.reading import Reader, together
from runfold.stages.datasets.rhythm import MEMORY, Delivery, Rhythm, learn
from runfold.stages.datasets.sources import Sources
from runfold.stages.datasets.status import DatasetStatus
from runfold.stages.datasets.writes import CLAIMS_READ, History
from runfold.stages.runs.claims import WRITE, Claim
from runfold.stages.runs.family import period_of, runs_above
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


class _Supplier:
    """One claimant of a table that holds the dataset's data."""

    def __init__(self, history: History, claimant: str, policy: DatasetPolicy, wanted: set[str | None]) -> None:
        self._history, self._claimant, self._policy, self._wanted = history, claimant, policy, wanted
        self._last_answer: tuple[int, Claim | None] | None = None

    def _brings_enough(self, write: Claim) -> bool:
        rows, wanted = value_of(write.use.rows), self._wanted
        is_wanted = None in wanted or not write.partitions or not wanted.isdisjoint(write.partitions)
        return is_wanted and (rows is None or rows >= (self._policy.min_rows or rows))

    def _last_deadline(self, written_at: int) -> int:
        due_at = self._policy.due_after(written_at) or written_at + MEMORY
        return due_at + self._policy.levels[-1].after // MICROSECOND

    async def last_delivery(self, at: int) -> int | None:
        """No write's period is after its own time, so it is known to be no backfill once the claims are that old."""
        candidates: list[_Candidate] = []
        position, earliest_period = 0, at
        async for claim in self._history.claims(self._claimant, most=None):
            position += 1
            if candidates and (
                candidates[0].period >= claim.at or position - candidates[0].position > _LONGEST_BACKFILL
            ):
                break
            if claim.kind != WRITE:
                continue
            period = await _period(self._history.read, claim)
            if period is not None and period > earliest_period:
                candidates = [candidate for candidate in candidates if candidate.period >= period]
                earliest_period = period
            if claim.at > at:
                continue
            if self._brings_enough(claim) or (position > CLAIMS_READ and self._last_deadline(claim.at) <= at):
                candidates.append(_Candidate(claim.at, claim.at if period is None else period, position))
                earliest_period = min(earliest_period, candidates[-1].period)
                if candidates[0].period >= claim.at:
                    break
        return candidates[0].at if candidates else None

    async def sample(self, at: int) -> Claim | None:
        """As `last_delivery`, but it goes straight to that time, and so cannot tell a backfill."""
        if self._last_answer is not None:
            asked_at, found = self._last_answer
            if at <= asked_at and (found is None or found.at <= at):
                return found
        writes = self._history.claims(self._claimant, up_to=at)
        found = await anext((one async for one in writes if one.kind == WRITE and self._brings_enough(one)), None)
        self._last_answer = at, found
        return found


async def _suppliers(sources: Sources, dataset: str, status: DatasetStatus, policy: DatasetPolicy) -> list[_Supplier]:
    partitions: dict[str, set[str | None]] = {}
    for name, partition in await sources.underlying(dataset, [(dataset, None)], status):
        partitions.setdefault(name, set()).add(partition)
    # A backfill shows only beside the writes to other partitions, so the whole history is read.
    histories = [sources.history((name, None)) for name in partitions]
    pages = await together(history.claimants() for history in histories)
    return [
        _Supplier(history, claimant, policy, wanted)
        for history, wanted, claimants in zip(histories, partitions.values(), pages, strict=True)
        for claimant in claimants
    ]


async def last_delivery(
    sources: Sources, dataset: str, status: DatasetStatus, policy: DatasetPolicy, at: int
) -> tuple[int | None, Rhythm | None]:
    """When the last one up to `at` came, and for `usual` the rhythm until then."""
    suppliers = await _suppliers(sources, dataset, status, policy)
    times = await together(one.last_delivery(at) for one in suppliers)
    delivered_at = max((time for time in times if time is not None), default=None)
    if delivered_at is None or policy.max_age != USUAL:
        return delivered_at, None

    async def latest(up_to: int) -> Delivery | None:
        found = filter(None, await together(one.sample(up_to) for one in suppliers))
        if (claim := max(found, key=lambda one: one.order, default=None)) is None:
            return None
        if claim.footprint is None or claim.footprint.run.traits.streaming:
            return Delivery(claim.at)
        above = await runs_above(sources.read, claim.footprint.run_id, claim.footprint.run)
        return Delivery(claim.at, next(reversed(above), None))

    return delivered_at, await learn(latest, delivered_at, policy.timezone)
