"""Walking the current edges, and upstream the last write where there are none."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from runfold.engine.reading import Reader, together
from runfold.features.freshness.claims import footprint_of
from runfold.features.freshness.status import DATASET_STATUS
from runfold.features.jobs import keys as job_keys
from runfold.features.jobs.status import JOB_STATUS

NODE_LIMIT = 5_000

Node = tuple[str, str]
"""(`dataset` or `job`, ref)."""


@dataclass
class Graph:
    nodes: set[Node]
    edges: dict[tuple[Node, Node], bool] = field(default_factory=dict)
    """With whether only a past write gives each."""
    truncated: bool = False

    def link(self, near: Node, far: Node, downstream: bool, past: bool = False) -> bool:
        """Add an edge from a known node, unless that would pass the limit."""
        if far not in self.nodes and len(self.nodes) >= NODE_LIMIT:
            self.truncated = True
            return False
        self.nodes.add(far)
        edge = (near, far) if downstream else (far, near)
        self.edges[edge] = past and self.edges.get(edge, True)
        return True


async def walk(read: Reader, graph: Graph, start: Node, downstream: bool, depth: int) -> None:
    """Add what lies within `depth` jobs of `start`, a hop at a time. Sorted, so a cut is always the same."""
    seen = {start}

    def reach(near: Node, kind: str, names: Iterable[str], past: bool = False) -> list[str]:
        """Link a node to those on its far side, and return the ones not seen before."""
        linked = [name for name in names if graph.link(near, (kind, name), downstream, past)]
        reached = [name for name in linked if (kind, name) not in seen]
        seen.update((kind, name) for name in reached)
        return reached

    async def beyond(jobs: list[str]) -> list[str]:
        statuses = await read.many(JOB_STATUS, sorted(jobs))
        sides = {job: one.outputs if downstream else one.inputs for job, one in statuses.items() if one.is_current}
        return [name for job, names in sides.items() for name in reach(("job", job), "dataset", names)]

    datasets = [start[1]] if start[0] == "dataset" else await beyond([start[1]])
    index = job_keys.CONSUMERS if downstream else job_keys.PRODUCERS
    for _ in range(depth):
        if not (datasets := sorted(datasets)):
            return
        pages = await read.members_of_each((index + name for name in datasets), limit=2 * NODE_LIMIT)
        statuses = await read.many(JOB_STATUS, {job for page in pages for job in page})
        jobs, orphans = [], []
        for name, page in zip(datasets, pages, strict=True):
            current = [job for job in page if job in statuses and statuses[job].is_current]
            jobs += reach(("dataset", name), "job", current)
            if not (current or downstream):
                orphans.append(name)
        datasets = await beyond(jobs)
        for name, origin in zip(orphans, await together(_origin(read, name) for name in orphans), strict=True):
            if origin is not None and graph.link(("dataset", name), ("job", origin[0]), downstream, past=True):
                datasets += reach(("job", origin[0]), "dataset", origin[1], past=True)


async def _origin(read: Reader, dataset: str) -> tuple[str, Iterable[str]] | None:
    """The job and the sources of its last write."""
    status = await read.get(DATASET_STATUS, dataset)
    if status is None or (write := status.last_write) is None or write.job is None or write.run_id is None:
        return None
    footprint = await footprint_of(read, write.run_id) if write.has_sources else None
    return write.job, footprint.sources(dataset) if footprint else ()
