"""Reading back through the claims on a dataset, or on one partition, for the writes that it still holds."""

from collections.abc import AsyncIterator, Callable
from functools import partial
from operator import attrgetter
from typing import NamedTuple

from runfold.config.policies import Policies
from runfold.engine.merging import holds, value_of
from runfold.engine.reading import Reader, Scored, shared_pages, together
from runfold.stages.datasets import keys as freshness_keys
from runfold.stages.datasets.many_names import names_with, newest_claims, status_fact, summary_of
from runfold.stages.jobs import keys as job_keys
from runfold.stages.jobs.status import JOB_STATUS
from runfold.stages.names import keys as dataset_keys
from runfold.stages.runs import claim_index, claims
from runfold.stages.runs import keys as run_keys
from runfold.stages.runs.claims import DROP, SELF_ONLY, TRUNCATION, UPKEEP, WRAPPER, WRITE, Claim
from runfold.stages.runs.family import has_defining_sibling, sibling_group

# How far back the rules look. docs/freshness.md states these.
CLAIMS_READ, CLAIMS_GLANCED_AT = 100, 10
_WRAPPERS_READ = 10

_DATASET_EVENTS = ""
"""As a claimant."""
_order = attrgetter("order")


class Contents(NamedTuple):
    standing: list[Claim]
    """Newest first, so the last write leads."""
    dropped: bool
    truncated_at: int | None


class _Index(NamedTuple):
    """Where the claims on a dataset or partition are."""

    claimants: list[str]
    scopes: list[str]
    summed_up: list[str]
    """The parts whose scopes are found through the dataset's summary."""
    event_claims: tuple[tuple[int, str | None, str | None], ...]


_UNREAD = _Index([], [], [], ())


async def _index_of(read: Reader, dataset: str, partition: str | None) -> _Index:
    summary, fact, parts = await summary_of(read, dataset), await status_fact(read, dataset), [claim_index.WHOLE]
    if fact.partitioned and partition != "":
        parts.append(claim_index.ANY_PARTITION if partition is None else claim_index.ONE_PARTITION + partition)
    summed_up, scopes = [part for part in parts if summary and part in summary.claimants], []
    known = {claimant for part in summed_up if summary for claimant in summary.claimants[part]}
    if others := parts[len(summed_up) :]:
        names = await names_with(read, dataset, freshness_keys.NAMES_WITH_PARTITIONS)
        scopes = [claim_index.scope(name, part) for name in names for part in others]
    claimants = sorted(known.union(*await claim_index.claimants_of_each(read, scopes)))
    return _Index([*claimants, _DATASET_EVENTS] if fact.claims else claimants, scopes, summed_up, fact.claims)


class History:
    """`depends` collects the dirty keys of what it read besides the claims, which dirty their dataset themselves."""

    def __init__(
        self, read: Reader, policies: Policies, dataset: str, partition: str | None, depends: set[str]
    ) -> None:
        """The empty partition stands for the writes that name none."""
        self.read, self._policies, self._dataset, self._partition = read, policies, dataset, partition
        self._depends = depends
        self._index = _UNREAD

    async def claimants(self) -> list[str]:
        if self._index is _UNREAD:
            key = "claim index", self._dataset, self._partition
            self._index = await self.read.once(key, partial(_index_of, self.read, self._dataset, self._partition))
        return self._index.claimants

    def _is_touched_by(self, claim: Claim) -> bool:
        """A run is indexed under each of its names for a dataset, but only its latest `subset` among them counts."""
        return self._partition is None or not claim.partitions or holds(claim.partitions, self._partition)

    async def _unresolved(self, claimant: str, most: int | None, up_to: int | None = None) -> AsyncIterator[Claim]:
        if claimant == _DATASET_EVENTS:
            for event in self._index.event_claims[:most]:
                if up_to is None or event[0] <= up_to:
                    yield claims.event_claim(*event)
            return
        read, dataset = self.read, self._dataset

        async def claims_in(page: list[Scored]) -> list[tuple[str, Claim | None]]:
            if claimant == claim_index.EARLIER_OUTPUTS:
                found = await together(claims.earlier_claim(read, dataset, *entry) for entry in page)
            else:
                found = await together(claims.run_claim(read, self._policies, dataset, *entry) for entry in page)
            return [(entry[1], claim) for entry, claim in zip(page, found, strict=True)]

        searched = partial(newest_claims, read, dataset, claimant, self._index.scopes, self._index.summed_up)
        count = wrappers = 0
        key, below = ("claims", dataset, self._partition, claimant), None if up_to is None else (up_to + 1, "")
        async for page, _ in shared_pages(read, key, searched, claims_in, below):
            for run_id, claim in page:
                if claimant == claim_index.EARLIER_OUTPUTS:
                    self._depends.add(run_keys.DIRTY_STANDING + run_id)
                if claim is None or not self._is_touched_by(claim):
                    continue
                self._depends.update(claim.depends)
                if claim.footprint and not claim.footprint.reads_other_than(dataset):
                    self._depends.update(dataset_keys.DIRTY_LISTED + name for name in claim.footprint.unlisted)
                yield claim
                count, wrappers = count + 1, wrappers + (claim.kind == WRAPPER)
                if count == most or wrappers == _WRAPPERS_READ:
                    return

    async def claims(
        self, claimant: str, most: int | None = CLAIMS_READ, up_to: int | None = None
    ) -> AsyncIterator[Claim]:
        """Newest first, each of a known kind."""
        loaders = None
        async for claim in self._unresolved(claimant, most, up_to):
            if claim.kind == SELF_ONLY:
                loaders = await self.loaders() if loaders is None else loaders
                is_upkeep = any(job != claim.job for job in loaders)
                claim = Claim(claim.at, UPKEEP if is_upkeep else WRITE, claim.use, claim.footprint)
            yield claim

    async def loaders(self) -> list[str]:
        """Up to two of the jobs that have written the dataset from others."""
        dataset, depends = self._dataset, set[str]()
        whole = History(self.read, self._policies, dataset, None, depends)

        async def loader(claimant: str) -> str | None:
            async for claim in whole._unresolved(claimant, CLAIMS_GLANCED_AT):
                loads = claim.has_sources and claim.footprint and claim.footprint.reads_other_than(dataset)
                if claim.kind == WRITE and loads:
                    return claim.job
            return None

        async def find() -> tuple[list[str], set[str]]:
            return sorted(filter(None, await together(map(loader, await whole.claimants()))))[:2], depends

        jobs, read_from = await self.read.once(("loaders", dataset), find)
        self._depends |= read_from
        return jobs

    async def last_write(
        self, accept: Callable[[Claim], bool] = bool, most: int = CLAIMS_READ, up_to: int | None = None
    ) -> Claim | None:
        async def first(claimant: str) -> Claim | None:
            async for claim in self.claims(claimant, most, up_to):
                if claim.kind == WRITE and accept(claim):
                    return claim
            return None

        return max(filter(None, await together(map(first, await self.claimants()))), key=_order, default=None)

    async def _recent(self) -> list[Claim]:
        """Each claimant's claims back to its last write and that write's siblings, newest first."""

        async def back_to_a_write(claimant: str) -> list[Claim]:
            found: list[Claim] = []
            async for claim in self.claims(claimant):
                if claim.kind == WRITE:
                    return [*found, claim, *await self._siblings(claimant, claim)]
                if claim.kind != WRAPPER:
                    found.append(claim)
            return found

        pages = await together(map(back_to_a_write, await self.claimants()))
        return sorted((claim for page in pages for claim in page), key=_order, reverse=True)

    async def deciding_claims(self) -> list[Claim]:
        """Each job's last writes, and the latest of each kind of claim that keeps some of them from standing."""
        writes = [claim for claim in await self._recent() if claim.kind == WRITE]
        resets = await self._resets(writes[-1], writes[0]) if len(writes) > 1 else []
        kinds = {(one.kind, value_of(one.use.lifecycle), one.partitions): one for one in sorted(resets, key=_order)}
        return [*writes, *kinds.values()]

    async def contents(self) -> Contents:
        recent = await self._recent()
        since_last_write = next((number for number, claim in enumerate(recent) if claim.kind == WRITE), len(recent))
        dropped = bool(recent) and recent[0].kind == DROP
        emptied_at = min((one.at for one in recent[:since_last_write] if one.kind in (DROP, TRUNCATION)), default=None)
        writes = [claim for claim in recent if claim.kind == WRITE]
        standing = await self._standing(writes) if len(writes) > 1 else writes
        return Contents(standing, dropped, None if dropped else emptied_at)

    async def _siblings(self, claimant: str, write: Claim) -> list[Claim]:
        read, footprint = self.read, write.footprint
        if footprint is None or footprint.run.traits.streaming or not await has_defining_sibling(read, footprint.run):
            return []
        earlier = [
            (claim, claim.footprint.run)
            async for claim in self.claims(claimant)
            if claim.kind == WRITE and claim.order < write.order and claim.footprint
        ]
        group, *groups = await together(sibling_group(read, run) for run in (footprint.run, *(e[1] for e in earlier)))
        siblings = zip(earlier, groups, strict=True)
        return [claim for (claim, run), other in siblings if other == group and not run.traits.streaming]

    async def _standing(self, writes: list[Claim]) -> list[Claim]:
        last, others = writes[0], [write for write in writes[1:] if writes[0].at - write.at <= claim_index.STANDS_FOR]
        jobs = {write.job for write in others if write.job is not None}
        self._depends.update(job_keys.DIRTY_JOB + job for job in jobs)
        gone = {job for job, status in (await self.read.many(JOB_STATUS, jobs)).items() if not status.is_current}
        if not (others := [write for write in others if write.job not in gone]):
            return [last]
        resets = await self._resets(others[-1], last)
        return [last, *[write for write in others if not await self._is_removed(write, resets)]]

    async def _resets(self, first: Claim, last: Claim) -> list[Claim]:
        resets = []
        for claimant in (claim_index.RESETS, _DATASET_EVENTS):
            async for claim in self.claims(claimant):
                if claim.order < first.order:
                    break
                if claim.kind in (WRITE, DROP) and claim.order <= last.order:
                    resets.append(claim)
        return resets

    async def _is_removed(self, write: Claim, resets: list[Claim]) -> bool:
        left = set(write.partitions) if self._partition is None else {self._partition}
        for reset in resets:
            if reset.order <= write.order:
                continue
            if reset.kind == DROP:
                return True
            lifecycle = value_of(reset.use.lifecycle)
            if lifecycle == "OVERWRITE" and reset.partitions and left:
                if self._partition is not None or not (left := left.difference(reset.partitions)):
                    return True
            elif lifecycle in ("CREATE", "RENAME") and not reset.partitions and not await self._made(reset, write):
                return True
        return False

    async def _made(self, creation: Claim, write: Claim) -> bool:
        """Whether a write is the insert of a CREATE TABLE AS. Some name their sources nowhere else."""
        if creation.footprint is None or write.footprint is None:
            return False
        outer, inner = creation.footprint.run, write.footprint.run
        group = await sibling_group(self.read, outer) if claims.encloses(outer, inner) else None
        return group is not None and group == await sibling_group(self.read, inner)


async def partition_ids(
    read: Reader, dataset: str, start: str = "", limit: int = -1, index: str = dataset_keys.PARTITIONS
) -> list[str]:
    names = await names_with(read, dataset, freshness_keys.NAMES_WITH_PARTITIONS)
    pages = await together(read.members(index + name, start=start, limit=limit) for name in names)
    return sorted(set().union(*pages))[: None if limit < 0 else limit]
