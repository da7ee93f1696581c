"""Has anything changed since a write? Answered from the write's neighbours; spread.py carries it downstream."""

from collections.abc import Collection, Iterable

from runfold.rules import marks
from runfold.rules.dataset_status import CODE_FLAG, DATA_FLAG, DATASET_STATUS, DatasetStatus, changes_of
from runfold.rules.family import ancestors
from runfold.rules.job_status import JOB_STATUS
from runfold.rules.reading import Reader
from runfold.rules.writes import Input, Write, last_write


class Inquiry:
    """One dataset's questions. `depends` collects the marks of all that the answers were read from."""

    def __init__(self, read: Reader) -> None:
        self._read = read
        self.depends: set[str] = set()

    async def code_changed(self, write: Write) -> bool:
        if write.job is None or write.code_version is None:
            return False
        self.depends.add(marks.JOB + write.job)
        job = await self._read.get(JOB_STATUS, write.job)
        return job is not None and job.code_version not in (None, write.code_version)

    async def changed_inputs(self, write: Write) -> list[str]:
        """The inputs that others have written since the run started."""
        statuses = await self._statuses(write.inputs)
        if write.run_id is None or write.still_streaming:
            return []
        changed = []
        for source in write.inputs:
            if source.also_output or (status := statuses.get(source.name)) is None:
                continue
            newest = await self.newest_data(source, status)
            # Only a run with children can be an ancestor, which saves most walks up.
            if newest and newest.at > write.since and (newest.has_children or newest.run_id == write.run_id):
                family = await ancestors(self._read, write.run_id)
                self.depends.update(marks.RUN + run_id for run_id in family[1:])
                newest = await self.newest_data(source, status, family)
            if newest is None or newest.at <= write.since:
                continue
            if status.is_view or source.version is None or source.version != newest.version:
                changed.append(source.name)
        return changed

    async def newest_data(self, source: Input, status: DatasetStatus, ignoring: Collection[str] = ()) -> Write | None:
        """The write that the data of `source` dates from. A view is looked through, where its inputs were written."""
        if not status.is_view:
            return await self._last_write(source, status, ignoring)
        writes: list[Write | None] = []
        seen, views = {(source.name, source.partitions)}, [(source, status)]
        while views:
            view, view_status = views.pop()
            inputs = view_status.last_write.inputs if view_status.last_write else ()
            statuses = await self._statuses(inputs)
            written = [inner for inner in inputs if inner.name in statuses and statuses[inner.name].last_write]
            if not written:
                writes.append(await self._last_write(view, view_status, ignoring))
            for inner in written:
                if (inner.name, inner.partitions) in seen:
                    continue
                seen.add((inner.name, inner.partitions))
                if statuses[inner.name].is_view:
                    views.append((inner, statuses[inner.name]))
                else:
                    writes.append(await self._last_write(inner, statuses[inner.name], ignoring))
        if not writes:
            return await self._last_write(source, status, ignoring)
        return max(filter(None, writes), key=lambda write: (write.at, write.run_id or ""), default=None)

    async def flags(self, dataset: str, status: DatasetStatus, write: Write) -> tuple[set[str], set[str]]:
        """The flags that a write raises, and the datasets whose flags it inherits.

        A dataset's stored flags are those of its last write, so named partitions are followed here instead.
        """
        raised: set[str] = set()
        upstream: set[str] = set()
        seen: set[tuple[str, str]] = set()
        pending = [(dataset, status, write)]
        while pending:
            name, status, write = pending.pop()
            statuses = await self._statuses(write.inputs)
            if await self.code_changed(write):
                raised.add(CODE_FLAG + name)
            if not status.is_view and await self.changed_inputs(write):
                raised.add(DATA_FLAG + name)
            for source in write.inputs:
                if source.name in (dataset, name):
                    continue
                if not source.partitions:
                    upstream.add(source.name)
                for partition in source.partitions:
                    if source.name in statuses and (source.name, partition) not in seen:
                        seen.add((source.name, partition))
                        if earlier := await last_write(self._read, source.name, [partition]):
                            pending.append((source.name, statuses[source.name], earlier))
        return raised, upstream

    async def changes(self, dataset: str, status: DatasetStatus, write: Write | None) -> list[str]:
        """Those of any write of the dataset, such as a partition's."""
        if write is None:
            return []
        if write == status.last_write:
            return changes_of(dataset, status.raised, status.witnesses)
        raised, upstream = await self.flags(dataset, status, write)
        inherited = (await self._read.many(DATASET_STATUS, upstream)).values()
        return changes_of(dataset, tuple(raised), tuple(raised.union(*(other.witnesses for other in inherited))))

    async def _statuses(self, inputs: Iterable[Input]) -> dict[str, DatasetStatus]:
        names = [source.name for source in inputs]
        self.depends.update([marks.DATASET + name for name in names])
        return await self._read.many(DATASET_STATUS, names)

    async def _last_write(self, source: Input, status: DatasetStatus, ignoring: Collection[str]) -> Write | None:
        write = status.last_write
        if write is None or not (source.partitions or write.run_id in ignoring):
            return write
        return await last_write(self._read, source.name, source.partitions, ignoring)


async def flags_upstream(read: Reader, status: DatasetStatus) -> set[str]:
    """Every flag that reaches a dataset, where its status keeps only enough to know that there are some."""
    flags, seen, frontier = set(status.raised), set(status.upstream), set(status.upstream)
    while frontier:
        flagged = [other for other in (await read.many(DATASET_STATUS, frontier)).values() if other.witnesses]
        flags.update(*(other.raised for other in flagged))
        frontier = {name for other in flagged for name in other.upstream} - seen
        seen |= frontier
    return flags
