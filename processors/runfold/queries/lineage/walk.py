"""Walking the jobs' edges. Going upstream, a dataset with no current producer leads to its last write's job."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from runfold.engine.reading import together
from runfold.stages.datasets.job_graph import JobGraph

NODE_LIMIT = 5_000

Node = tuple[str, str]
"""A node's type, which is `dataset` or `job`, and its ref."""


@dataclass
class Graph:
    nodes: set[Node]
    edges: dict[tuple[Node, Node], bool] = field(default_factory=dict)
    """Maps each edge to whether it is known only from a past write."""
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


async def walk(jobs_of: JobGraph, graph: Graph, starts: list[Node], downstream: bool, depth: int) -> None:
    """Add what lies within `depth` jobs of `starts`, in sorted order so that a truncated graph is always the same."""
    seen = set(starts)

    def reach(near: Node, kind: str, names: Iterable[str], past: bool = False) -> list[str]:
        """Link a node to those on its far side, and return the ones not seen before."""
        linked = [name for name in names if graph.link(near, (kind, name), downstream, past)]
        reached = [name for name in linked if (kind, name) not in seen]
        seen.update((kind, name) for name in reached)
        return reached

    async def beyond(jobs: list[str]) -> list[str]:
        statuses = await jobs_of.statuses(sorted(jobs))
        sides = {job: one.outputs if downstream else one.inputs for job, one in statuses.items()}
        return [name for job, names in sides.items() for name in reach(("job", job), "dataset", names)]

    datasets = [ref for kind, ref in starts if kind == "dataset"]
    datasets += await beyond([ref for kind, ref in starts if kind == "job"])
    for _ in range(depth):
        if not (datasets := sorted(datasets)):
            return
        jobs, orphans = [], []
        for name, current in zip(datasets, await jobs_of.neighbours(datasets, downstream), strict=True):
            jobs += reach(("dataset", name), "job", current)
            if not (current or downstream):
                orphans.append(name)
        datasets = await beyond(jobs)
        for name, origin in zip(orphans, await together(map(jobs_of.origin, orphans)), strict=True):
            if origin is not None and graph.link(("dataset", name), ("job", origin[0]), downstream, past=True):
                datasets += reach(("job", origin[0]), "dataset", origin[1], past=True)
