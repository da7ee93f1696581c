"""Which late datasets are causes: those that no other incident holds up, and in a cycle the one due first."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from functools import partial
from itertools import chain
from typing import TypeVar

from runfold.stages.incidents.downstream import Downstream

Vertex = TypeVar("Vertex", bound=Hashable)


def components(starts: Iterable[Vertex], following: Callable[[Vertex], Iterable[Vertex]]) -> list[list[Vertex]]:
    """Strongly connected ones, upstream first. Tarjan's way, without recursion, since a chain may be thousands deep."""
    number: dict[Vertex, int] = {}
    low: dict[Vertex, int] = {}
    """Of those that are in no component yet."""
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


def _first_of_each_source(due: Mapping[str, int], holds: Mapping[str, set[str]]) -> list[str]:
    """From each group that holds itself up and that nothing else here does, the one due first."""
    firsts, reached = [], set[str]()
    for group in components(holds, lambda name: holds[name].intersection(holds)):
        if reached.isdisjoint(group):
            firsts.append(min(group, key=lambda name: (due[name], name)))
        reached.update(chain.from_iterable(holds[name] for name in group))
    return firsts


def first_late(downstream: Downstream, due: Mapping[str, int]) -> list[str]:
    """`due` has the late datasets that no other kind of incident covers, all walked with the latest of its times."""
    causes: list[str] = []
    covered: set[str] = set()
    following = partial(downstream.following, since=max(due.values(), default=0))
    for group in components([(False, name) for name in due], following):
        late = (name for is_job, name in group if not is_job and name in due and name not in covered)
        holds = {name: downstream.reached(name, due[name]) for name in late}
        while holds:
            for name in _first_of_each_source(due, holds):
                causes.append(name)
                covered |= holds[name]
            holds = {name: held for name, held in holds.items() if name not in covered}
    return causes
