"""Walking the current edges."""

from dataclasses import dataclass, field

from runfold.rules import indexes
from runfold.rules.job_status import JOB_STATUS
from runfold.rules.reading import Reader

NODE_LIMIT = 5_000

Node = tuple[str, str]
"""(`dataset` or `job`, ref)."""


@dataclass
class Graph:
    nodes: set[Node]
    edges: set[tuple[Node, Node]] = field(default_factory=set)
    truncated: bool = False

    def link(self, near: Node, far: Node, downstream: bool) -> bool:
        """Add an edge from a known node, unless that would pass the limit."""
        if far not in self.nodes and len(self.nodes) >= NODE_LIMIT:
            self.truncated = True
            return False
        self.nodes.add(far)
        self.edges.add((near, far) if downstream else (far, near))
        return True


async def walk(read: Reader, graph: Graph, start: Node, downstream: bool, depth: int) -> None:
    """Add what lies within `depth` jobs of `start`, in two round trips a hop. Sorted, so a cut is always the same."""
    seen = {start}
    datasets = [start[1]] if start[0] == "dataset" else await _beyond(read, graph, [start[1]], downstream, seen)
    index = indexes.CONSUMERS if downstream else indexes.PRODUCERS
    for _ in range(depth):
        if not datasets:
            return
        pages = await read.members_of_each((index + name for name in datasets), limit=2 * NODE_LIMIT)
        statuses = await read.many(JOB_STATUS, {job for page in pages for job in page})
        jobs = []
        for name, page in zip(datasets, pages, strict=True):
            for job in page:
                current = job in statuses and statuses[job].renamed_to is None
                if current and graph.link(("dataset", name), ("job", job), downstream) and ("job", job) not in seen:
                    seen.add(("job", job))
                    jobs.append(job)
        datasets = await _beyond(read, graph, jobs, downstream, seen)


async def _beyond(read: Reader, graph: Graph, jobs: list[str], downstream: bool, seen: set[Node]) -> list[str]:
    """Link jobs to the datasets on their far side, and return those not seen before."""
    reached = []
    for job, status in (await read.many(JOB_STATUS, sorted(jobs))).items():
        if status.renamed_to is not None:
            continue
        for name in status.outputs if downstream else status.inputs:
            if graph.link(("job", job), ("dataset", name), downstream) and ("dataset", name) not in seen:
                seen.add(("dataset", name))
                reached.append(name)
    return sorted(reached)
