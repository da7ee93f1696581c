"""Decides whether a job's later successes did the work of its failed run, or only other work.

Say that `load` writes `eu_orders` in one run and `us_orders` in the next. If the run for `eu_orders` fails, the run for
`us_orders` does not make up for it. But if a run fails because it misspells `eu_orders`, the corrected run does. The
job's earlier writes tell the two cases apart: it has written `eu_orders` before, and never the misspelt table.
"""

from collections.abc import AsyncIterator

from runfold.engine.paging import pages_newest_first
from runfold.engine.reading import Reader
from runfold.stages.datasets.ledger import TOP
from runfold.stages.datasets.signals import WRITTEN
from runfold.stages.names.aliases import canonical_names
from runfold.stages.names.signals import RENAMED
from runfold.stages.runs import keys as run_keys
from runfold.stages.runs.claim_index import claims_of_job, is_dated
from runfold.stages.runs.claims import claims_outputs
from runfold.stages.runs.facts import RunFact
from runfold.stages.runs.failures import Peer, as_mender, names_no_work, peer_of
from runfold.stages.runs.family import load_runs
from runfold.stages.runs.footprints import Footprint, footprint_of
from runfold.stages.runs.signals import EARLIER_RUNS, NEW_WRITER, PROGRESS

_LOOKED_BACK = 100


def _share(work: Footprint, output: str) -> frozenset[str]:
    """Name the part of a table that a run loads, by the sources that it reads."""
    return frozenset(work.inputs) - {output}


def _targets(run: RunFact) -> list[str]:
    """List the outputs that are known to differ between runs of this job, even if none has been written before.

    Spark puts the Iceberg merges of different tables under one job name, and one Trino statement keeps its job name
    when it is run in another catalog.
    """
    is_query, is_named_by_sql = run.traits.is_query, run.traits.may_be_ad_hoc
    return [name for name, use in run.outputs.items() if (is_query if use.inferred else is_named_by_sql)]


class _Search:
    """A search among the runs of a failed run's job, up to some time."""

    def __init__(self, read: Reader, run: RunFact, failed: Peer, same_period: bool, up_to: int) -> None:
        self.read, self.run, self.failed, self.same_period, self.up_to = read, run, failed, same_period, up_to

    async def _runs(self, indexes: list[str], after: int, up_to: int) -> AsyncIterator[tuple[str, RunFact]]:
        """Yield the runs that these indexes list for a span of time, newest first."""
        async for page in pages_newest_first(self.read, indexes, (up_to + 1, ""), 2):
            for one in (await load_runs(self.read, [run_id for at, run_id in page if at > after])).items():
                yield one
            if page[-1][0] <= after:
                return

    async def _writes(self, output: str, after: int, up_to: int) -> AsyncIterator[tuple[RunFact, Footprint]]:
        """Yield the job's writes of one table in a span of time, newest first."""
        read = self.read
        async for run_id, run in self._runs(await claims_of_job(read, self.run.job_ref, output), after, up_to):
            work = await footprint_of(read, run_id)
            if work is not None and output in work.outputs and await claims_outputs(read, run):
                yield run, work

    async def _mends(self, run_id: str, run: RunFact) -> bool:
        peer = await as_mender(self.read, run_id, run)
        return peer is not None and peer.mends(self.failed, self.same_period)

    def _rests_on(self, work: Footprint) -> None:
        PROGRESS.watch(self.read, work.run_id)
        RENAMED.watch_each(self.read, work.inputs)

    async def has_success_that_names_no_work(self) -> bool:
        indexes = [index + self.run.job_ref for index in (run_keys.OTHER_SUCCESSES, run_keys.OTHER_MENDERS)]
        async for run_id, run in self._runs(indexes, self.run.first_seen_at, self.up_to):
            if names_no_work(run) and await self._mends(run_id, run):
                PROGRESS.watch(self.read, run_id)
                return True
        return False

    async def has_written_before(self, output: str) -> bool:
        async for _, work in self._writes(output, -TOP[0], self.run.troubled_since):
            PROGRESS.watch(self.read, work.run_id)
            return True
        return False

    async def has_written_again(self, output: str, share: frozenset[str]) -> bool:
        others = None
        async for run, work in self._writes(output, self.run.first_seen_at, self.up_to):
            if not await self._mends(work.run_id, run):
                continue
            # A run may leave some of its sources unreported, so only a source that differs can show another load.
            differs = not (share <= (done := _share(work, output)) or done <= share)
            if differs and others is None:
                others = await self._other_shares(output, share)
            if not differs or done not in (others or ()):
                self._rests_on(work)
                return True
        return False

    async def _other_shares(self, output: str, share: frozenset[str]) -> set[frozenset[str]]:
        """Find the shares of a table that the job loaded in turn with this one, since the last load but one of it.

        A source that the job gave up earlier is left out, so that going back to that source ends the failure.
        """
        others, since, loads, seen = list[Footprint](), list[Footprint](), 0, 0
        async for _, work in self._writes(output, -TOP[0], self.run.troubled_since):
            if share <= _share(work, output):
                self._rests_on(work)
                others, since, loads = others + since, [], loads + 1
            else:
                since.append(work)
            if loads == 2 or (seen := seen + 1) == _LOOKED_BACK:
                break
        for work in others:
            self._rests_on(work)
        return {_share(work, output) for work in others}


async def is_left_undone(read: Reader, run_id: str, run: RunFact, same_period: bool, up_to: int = TOP[0] - 1) -> bool:
    """Tell whether a failed run has an output that its job usually writes, and has not written again by `up_to`."""
    search = _Search(read, run, await peer_of(read, run_id, run), same_period, up_to)
    if (work := await footprint_of(read, run_id)) is None or await search.has_success_that_names_no_work():
        return False
    RENAMED.watch_each(read, [*work.inputs, *work.outputs])
    targets = await canonical_names(read, _targets(run))
    for output in (name for name in work.outputs if not is_dated(name)):
        EARLIER_RUNS.watch(read, work.job)
        NEW_WRITER.watch(read, output)
        is_owed = output in targets or await search.has_written_before(output)
        if is_owed and not await search.has_written_again(output, _share(work, output)):
            WRITTEN.watch(read, output)
            return True
    return False
