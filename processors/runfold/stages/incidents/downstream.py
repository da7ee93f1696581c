"""What a cause holds up: the walk along current edges, which stops at a dataset that has been written since."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TypeAlias

from runfold.engine.reading import Reader
from runfold.stages.datasets.status import DATASET_STATUS, DatasetStatus
from runfold.stages.jobs import keys as job_keys
from runfold.stages.jobs.status import JOB_STATUS

Node: TypeAlias = tuple[bool, str]
"""Whether it is a job, and its ref."""


@dataclass
class Reach:
    datasets: set[str] = field(default_factory=set)
    stops: set[str] = field(default_factory=set)
    """Those that had been written since."""


def _waits(status: DatasetStatus | None, since: int) -> bool:
    """A view has no writes of its own, and one fresh source does not mend another."""
    return status is None or status.is_view or status.data_at is None or status.data_at <= since


class Downstream:
    def __init__(self, read: Reader) -> None:
        self._read = read
        self._readers: dict[str, list[str]] = {}

    async def unwritten(self, datasets: set[str], since: int) -> set[str]:
        statuses = await self._read.many(DATASET_STATUS, datasets)
        return {name for name in datasets if _waits(statuses.get(name), since)}

    async def reach(self, starts: Iterable[str], since: int) -> Reach:
        """The starts are in it."""
        read, found, seen_jobs = self._read, Reach(set(starts)), set[str]()
        frontier = set(found.datasets)
        while frontier:
            if unread := list(frontier.difference(self._readers)):
                pages = await read.members_of_each(job_keys.CONSUMERS + name for name in unread)
                self._readers.update(zip(unread, pages, strict=True))
            jobs = {job for name in frontier for job in self._readers[name]} - seen_jobs
            seen_jobs |= jobs
            statuses = (await read.many(JOB_STATUS, jobs)).values()
            outputs = {name for one in statuses if one.is_current for name in one.outputs} - found.datasets
            frontier = await self.unwritten(outputs, since)
            found.datasets |= frontier
            found.stops |= outputs - frontier
        return found

    def following(self, node: Node, since: int) -> Iterator[Node]:
        """With no reading, so only within what a walk with this `since` or a later one has reached."""
        is_job, ref = node
        if not is_job:
            yield from ((True, job) for job in self._readers[ref])
        elif (status := self._read.known(JOB_STATUS)[ref]) is not None and status.is_current:
            datasets = self._read.known(DATASET_STATUS)
            yield from ((False, name) for name in status.outputs if _waits(datasets[name], since))

    def reached(self, start: str, since: int) -> set[str]:
        """As `reach`, within the same bounds as `following`."""
        seen: set[Node] = {(False, start)}
        pending = list(seen)
        while pending:
            new = set(self.following(pending.pop(), since)).difference(seen)
            seen |= new
            pending += new
        return {ref for is_job, ref in seen if not is_job}
