"""Deciding whether a source has changed since a run read it."""

from collections.abc import Mapping
from functools import partial

from runfold.config.policies import Policies
from runfold.engine.merging import holds, value_of
from runfold.engine.reading import Reader, Rule, together
from runfold.stages.datasets.claim_pages import claims_of_version
from runfold.stages.datasets.history import EVER, History
from runfold.stages.datasets.ledger import by_order
from runfold.stages.datasets.many_names import status_fact
from runfold.stages.datasets.signals import ALL_PARTITIONS, PARTITION_WRITTEN, WRITTEN
from runfold.stages.datasets.status import DATASET_STATUS, DatasetStatus, deliveries_among
from runfold.stages.names.dataset_facts import CLAIMS_KEPT, LISTED, Use, partition_key
from runfold.stages.names.signals import RENAMED
from runfold.stages.runs.claims import WRITE, Claim
from runfold.stages.runs.family import ancestor_ids, load_run
from runfold.stages.runs.footprints import Footprint, footprint_of
from runfold.stages.runs.signals import PROGRESS

Part = tuple[str, str | None]
"""A dataset, and one of its partitions or None for all of it."""


def parts_of(name: str, use: Use) -> list[Part]:
    return [(name, partition) for partition in use.named_partitions or (None,)]


async def _newest(searches: list[Rule[Claim | None]]) -> Claim | None:
    return max(filter(None, await together(searches)), key=by_order, default=None)


def _is_write_from_outside(claim: Claim) -> bool:
    return claim.kind == WRITE and not claim.reads_itself


def _is_by_sibling(claim: Claim, run: Footprint) -> bool:
    return run.siblings is not None and claim.footprint is not None and claim.footprint.siblings == run.siblings


def _tidies_up(write: Claim, source: str, reader: Footprint) -> bool:
    """Tell whether a sibling task's write to a source brings nothing new for the run that read the source.

    That is so if it only deletes, as from a staging table, or is made from the reader's output, as a watermark is.
    """
    if write.footprint is None or not _is_by_sibling(write, reader):
        return False
    feeding = write.footprint.source_names(source)
    return write.use.only_deletes or any(name != source and name in feeding for name in reader.outputs)


class Sources:
    """Reads the statuses of other datasets, and has the running rule woken when what it read changes."""

    def __init__(self, read: Reader, policies: Policies) -> None:
        self.read, self.policies = read, policies

    def history(self, part: Part) -> History:
        return History(self.read, self.policies, *part, summed_up=self.read.in_round)

    async def footprint(self, write: Claim | None) -> Footprint | None:
        """Give the footprint of a write's run, with at least the sources of the dataset that it wrote."""
        if write is None or write.footprint is None or not write.has_sources:
            return None
        if write.footprint.lacks_sources:
            return await footprint_of(self.read, write.footprint.run_id)
        return write.footprint

    async def statuses(self, uses: Mapping[str, Use]) -> dict[str, DatasetStatus]:
        read = self.read
        statuses = await read.many(DATASET_STATUS, uses)
        for name, use in uses.items():
            if (partitions := use.named_partitions) and name in statuses and not statuses[name].is_view:
                ALL_PARTITIONS.watch(read, name)
                PARTITION_WRITTEN.watch_each(read, [partition_key(name, partition) for partition in partitions])
            else:
                WRITTEN.watch(read, name)
        return statuses

    async def underlying(self, name: str, parts: list[Part], status: DatasetStatus) -> list[Part]:
        """Find the parts that really hold this data, looking through a view to its sources that have been written."""
        return (await self._look_through(name, parts, status))[0] if status.is_view else parts

    async def _look_through(
        self, name: str, parts: list[Part], status: DatasetStatus
    ) -> tuple[list[Part], dict[str, DatasetStatus]]:
        """Find the parts under a view, and the views on the way to them, including this one."""
        found: list[Part] = []
        seen, views = {name: status}, [(name, parts, status)]
        while views:
            view, view_parts, view_status = views.pop()
            footprint = await self.footprint(view_status.last_write)
            sources = footprint.sources(view) if footprint else {}
            WRITTEN.watch_each(self.read, sources)
            LISTED.watch_each(self.read, footprint.unlisted if footprint else ())
            written = {key: one for key, one in (await self.statuses(sources)).items() if one.standing}
            if not written:
                found += view_parts
            for source, inner in written.items():
                if not inner.is_view:
                    found += parts_of(source, sources[source])
                elif source not in seen:
                    seen[source] = inner
                    views.append((source, parts_of(source, sources[source]), inner))
        return found or parts, seen

    async def last_write(self, parts: list[Part]) -> Claim | None:
        return await _newest([self._last_write_of(part) for part in parts])

    async def _last_write_of(self, part: Part) -> Claim | None:
        if part[1] is not None:
            return await self.read.once(("last write", part), partial(self.history(part).newest))
        status = await self.read.get(DATASET_STATUS, part[0])
        return status.last_write if status else None

    async def changed(
        self, footprint: Footprint, sources: Mapping[str, Use], by_delivery: bool = False
    ) -> dict[str, Claim]:
        """Find the sources that have changed since a run read them, each with its newest write.

        With `by_delivery`, leave out the sources that have had only backfills and deletions since.
        """
        if footprint.unlisted:
            LISTED.watch_each(self.read, footprint.unlisted)
        statuses = await self.statuses(sources)
        if footprint.is_running:
            return {}
        names = [name for name, status in statuses.items() if _may_have_changed(footprint, sources[name], status)]
        if by_delivery:
            names = [name for name in names if await self._has_delivery(footprint, name, sources[name], statuses[name])]
        found = await together([self._change(footprint, name, sources[name], statuses[name]) for name in names])
        return {name: write for name, write in zip(names, found, strict=True) if write is not None}

    async def _has_delivery(self, footprint: Footprint, name: str, use: Use, status: DatasetStatus) -> bool:
        """Tell whether a source has had a delivery from outside the run's workflow since the run read it.

        A source that was read by partition has had none, since a backfill may have redone just the changed partitions.
        """
        parts = await self.underlying(name, parts_of(name, use), status)
        tables = await self.read.many(DATASET_STATUS, [table for table, partition in parts if partition is None])
        return any(
            write.at > footprint.read_at and write.run_id != footprint.run_id and not _is_by_sibling(write, footprint)
            for table in tables.values()
            for write in deliveries_among(table.standing)
        )

    async def _change(self, footprint: Footprint, name: str, use: Use, status: DatasetStatus) -> Claim | None:
        if not status.is_view:
            return await self._new_data(footprint, name, use, status, parts_of(name, use))
        parts, views = await self._look_through(name, parts_of(name, use), status)
        searches = [self._redefinition(footprint, *view) for view in views.items()]
        return await _newest([self._new_data(footprint, name, use, status, parts), *searches])

    async def _redefinition(self, footprint: Footprint, view: str, status: DatasetStatus) -> Claim | None:
        """Give a view's last write if it defined the view otherwise than when a run read it."""
        last = status.last_write
        if last is None or last.at <= footprint.read_at or not (new := await self._definition(last)):
            return None
        old = await self._definition(await self.history((view, None)).newest(up_to=footprint.read_at))
        # The SQL decides if both runs gave it, since a code version may change with any commit.
        if not next((old[kind] != new[kind] for kind in new if kind in old), False):
            return None
        related = [footprint.run_id, *await ancestor_ids(self.read, footprint.run_id, beyond_workflow=True)]
        PROGRESS.watch_each(self.read, related)
        return None if last.run_id in related else last

    async def _definition(self, write: Claim | None) -> dict[str, object]:
        """Give what is known of the definition that a write gave a view: its SQL first, and then its code version."""
        if write is None or (writer := write.footprint) is None or writer.is_stream:
            return {}
        PROGRESS.watch(self.read, writer.run_id)
        run = await load_run(self.read, writer.run_id)
        known = {"sql": run and value_of(run.sql_text), "code": writer.code_version}
        return {kind: value for kind, value in known.items() if value is not None}

    async def _new_data(
        self, footprint: Footprint, name: str, use: Use, status: DatasetStatus, parts: list[Part]
    ) -> Claim | None:
        """Find the newest write to the parts that hold a source's data, if the run has not read that write."""
        version = None if status.is_view else value_of(use.version)
        since = footprint.read_at + 1 if version is None else EVER
        newest = await self.last_write(parts)
        if newest is not None and newest.at >= since:
            newest = await self._by_others(
                footprint, parts, newest, name in footprint.outputs and not status.is_view, since
            )
        if newest is None or newest.at < since or (version is not None and version == newest.version):
            return None
        if newest.at > footprint.read_at or (version is not None and await self._replaced(parts, version, newest)):
            return newest
        return None

    async def _by_others(
        self, footprint: Footprint, parts: list[Part], last: Claim, also_written: bool, since: int
    ) -> Claim | None:
        """Find the newest write that is not the run's own, nor that of a run above it.

        If the run also writes the source, as jobs do with a shared log, writes by other runs that read the source are
        left out too. So are the writes of sibling tasks that only tidy up after the run; see `_tidies_up`.
        """
        newest: Claim | None = last
        if also_written:
            newest = await _newest([self.history(part).newest(_is_write_from_outside, since) for part in parts])
        if newest is None or not (writer := newest.footprint):
            return newest
        # Only a run with tasks can be an ancestor of another, so most walks up the ancestors can be skipped.
        is_sibling = _is_by_sibling(newest, footprint)
        if not (writer.has_tasks or writer.run_id == footprint.run_id or is_sibling):
            return newest
        above = await ancestor_ids(self.read, footprint.run_id, beyond_workflow=True)
        PROGRESS.watch_each(self.read, [footprint.run_id, *above])
        if writer.run_id not in (related := {footprint.run_id, *above}) and not is_sibling:
            return newest
        # The copy that a status keeps leaves out the run's outputs.
        reader = await footprint_of(self.read, footprint.run_id) or footprint
        RENAMED.watch_each(self.read, reader.outputs)

        def counts(source: str, claim: Claim) -> bool:
            if claim.kind != WRITE or claim.run_id in related or (also_written and claim.reads_itself):
                return False
            return not _tidies_up(claim, source, reader)

        return await _newest([self.history(part).in_full.newest(partial(counts, part[0]), since) for part in parts])

    async def _replaced(self, parts: list[Part], version: str, newest: Claim) -> bool:
        """Tell whether `version` came from a write before `newest`. All of `parts` belong to one dataset."""
        dataset = parts[0][0]
        history = self.history((dataset, None))
        for claim in await claims_of_version(self.read, self.policies, dataset, version):
            touches = not claim.partitions or any(id_ is None or holds(claim.partitions, id_) for _, id_ in parts)
            settled = await history.judged(claim) if claim.may_be_upkeep else claim
            if touches and settled.kind == WRITE and claim.order < newest.order:
                return True
        # Only the latest dataset events are kept. If some may have been dropped, the version could have come from one
        # of those, so it counts as replaced.
        return len((await status_fact(self.read, dataset)).claims) >= CLAIMS_KEPT


def _may_have_changed(footprint: Footprint, use: Use, status: DatasetStatus) -> bool:
    """Tell from its status alone whether a source may have changed, which saves further reading for most tables."""
    if status.is_view:
        return True
    return bool(status.standing) and (use.version is not None or status.standing[0].at > footprint.read_at)
