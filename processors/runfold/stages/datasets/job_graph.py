"""The jobs that read and write each dataset now."""

from collections.abc import Iterable, Sequence
from itertools import chain

from runfold.engine.reading import Reader
from runfold.stages.datasets.status import DATASET_STATUS
from runfold.stages.jobs import keys as job_keys
from runfold.stages.jobs.status import JOB_STATUS, JobStatus
from runfold.stages.runs.footprints import footprint_of

Origin = tuple[str, Iterable[str]]
"""The job and the sources of a dataset's last write."""


class JobGraph:
    as_of: int | None = None

    def __init__(self, read: Reader) -> None:
        self.read = read

    async def statuses(self, jobs: Iterable[str]) -> dict[str, JobStatus]:
        """Load the statuses of these jobs, leaving out any job that is not in the graph."""
        return {job: status for job, status in (await self.read.many(JOB_STATUS, jobs)).items() if status.is_current}

    async def neighbours(self, datasets: Sequence[str], downstream: bool) -> list[list[str]]:
        """List, for each dataset, the jobs that write it or, with `downstream`, that read it. Each list is sorted."""
        index = job_keys.CONSUMERS if downstream else job_keys.PRODUCERS
        pages = await self.read.members_of_each(index + name for name in datasets)
        statuses = await self.statuses(set(chain(*pages)))
        return [[job for job in page if job in statuses] for page in pages]

    async def origin(self, dataset: str) -> Origin | None:
        status = await self.read.get(DATASET_STATUS, dataset)
        if status is None or (write := status.last_write) is None or write.job is None or write.run_id is None:
            return None
        footprint = await footprint_of(self.read, write.run_id) if write.has_sources else None
        return write.job, footprint.sources(dataset) if footprint else ()
