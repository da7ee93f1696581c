"""What a dataset or a partition holds: its standing writes, and whether it has been dropped or emptied since."""

from itertools import chain
from typing import NamedTuple

from runfold.engine.merging import value_of
from runfold.engine.reading import together
from runfold.engine.signals import Summary
from runfold.stages.datasets.history import EVER, STANDS_FOR, History, is_write
from runfold.stages.datasets.ledger import WRAPPERS_THAT_SUPERSEDE, by_order
from runfold.stages.jobs.status import JOB_STATUS, JobStatus
from runfold.stages.runs.claim_index import ANY_PARTITION, DATASET_EVENTS, ONE_PARTITION, WHOLE
from runfold.stages.runs.claims import DROP, WRAPPER, WRITE, Claim, encloses_sibling
from runfold.stages.runs.family import siblings_began_at

_JOB_IS_GONE = Summary[JobStatus, bool]("job-gone", JOB_STATUS, lambda status: not status.is_current, absent=False)


class Contents(NamedTuple):
    standing: list[Claim]
    """The writes whose data is still there, newest first."""
    dropped: bool = False
    truncated_at: int | None = None


def _is_no_wrapper(claim: Claim) -> bool:
    return claim.kind != WRAPPER


async def contents_of(history: History) -> Contents:
    """Work out which writes still stand, and whether a drop or a truncation followed the last write."""
    if (latest := await history.newest(_is_no_wrapper)) is None:
        return Contents([])
    last = latest if latest.kind == WRITE else await history.newest(is_write)
    truncated_at = None if latest is last or latest.kind == DROP else await _emptied_at(history, last)
    writes = [] if last is None else await _last_writes(history, last, last.at - STANDS_FOR)
    standing = await _standing(history, writes) if len(writes) > 1 else writes
    return Contents(standing, latest.kind == DROP, truncated_at)


async def _emptied_at(history: History, last_write: Claim | None) -> int | None:
    """Find when the dataset was first dropped or truncated after its last write."""
    since, after = (EVER, (EVER, "")) if last_write is None else (last_write.at, last_write.order)
    if (latest := await history.newest(lambda claim: claim.empties, since)) is None or latest.order < after:
        return None
    in_full, times = history.in_full, []
    for claimant in await in_full.claimants(since):
        cursor = in_full.cursor(claimant)
        while (claim := await cursor.next(since)) is not None and claim.kind != WRITE:
            if claim.empties and claim.order >= after:
                times.append(claim.at)
    return min(times, default=None)


async def _last_writes(history: History, last: Claim, since: int) -> list[Claim]:
    """List each job's last write and the writes of its sibling runs, newest first, going back to `since`.

    If that write is a backfill or only deletes, the job's last delivery is listed too, since its rows are still there.
    """

    async def of_claimant(claimant: str) -> list[Claim]:
        cursor, wrappers = history.cursor(claimant), 0
        while (claim := await cursor.next(since)) is not None:
            if claim.kind == WRITE:
                writes = await _with_siblings(history, claimant, claim, since)
                delivery = await _delivery_before(history, claimant, claim, since)
                if delivery is None or any(one.order == delivery.order for one in writes):
                    return writes
                return sorted([*writes, delivery], key=by_order, reverse=True)
            wrappers += claim.kind == WRAPPER
            if wrappers == WRAPPERS_THAT_SUPERSEDE and claimant != last.claimant:
                break
        return []

    pages = await together(map(of_claimant, await history.claimants(since)))
    return pages[0] if len(pages) == 1 else sorted([one for page in pages for one in page], key=by_order, reverse=True)


async def _delivery_before(history: History, claimant: str, last: Claim, since: int) -> Claim | None:
    """Find the delivery that a job's last write has left in place, if that write is a backfill or only deletes."""
    if history.partition is not None or not last.has_sources or (last.period is None and not last.use.only_deletes):
        return None
    cursor, found, latest_period = history.cursor(claimant), None, None
    undated: Claim | None = None
    # No write is for a period later than itself, so a write older than `latest_period` cannot be further ahead.
    while (claim := await cursor.next(since if latest_period is None else latest_period + 1)) is not None:
        if claim.kind != WRITE or claim.use.only_deletes:
            continue
        if (period := claim.period) is None:
            undated = undated or claim
        elif latest_period is None or period > latest_period:
            found, latest_period = claim, period
        if undated is not None and (found is None or undated.order > found.order):
            break
    found = max(filter(None, [found, undated]), key=by_order, default=None)
    if found is None or found.order == last.order or found.at < since:
        return None
    is_redone = found.partitioned and not last.use.only_deletes and set(found.partitions).issubset(last.partitions)
    return None if is_redone else found


async def _with_siblings(history: History, claimant: str, write: Claim, since: int) -> list[Claim]:
    """Find the writes of a run and of its siblings, such as the other runs of a mapped task."""
    if (footprint := write.footprint) is None or (siblings := footprint.siblings) is None:
        return [write]
    if history.siblings.get(claimant) != siblings:
        began_at = await siblings_began_at(history.read, footprint.run_id)
        history.siblings[claimant] = siblings
        if began_at is None:
            return [write]
        await history.read_afresh(claimant, max(began_at, since))
    found = [await history.judged(one) if one.may_be_upkeep else one for one in history.known_claims(claimant)]
    return [
        one
        for one in found
        if one.kind == WRITE and one.at >= since and one.footprint and one.footprint.siblings == siblings
    ]


async def _standing(history: History, writes: list[Claim]) -> list[Claim]:
    """Keep the last write, and each earlier write whose job is still current and whose data nothing has replaced."""
    last, others = writes[0], writes[1:]
    is_gone = await _JOB_IS_GONE.many(history.read, {job for write in others if (job := write.job) is not None})
    if not (others := [write for write in others if not is_gone.get(write.job or "")]):
        return [last]
    removals = await _removals(history, others, last)
    return [last, *(write for write, removal in zip(others, removals, strict=True) if not removal)]


async def _removals(history: History, writes: list[Claim], last: Claim) -> list[list[Claim]]:
    """Find, for each write, the later claims which removed its data.

    `writes` must be ordered newest first.
    """
    resets = _Resets(history, writes[-1], last)
    if not any(await resets.latest()):
        return [[]] * len(writes)
    return await together(map(resets.removing, writes))


class _Resets:
    """The drops, creations and overwrites between a dataset's oldest candidate write and its last."""

    def __init__(self, history: History, first: Claim, last: Claim) -> None:
        self._history, self._first, self._last = history, first, last

    async def removing(self, write: Claim) -> list[Claim]:
        """Find the later claims that removed a write's data: a drop, a creation, or overwrites of its partitions."""
        history = self._history
        replacements, last_overwrite = await self.latest()
        for reset in replacements:
            if reset.order <= write.order:
                break
            if reset.kind == DROP or not await encloses_sibling(history.read, reset.run_id, write.run_id):
                return [reset]
        if last_overwrite is None or last_overwrite.order <= write.order:
            return []
        overwrites = []
        for partition in write.partitions if history.partition is None else (history.partition,):
            if (overwrite := await self._overwrite(ONE_PARTITION + partition, write)) is None:
                return []
            overwrites.append(overwrite)
        return overwrites

    async def latest(self) -> tuple[list[Claim], Claim | None]:
        return await self._history.read.once((self, "latest"), self._latest)

    async def _latest(self) -> tuple[list[Claim], Claim | None]:
        """Find the latest claims that replace the whole dataset, newest first, and the last overwrite of partitions."""
        history, first, last = self._history, self._first, self._last
        found: list[Claim] = []
        for cursor in (history.resets(WHOLE), history.cursor(DATASET_EVENTS, up_to=last.at)):
            groups: set[object] = set()
            while (claim := await cursor.next(first.at)) is not None:
                replaces = claim.kind == WRITE and value_of(claim.use.lifecycle) in ("CREATE", "RENAME")
                if claim.order <= last.order and (replaces or claim.kind == DROP):
                    found.append(claim)
                    # A creation spares only the siblings that it encloses, so two that are not siblings spare none.
                    groups.add(claim.footprint and claim.footprint.siblings)
                    if claim.kind == DROP or len(groups) > 1:
                        break
        part = ANY_PARTITION if history.partition is None else ONE_PARTITION + history.partition
        overwrite = await self._overwrite(part, first) if history.has_partitions else None
        return sorted(found, key=by_order, reverse=True), overwrite

    async def _overwrite(self, part: str, write: Claim) -> Claim | None:
        """Find the last claim after `write` that overwrote partitions in this part."""
        cursor = self._history.resets(part)
        while (claim := await cursor.next(write.at)) is not None and claim.order > write.order:
            is_overwrite = claim.kind == WRITE and claim.partitions and value_of(claim.use.lifecycle) == "OVERWRITE"
            if is_overwrite and claim.order <= self._last.order:
                return claim
        return None


async def deciding_claims(history: History) -> list[Claim]:
    """Find each job's last writes, however old, and the later claims that keep some of them from standing."""
    if (last := await history.newest(is_write)) is None:
        return []
    writes = await _last_writes(history, last, EVER)
    return [*writes, *chain(*await _removals(history, writes[1:], last))] if len(writes) > 1 else writes
