"""Has a source changed since a run read it?"""

from collections.abc import Callable, Mapping

from runfold.config.policies import Policies
from runfold.engine.merging import value_of
from runfold.engine.reading import Reader, together
from runfold.stages.datasets.keys import DIRTY_DATASET, DIRTY_PARTITION, DIRTY_WHOLE
from runfold.stages.datasets.status import DATASET_STATUS, DatasetStatus
from runfold.stages.datasets.writes import CLAIMS_GLANCED_AT, CLAIMS_READ, History
from runfold.stages.names.dataset_facts import Use, partition_key
from runfold.stages.names.keys import DIRTY_LISTED
from runfold.stages.runs import keys as run_keys
from runfold.stages.runs.claims import Claim, Write
from runfold.stages.runs.family import runs_above
from runfold.stages.runs.footprints import Footprint, footprint_of

Part = tuple[str, str | None]
"""A dataset, and one of its partitions or None for all of it."""


def parts_of(name: str, use: Use) -> list[Part]:
    return [(name, partition) for partition in use.named_partitions or (None,)]


def _newest(writes: list[Write | None]) -> Write | None:
    return max(filter(None, writes), key=lambda write: (write.at, write.run_id or ""), default=None)


class Sources:
    """`depends` collects the dirty keys of all that its answers were read from."""

    def __init__(self, read: Reader, policies: Policies) -> None:
        self.read, self.policies = read, policies
        self.depends: set[str] = set()

    def history(self, part: Part) -> History:
        return History(self.read, self.policies, *part, self.depends)

    async def footprint(self, write: Write | None) -> Footprint | None:
        if write is None or write.run_id is None or not write.has_sources:
            return None
        return await footprint_of(self.read, write.run_id)

    async def statuses(self, uses: Mapping[str, Use]) -> dict[str, DatasetStatus]:
        statuses = await self.read.many(DATASET_STATUS, uses)
        for name, use in uses.items():
            partitions = use.named_partitions
            if partitions and name in statuses and not statuses[name].is_view:
                self.depends.add(DIRTY_WHOLE + name)
                self.depends.update(DIRTY_PARTITION + partition_key(name, partition) for partition in partitions)
            else:
                self.depends.add(DIRTY_DATASET + name)
        return statuses

    async def underlying(self, name: str, parts: list[Part], status: DatasetStatus) -> list[Part]:
        """Where the data of these parts is kept. A view is looked through, where its sources were written."""
        if not status.is_view:
            return parts
        found: list[Part] = []
        seen, views = {name}, [(name, parts, status)]
        while views:
            view, view_parts, view_status = views.pop()
            footprint = await self.footprint(view_status.last_write)
            sources = footprint.sources(view) if footprint else {}
            self.depends.update(DIRTY_DATASET + source for source in sources)
            self.depends.update(DIRTY_LISTED + unlisted for unlisted in (footprint.unlisted if footprint else ()))
            written = {key: one for key, one in (await self.statuses(sources)).items() if one.standing}
            if not written:
                found += view_parts
            for source, inner in written.items():
                if not inner.is_view:
                    found += parts_of(source, sources[source])
                elif source not in seen:
                    seen.add(source)
                    views.append((source, parts_of(source, sources[source]), inner))
        return found or parts

    async def last_write(
        self, parts: list[Part], accept: Callable[[Claim], bool] | None = None, most: int = CLAIMS_READ
    ) -> Write | None:
        async def of_part(part: Part) -> Write | None:
            if accept is None and part[1] is None:
                status = await self.read.get(DATASET_STATUS, part[0])
                return status.last_write if status else None
            claim = await self.history(part).last_write(accept or bool, most)
            return claim.as_write() if claim else None

        return await of_part(parts[0]) if len(parts) == 1 else _newest(await together(map(of_part, parts)))

    async def changed(self, footprint: Footprint, sources: Mapping[str, Use]) -> dict[str, Write]:
        """Those that have changed for the run, each with its newest write."""
        self.depends.update(DIRTY_LISTED + name for name in footprint.unlisted)
        statuses = await self.statuses(sources)
        if footprint.run.completed is None and footprint.run.is_live:
            return {}
        found = await together(self._change(footprint, name, sources[name], one) for name, one in statuses.items())
        return {name: write for name, write in zip(statuses, found, strict=True) if write is not None}

    async def _change(self, footprint: Footprint, name: str, use: Use, status: DatasetStatus) -> Write | None:
        run, parts = footprint.run, await self.underlying(name, parts_of(name, use), status)
        since = (run.completed or (run.started_at or 0,))[0]
        version = None if status.is_view else value_of(use.version)
        newest = await self.last_write(parts)
        if newest is None or (newest.at <= since and version is None):
            return None

        # Only a run with tasks can be above another, which saves most walks up.
        also_written = name in footprint.outputs and not status.is_view
        if also_written or newest.has_tasks or newest.run_id == footprint.run_id:
            above = await runs_above(self.read, footprint.run_id, run, beyond_workflow=True)
            self.depends.update(run_keys.DIRTY_STANDING + run_id for run_id in above)

            def is_foreign(claim: Claim) -> bool:
                if (writer := claim.footprint) is None:
                    return True
                related = writer.run_id == footprint.run_id or writer.run_id in above
                return not related and not (also_written and name in writer.inputs)

            newest = await self.last_write(parts, is_foreign, CLAIMS_GLANCED_AT if also_written else CLAIMS_READ)
        if newest is None or (version is not None and version == newest.version):
            return None
        if newest.at > since:
            return newest
        latest = newest.at, newest.run_id or ""

        def is_what_it_read(claim: Claim) -> bool:
            return claim.order < latest and value_of(claim.use.version) == version

        return newest if version is not None and await self.last_write(parts, is_what_it_read) else None
