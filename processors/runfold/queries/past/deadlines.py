"""The deadlines that datasets and jobs have had, and which of them were missed. Today's policies set them all."""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate, chain, takewhile, zip_longest
from typing import NamedTuple

from msgspec.structs import replace

from runfold.config.policies import USUAL, DatasetPolicy
from runfold.engine.context import Context
from runfold.engine.reading import Scored, together
from runfold.queries.past.episodes import Episode, Window, entries_between, widening, with_endings
from runfold.stages.datasets.deliveries import Supply
from runfold.stages.datasets.history import EVER, History
from runfold.stages.datasets.labels import dataset_policy
from runfold.stages.datasets.lateness import lateness_at, supplies_of
from runfold.stages.datasets.rhythm import Rhythm
from runfold.stages.datasets.status import DATASET_STATUS, DatasetStatus
from runfold.stages.incidents.schedules import counts_from, has_own_schedule
from runfold.stages.incidents.status import Cause
from runfold.stages.runs import keys as run_keys
from runfold.stages.runs.claims import DROP, WRITE, Claim
from runfold.stages.runs.family import load_runs
from runfold.stages.runs.labels import job_policy
from runfold.times import MICROSECOND

DueAfter = Callable[[int], int | None]

_LEAST_PAGE = 4
_ANY_WRITE = DatasetPolicy(max_age=USUAL)


class Delay(NamedTuple):
    """A time for which a dataset was late."""

    due_at: int
    late_from: int
    ended_at: int | None


@dataclass
class Record:
    """One dataset's deadlines within a window."""

    dataset: str
    met: list[int] = field(default_factory=list)
    missed: list[int] = field(default_factory=list)
    delays: list[Delay] = field(default_factory=list)
    dropped_at: int | None = None
    starts: list[int] = field(default_factory=list)
    ends: list[int] = field(default_factory=list)
    """When each delivery began, and the latest end up to it. A view has no deliveries of its own."""

    def was_delivered(self, after: int, by: int) -> bool:
        begun = bisect_right(self.starts, by)
        return begun > 0 and self.ends[begun - 1] > after


def due_after_of(policy: DatasetPolicy, status: DatasetStatus) -> DueAfter:
    """Give the function from a delivery to the next deadline. For `usual`, that goes by today's gap between writes."""
    if policy.max_age != USUAL:
        return policy.due_after
    return replace(status.rhythm or Rhythm(0, 0), pause=None).due_after


def deadlines_from(due_after: DueAfter, due_at: int, start: int) -> Iterator[int]:
    """Yield a missed deadline and those that follow while nothing is delivered, leaving out any before `start`."""
    # A table may have been abandoned years ago, so the deadlines long before `start` are jumped over.
    step = (due_after(due_at) or due_at) - due_at
    if due_at < start:
        due_at = max(due_at, due_after(start - 2 * step) or due_at)
    while True:
        if due_at >= start:
            yield due_at
        if (following := due_after(due_at) or due_at) <= due_at:
            return
        due_at = following


async def record_of(context: Context, dataset: str, window: Window) -> Record:
    """Work out a dataset's deadlines. Each comes from the last delivery before the deadline that went before it."""
    read, policies, record = context.read, context.policies, Record(dataset)
    status = await read.get(DATASET_STATUS, dataset)
    if status is None or (policy := await dataset_policy(read, policies, dataset)) is None:
        return record
    due_after, grace = due_after_of(policy, status), policy.levels[0].after // MICROSECOND
    end = min(window.end, context.at - grace + 1)
    if status.dropped and (drop := await History(read, policies, dataset).newest(lambda claim: claim.kind == DROP)):
        end, status = min(end, drop.at), replace(status, dropped=False)  # It had deadlines until then.
        record.dropped_at = drop.at
    starts, ends = await _deliveries(context, dataset, status, policy, window.start - grace, end + grace)
    if not status.is_view:
        record.starts, record.ends = starts, ends
    place = 0
    while place < len(ends) and (due_at := due_after(earlier := ends[place])) is not None and due_at < end:
        place = max(place, bisect_right(starts, due_at + grace) - 1)
        if (due_after(delivered_at := ends[place]) or 0) > due_at:
            # A second write in the same batch only nudges the deadline of a `max_age`, and does not meet it.
            if policy.max_age is None or 2 * delivered_at >= earlier + due_at:
                record.met.append(due_at)
            continue
        # The live rule has the last word on a miss. It knows what was usual then, such as a pause at the weekend.
        late = await lateness_at(read, policies, dataset, status, delivered_at)
        place += 1
        ended_at = starts[place] if place < len(starts) else None
        if late is None or (due_at := late.due_at) is None or due_at >= end:
            continue
        if ended_at is not None and ended_at <= due_at + grace:
            record.met.append(due_at)
            continue
        record.delays.append(Delay(due_at, due_at + grace, ended_at))
        for one in takewhile(lambda one: one < end, deadlines_from(due_after, due_at, window.start)):
            if ended_at is not None and one + grace >= ended_at:
                if policy.ready_by is not None and one < (due_after(ended_at) or 0):
                    record.met.append(one)  # The delivery that ended the delay counts for this deadline.
                break
            record.missed.append(one)
    record.met = [at for at in record.met if at >= window.start]
    return record


async def deliveries_of(context: Context, dataset: str, window: Window) -> Record:
    """Find the deliveries of a dataset that has no policy, and so no deadlines."""
    status = await context.read.get(DATASET_STATUS, dataset)
    if status is None or status.is_view:
        return Record(dataset)
    starts, ends = await _deliveries(context, dataset, status, _ANY_WRITE, window.start, window.end)
    return Record(dataset, starts=starts, ends=ends)


async def _deliveries(
    context: Context, dataset: str, status: DatasetStatus, policy: DatasetPolicy, start: int, end: int
) -> tuple[list[int], list[int]]:
    """List a dataset's deliveries in order, from the last one before `start` to the first one after `end`.

    Return when each began, and the latest end up to it. Only a stream's last write is stored, so a stream counts as
    delivering while it ran.
    """
    supplies = await supplies_of(context.read, context.policies, dataset, status)

    async def between(start: int, end: int) -> set[tuple[int, int]]:
        lanes = [(supply, claimant) for supply in supplies for claimant in await supply.history.claimants(start)]
        writes = chain(*await together(_delivered_by(*lane, policy, start, end) for lane in lanes))
        return {(_delivering_from(write), write.at) for write in writes}

    found = await between(start, end)
    for span in widening(end, status.data_at or 0):
        found |= await between(*span)
        if any(at > end for _, at in found):
            break
    first = max((at for _, at in found if at < start), default=start)
    # The writes that followed an old one may have expired, and their absence must not pass for missed deadlines.
    first = max(first, min(context.kept_from, status.delivered_at or context.kept_from))
    spans = sorted(one for one in found if one[1] >= first)
    return [began for began, _ in spans], list(accumulate((at for _, at in spans), max))


def _delivering_from(write: Claim) -> int:
    return (
        min(write.footprint.read_at or write.at, write.at)
        if write.footprint and write.footprint.is_stream
        else write.at
    )


async def _delivered_by(supply: Supply, claimant: str, policy: DatasetPolicy, start: int, end: int) -> list[Claim]:
    """List one job's deliveries up to `end`, newest first, as far back as its last one before `start`."""
    found: list[Claim] = []
    cursor, oldest, passed = supply.history.cursor(claimant, end), EVER, 0
    supply.history.largest_page = _LEAST_PAGE
    # A write is a backfill if an earlier write was for a later period, so the search goes on as far as that period.
    while (claim := await cursor.next(oldest + 1)) is not None:
        passed += 1
        supply.history.largest_page = max(_LEAST_PAGE, passed // 8)
        if claim.kind != WRITE:
            continue
        if (period := claim.period) is not None:
            while found and (found[-1].period or period) < period:
                found.pop()
        if supply.brings_enough(claim, policy):
            found.append(claim)
        oldest = (found[-1].period or found[-1].at) if found and found[-1].at < start else EVER
    return found


async def missed_starts(context: Context, job: str, window: Window) -> list[Episode]:
    """Find the times when a job with a `cron` did not start by its deadline."""
    read, index = context.read, run_keys.RUNS_OF_JOB + job
    if not await has_own_schedule(read, context.policies, job):
        return []
    policy, first = await job_policy(read, context.policies, job), await read.oldest(index, 1)

    async def starts_among(entries: list[Scored]) -> list[int]:
        """Leave out the backfills that answer for no tick, since a whole tick lies between period and start."""
        runs = await load_runs(read, [run_id for _, run_id in entries])
        return [
            run.first_seen_at
            for run_id, run in runs.items()
            if run_id == first[0][1]
            or policy.start_deadline(counts_from(run)) == policy.start_deadline(run.first_seen_at)
        ]

    starts, following = sorted(await starts_among(await entries_between(read, index, window.start, window.end))), None
    async for entry in read.descending(index, (window.start, "")):
        if earlier := await starts_among([entry]):
            starts = earlier + starts
            break
    for span in widening(window.end, context.at + 1):
        if later := await starts_among(await entries_between(read, index, *span)):
            following = min(later)
            break
    found: list[Episode] = []
    for started_at, next_at in zip_longest(starts, starts[1:], fillvalue=following) if starts else ():
        deadline = None if started_at is None else policy.start_deadline(started_at)
        if deadline is not None and deadline < min(window.end, next_at or context.at + 1):
            found += await with_endings(context, Episode(Cause("missed", job, deadline), deadline, next_at))
    return found
