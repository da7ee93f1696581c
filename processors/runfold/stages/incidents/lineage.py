"""The part of the current lineage that some incidents concern, read once so that all their walks share it.

A *walk* goes downstream from a cause to find the datasets that the cause holds up. It stops at a dataset that was
written after the cause's `since`. A failing assertion also holds up the datasets beyond that, but does not explain why
they are late.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from functools import cached_property
from itertools import chain
from typing import TypeAlias, TypeVar

from runfold.config.policies import Policies
from runfold.engine.reading import Reader, together
from runfold.names import SEPARATOR
from runfold.stages.datasets.status import DATASET_STATUS
from runfold.stages.incidents import keys
from runfold.stages.incidents.signals import written_at
from runfold.stages.incidents.starts import unstarted_outputs
from runfold.stages.incidents.status import STOPPED_RUN, STOPPED_RUNS, Cause
from runfold.stages.jobs import keys as job_keys
from runfold.stages.jobs.status import JOB_STATUS, JobStatus

Vertex = TypeVar("Vertex", bound=Hashable)

Node: TypeAlias = str | tuple[str, str]
"""A dataset's ref, ("job", a job's ref) or ("run", a stopped run's id). See `_way_to` for a job of many parts."""

ANY_TIME = 2**63
"""A `since` so late that no write stops the walk."""


class Lineage:
    """A graph of datasets, jobs and stopped runs. The functions below fill it in, and walking it needs no reads."""

    def __init__(self) -> None:
        self.edges: defaultdict[Node, list[Node]] = defaultdict(list)
        self.written_at: dict[str, int] = {}
        """When each dataset was last written; see `written_at` in signals.py. Every dataset in the graph has an entry.
        """
        self.listed: set[str] = set()
        """The datasets that an incident may list. A walk also passes through retired and ignored ones."""

    def starts(self, cause: Cause) -> Iterator[Node]:
        """Yield the nodes of this graph where a cause's walk starts."""
        expected = set(cause.expected).difference(cause.outputs, [cause.own_dataset])
        for dataset in cause.datasets:
            if dataset in self.written_at and (
                dataset not in expected or self.written_at[dataset] <= cause.expected_from
            ):
                yield dataset
        yield from (("run", run_id) for run_id in cause.stopped_runs if ("run", run_id) in self.edges)

    def steps(self, node: Node) -> Iterator[tuple[Node, int | None]]:
        """Yield each node that follows `node`, with the earliest `since` that lets a walk go on to it.

        The `since` is None if every walk goes on.
        """
        is_job = isinstance(node, tuple) and node[0] == "job"
        for after in self.edges.get(node, ()):
            yield after, self.written_at[after] if is_job and isinstance(after, str) else None

    def following(self, node: Node, since: int) -> Iterator[Node]:
        """Yield the nodes that a walk goes on to. It stops short of a dataset that was written after `since`."""
        return (after for after, least in self.steps(node) if least is None or least <= since)

    @cached_property
    def groups(self) -> list[list[Node]]:
        """List all the nodes, upstream first. The nodes of a cycle share a group."""
        return components(chain(self.written_at, self.edges), lambda node: self.edges.get(node, ()))

    async def add_datasets(self, read: Reader, datasets: Iterable[str]) -> None:
        new = set(datasets).difference(self.written_at)
        statuses = await read.many(DATASET_STATUS, new)
        self.written_at.update((name, written_at(statuses.get(name))) for name in new)
        self.listed.update(name for name, status in statuses.items() if not (status.retired or status.ignored))


def _way_to(output: str, job: str, status: JobStatus) -> Node:
    """Give the node through which a job's inputs reach an output. An output with sources of its own has its own."""
    return "job", job + SEPARATOR + output if status.sources and output in status.sources else job


async def _add_stopped_runs(lineage: Lineage, read: Reader, policies: Policies, causes: Iterable[Cause]) -> set[str]:
    """Add the edges from the causes' stopped runs, and return the datasets that those edges lead to."""
    run_ids = {run_id for cause in causes for run_id in cause.stopped_runs}
    outputs = {run_id: stopped.outputs for run_id, stopped in (await read.many(STOPPED_RUNS, run_ids)).items()}
    unannounced = list(run_ids.difference(outputs))
    outputs.update(
        zip(unannounced, await together(unstarted_outputs(read, policies, one) for one in unannounced), strict=True)
    )
    lineage.edges.update((("run", run_id), list(datasets)) for run_id, datasets in outputs.items())
    return set().union(*outputs.values())


async def downstream_of(
    read: Reader, policies: Policies, causes: Collection[Cause], datasets: Iterable[str] = (), since: int | None = None
) -> Lineage:
    """Read the lineage that a walk could reach from these causes and datasets.

    `since` defaults to the latest `since` among the causes. It sets no limit if a cause spreads bad rows.
    """
    lineage, seen, own_ways = Lineage(), set[str](), defaultdict[str, list[tuple[Node, str]]](list)
    since = max((cause.since for cause in causes), default=0) if since is None else since
    since = ANY_TIME if any(cause.spreads_bad_rows for cause in causes) else since
    frontier = await _add_stopped_runs(lineage, read, policies, causes)
    frontier.update(datasets, *(cause.datasets for cause in causes))
    await lineage.add_datasets(read, frontier)
    while frontier:
        seen |= frontier
        pages = await read.members_of_each(job_keys.CONSUMERS + name for name in frontier)
        jobs = await read.many(JOB_STATUS, {job for page in pages for job in page if ("job", job) not in lineage.edges})
        reached = set[str]()
        for job, status in ((job, status) for job, status in jobs.items() if status.is_current):
            reached.update(shared := status.outputs_of(frozenset()))
            lineage.edges["job", job] = list(shared)
            for output, sources in status.sources.items() if status.sources else ():
                for source in sources:
                    own_ways[source].append((_way_to(output, job, status), output))
        for name, page in zip(frontier, pages, strict=True):
            lineage.edges[name] = [("job", job) for job in page]
            for way, output in own_ways.pop(name, ()):
                lineage.edges[name].append(way)
                lineage.edges[way] = [output]
                reached.add(output)
        await lineage.add_datasets(read, reached)
        frontier = {name for name in reached - seen if lineage.written_at[name] <= since}
    return lineage


async def upstream_of(read: Reader, datasets: Iterable[str], since: int = ANY_TIME) -> tuple[Lineage, set[str]]:
    """Read the lineage that a walk with this `since`, or an earlier one, could pass on its way to these datasets.

    Also return the keys of the subjects whose walks may start there.
    """
    lineage, frontier, subjects = Lineage(), set(datasets), set[str]()
    while frontier:
        await lineage.add_datasets(read, frontier)
        passable = [name for name in frontier if lineage.written_at[name] <= since]
        pages = await read.members_of_each(
            [*(job_keys.PRODUCERS + name for name in passable), *(keys.HELD_FROM + name for name in frontier)]
        )
        producers = dict(zip(passable, pages, strict=False))
        subjects.update(*pages[len(passable) :])
        jobs = await read.many(JOB_STATUS, {job for page in producers.values() for job in page})
        frontier = set()
        for name, page in producers.items():
            for job in (job for job in page if job in jobs and jobs[job].is_current):
                if (way := _way_to(name, job, jobs[job])) not in lineage.edges:
                    frontier.update(sources := jobs[job].inputs_of(name))
                    for source in sources:
                        lineage.edges[source].append(way)
                lineage.edges[way].append(name)
        frontier.difference_update(lineage.written_at)
    stopped = {key for key in subjects if key.startswith(STOPPED_RUN)}
    holders = await read.members_of_each(keys.STOPPED_BY + key.removeprefix(STOPPED_RUN) for key in stopped)
    return lineage, (subjects - stopped).union(*holders)


async def join_stopped_runs(lineage: Lineage, read: Reader, policies: Policies, causes: Collection[Cause]) -> None:
    """Add these causes' stopped runs to a graph that `upstream_of` read, with only their edges into that graph."""
    runs = Lineage()
    await _add_stopped_runs(runs, read, policies, causes)
    for run, outputs in runs.edges.items():
        lineage.edges[run] = [name for name in outputs if name in lineage.written_at]


def components(starts: Iterable[Vertex], following: Callable[[Vertex], Iterable[Vertex]]) -> list[list[Vertex]]:
    """Find the strongly connected components, upstream first.

    This is Tarjan's algorithm without recursion, since a chain may be thousands deep.
    """
    number: dict[Vertex, int] = {}
    low: dict[Vertex, int] = {}
    """The low-link of each vertex that is not yet in a component."""
    found: list[list[Vertex]] = []
    unplaced: list[Vertex] = []
    path: list[tuple[Vertex, int, Iterator[Vertex]]] = []

    def enter(vertex: Vertex) -> None:
        number[vertex] = low[vertex] = len(number)
        path.append((vertex, len(unplaced), iter(following(vertex))))
        unplaced.append(vertex)

    for start in starts:
        if start not in number:
            enter(start)
        while path:
            vertex, position, rest = path[-1]
            for other in rest:
                if other not in number:
                    enter(other)
                    break
                low[vertex] = min(low[vertex], low.get(other, low[vertex]))
            else:
                path.pop()
                if path:
                    low[path[-1][0]] = min(low[path[-1][0]], low[vertex])
                if low[vertex] == number[vertex]:
                    found.append(unplaced[position:])
                    del unplaced[position:]
                    for placed in found[-1]:
                        del low[placed]
    return found[::-1]
