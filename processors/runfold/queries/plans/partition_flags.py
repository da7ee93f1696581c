"""What many writes inherit through named partitions: `Freshness.inheritance` for all of them in one walk."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

from runfold.config.policies import Policies
from runfold.engine.reading import Reader, together
from runfold.stages.datasets.flags import Freshness
from runfold.stages.datasets.sources import Part, parts_of
from runfold.stages.datasets.status import DATASET_STATUS, INHERITED_CHANGE
from runfold.stages.names.dataset_facts import Use
from runfold.stages.runs.footprints import Footprint


@dataclass(eq=False)
class Reading:
    """The sources that a write answers for."""

    sources: Mapping[str, Use]


_Node: TypeAlias = Reading | Part
_Opened: TypeAlias = tuple[Collection[str], list[_Node]]
"""A node's own flags, and the nodes whose flags it inherits."""


async def inherited_changes(
    read: Reader, policies: Policies, dataset: str, readings: Collection[Reading]
) -> dict[Reading, list[str]]:
    """Find the kinds of change that each of these readings inherits.

    A partition inherits nothing from, or through, the rest of its dataset.
    """
    heirs: dict[_Node, list[_Node]] = {reading: [] for reading in readings}
    flagged: dict[str, set[_Node]] = {kind: set() for kind in INHERITED_CHANGE}
    frontier = list(heirs)
    while frontier:
        opened = await together(read.once(("opened", one), partial(_open, read, policies, one)) for one in frontier)
        nodes, frontier = frontier, []
        for node, (flags, sources) in zip(nodes, opened, strict=True):
            for flag in flags:
                if flag[1:] != dataset:
                    flagged[flag[0]].add(node)
            for source in sources:
                if isinstance(source, Reading) or source[0] != dataset:
                    if source not in heirs:
                        frontier.append(source)
                    heirs.setdefault(source, []).append(node)
    for reached in flagged.values():
        pending = list(reached)
        while pending:
            pending += (found := set(heirs[pending.pop()]) - reached)
            reached |= found
    return {one: [INHERITED_CHANGE[kind] for kind in flagged if one in flagged[kind]] for one in readings}


async def _open(read: Reader, policies: Policies, node: _Node) -> _Opened:
    if isinstance(node, Reading):
        known = await read.many(DATASET_STATUS, node.sources)
        return (), [part for name in known for part in parts_of(name, node.sources[name])]
    (name, partition), freshness = node, Freshness(read, policies)
    status = await read.get(DATASET_STATUS, name)
    if status is None or partition is None:
        return status.witnesses if status else (), []

    async def reading(footprint: Footprint) -> Reading:
        return Reading(footprint.sources(name))

    standing = await freshness.standing(node)
    sources: list[_Node] = [
        await read.once(("reading", name, footprint.run_id), partial(reading, footprint))
        for _, footprint in await freshness.with_footprints(standing)
    ]
    return await freshness.own_flags(name, status.is_view, standing), sources
