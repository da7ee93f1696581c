"""Choosing which late datasets are causes of their own.

A late dataset is a cause if no other incident holds it up. In a cycle, the dataset that was due first is chosen.
"""

from collections.abc import Iterable, Mapping
from itertools import chain

from runfold.stages.incidents.deadlines import Overdue
from runfold.stages.incidents.lineage import Lineage, Node, components
from runfold.stages.incidents.status import Cause


def first_late(lineage: Lineage, others: Iterable[Cause], late: Mapping[str, Overdue]) -> tuple[list[Cause], set[str]]:
    """Return the `late` causes, and every dataset that these or the other causes hold up.

    The answer for a dataset is right if `lineage` has every path by which a cause or a late dataset reaches it.

    The graph is passed over once, going downstream. Each node keeps only the latest `since` that has reached it,
    because a walk with a later `since` goes everywhere that one with an earlier `since` would.
    """
    latest: dict[Node, int] = {}
    for cause in others:
        for node in lineage.starts(cause):
            latest[node] = max(cause.since, latest.get(node, cause.since))
    causes = []
    for group in lineage.groups:
        members = set(group)
        _spread(lineage, members, latest)
        unexplained = {
            name: late[name].due_at for name in group if isinstance(name, str) and name in late and name not in latest
        }
        if unexplained:
            for name in _first_in_group(lineage, members, unexplained):
                causes.append(Cause("late", name, unexplained[name]))
                latest[name] = unexplained[name]
            _spread(lineage, members, latest)
    return causes, {node for node in latest if isinstance(node, str)}


def _spread(lineage: Lineage, group: set[Node], latest: dict[Node, int]) -> None:
    """Spread the walks that have reached a group to the rest of the group, and one step beyond it."""
    pending = [node for node in group if node in latest]
    while pending:
        since = latest[node := pending.pop()]
        for after in lineage.following(node, since):
            if after not in latest or latest[after] < since:
                latest[after] = since
                if after in group:
                    pending.append(after)


def _first_in_group(lineage: Lineage, group: set[Node], due: Mapping[str, int]) -> list[str]:
    """Choose causes among late datasets that may hold one another up, until every one of them is explained."""
    holds: dict[str, set[str]] = {}
    for name, due_at in due.items():
        reached: dict[Node, int] = {name: due_at}
        _spread(lineage, group, reached)
        holds[name] = {other for other in due if other in reached}
    chosen = []
    while holds:
        firsts = _first_of_each_source(due, holds)
        chosen += firsts
        explained = set().union(*(holds[name] for name in firsts))
        holds = {name: held - explained for name, held in holds.items() if name not in explained}
    return chosen


def _first_of_each_source(due: Mapping[str, int], holds: Mapping[str, set[str]]) -> list[str]:
    """Pick the dataset due first from each set of datasets that hold one another up and that no other holds up."""
    firsts, reached = [], set[str]()
    for cycle in components(holds, holds.__getitem__):
        if reached.isdisjoint(cycle):
            firsts.append(min(cycle, key=lambda name: (due[name], name)))
        reached.update(chain.from_iterable(holds[name] for name in cycle))
    return firsts
