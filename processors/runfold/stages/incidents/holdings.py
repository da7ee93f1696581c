"""Working out what many incidents hold up, in one walk for them all.

Each cause is one bit of an integer, and each dataset gets a mask of the causes that hold it up. When 2,000 loaders
fail above one mart, their bits meet at the mart, and the mart's readers are visited once.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from heapq import heapify, heappop, heappush

from runfold.config.severity import Severity
from runfold.engine.context import EVERYTHING
from runfold.stages.incidents.deadlines import Overdue
from runfold.stages.incidents.lineage import Lineage, Node
from runfold.stages.incidents.status import Cause

_CAUSES_A_WALK = 4_096
"""The most causes that share one walk, which limits a mask to 512 bytes."""


def _set_bits(mask: int) -> Iterator[int]:
    digits, position = f"{mask:b}"[::-1], -1
    while (position := digits.find("1", position + 1)) >= 0:
        yield position


class _Lists:
    """A sorted list of datasets for each cause, kept as a mask of causes for each dataset."""

    def __init__(self, masks: Mapping[str, int], size: int, waiting: Mapping[str, int] | None = None) -> None:
        self.masks, self._size = masks, size
        self.waiting = masks if waiting is None else waiting
        """The same masks, without the causes that reach a dataset only with bad rows, and so do not delay it."""
        self._firsts: dict[int, dict[int, list[str]]] = {}

    @cached_property
    def totals(self) -> list[int]:
        """Return the length of each list. The masks are added up in binary, for all the causes at once."""
        digits = [0] * len(self.masks).bit_length()
        for carry in self.masks.values():
            place = 0
            while carry:
                digits[place], carry, place = digits[place] ^ carry, digits[place] & carry, place + 1
        totals = [0] * self._size
        for place, mask in enumerate(digits):
            for position in _set_bits(mask):
                totals[position] += 1 << place
        return totals

    def first(self, position: int, limit: int) -> list[str]:
        """Return the first `limit` datasets of one cause's list. If that is not prepared, all the causes' lists are."""
        if position not in self._firsts.get(limit, ()):
            self.prepare((1 << self._size) - 1, limit)
        return self._firsts[limit][position]

    def prepare(self, causes: int, limit: int) -> None:
        """Work out, in one pass, the first `limit` datasets for each cause in a mask."""
        self._firsts[limit] = lists = {position: list[str]() for position in _set_bits(causes)}
        for name in sorted(self.masks):
            for holder in _set_bits(self.masks[name] & causes):
                lists[holder].append(name)
                if len(lists[holder]) == limit:
                    causes ^= 1 << holder


class OpenIncident:
    """A cause, with what it holds up. Its lists are worked out only when they are asked for."""

    def __init__(self, cause: Cause, level: str | None, position: int, held: _Lists, late: _Lists) -> None:
        self.cause, self.kind, self.subject = cause, cause.kind, cause.subject
        self.since, self.run_id, self.level = cause.since, cause.run_id, level
        self.at_risk: Mapping[str, int] = {}
        """The deadline of each dataset that the incident puts at risk; see risks.py."""
        self.is_ignored = False
        """A policy ignores the subject, so no incident is listed or announced. Only a dataset's faults show it."""
        self._position, self._held, self._late = position, held, late

    @property
    def id(self) -> str:
        return self.cause.id

    @property
    def holds_up_total(self) -> int:
        return self._held.totals[self._position]

    @property
    def late_total(self) -> int:
        return self._late.totals[self._position]

    def holds(self, dataset: str) -> bool:
        """Say whether the incident holds up a dataset. An incident never holds up its own subject."""
        return bool(self._held.masks.get(dataset, 0) >> self._position & 1)

    def delays(self, dataset: str) -> bool:
        """Say whether a dataset that the incident holds up is waiting for it, rather than built from its bad rows."""
        return bool(self._held.waiting.get(dataset, 0) >> self._position & 1)

    def holds_up(self, limit: int = EVERYTHING) -> list[str]:
        """List the first datasets that the incident holds up, in order of name."""
        return self._held.first(self._position, limit)

    def late(self, limit: int = EVERYTHING) -> list[str]:
        """List the first late datasets among the incident's subject and what it holds up, in order of name."""
        return self._late.first(self._position, limit)


def prepare_lists(incidents: Sequence[OpenIncident], limit: int) -> None:
    """Work out the lists of these incidents alone, so that a page does not pay for those that it leaves out."""
    late = {one._held: one._late for one in incidents}
    for held, wanted in _by_walk(incidents).items():
        held.prepare(wanted, limit)
        late[held].prepare(wanted, limit)


def all_held_up(incidents: Iterable[OpenIncident]) -> set[str]:
    """Collect the datasets that any of these incidents holds up."""
    return {name for held, wanted in _by_walk(incidents).items() for name, mask in held.masks.items() if mask & wanted}


def holders_of(incidents: Iterable[OpenIncident], datasets: set[str]) -> dict[str, list[OpenIncident]]:
    """List, for each of these datasets, the incidents that hold it up."""
    by_place = {(one._held, one._position): one for one in incidents}
    holders: dict[str, list[OpenIncident]] = {name: [] for name in datasets}
    for held, wanted in _by_walk(by_place.values()).items():
        for name in datasets.intersection(held.masks):
            holders[name] += (by_place[held, position] for position in _set_bits(held.masks[name] & wanted))
    return holders


def holding_any(incidents: Sequence[OpenIncident], datasets: set[str]) -> list[OpenIncident]:
    """Keep the incidents that hold up at least one of these datasets."""
    holders = dict.fromkeys(_by_walk(incidents), 0)
    for held in holders:
        for name in datasets.intersection(held.masks):
            holders[held] |= held.masks[name]
    return [one for one in incidents if holders[one._held] >> one._position & 1]


def _by_walk(incidents: Iterable[OpenIncident]) -> dict[_Lists, int]:
    masks = defaultdict[_Lists, int](int)
    for one in incidents:
        masks[one._held] |= 1 << one._position
    return masks


def hold_up(
    lineage: Lineage, causes: Iterable[Cause], late: Mapping[str, Overdue], severity: Severity
) -> list[OpenIncident]:
    """Find what each cause holds up within `lineage`, and its level. Return the incidents, newest first."""
    ordered = sorted(causes, key=lambda cause: (-cause.since, cause.subject, cause.kind))
    nodes = [node for group in lineage.groups for node in group]
    ranks = {node: rank for rank, node in enumerate(nodes)}
    incidents: list[OpenIncident] = []
    for start in range(0, len(ordered), _CAUSES_A_WALK):
        some = ordered[start : start + _CAUSES_A_WALK]
        waiting = _walk(lineage, some, nodes, ranks)
        spreading = sum(cause.spreads_bad_rows << position for position, cause in enumerate(some))
        masks = _walk(lineage, some, nodes, ranks, spreading) if spreading else waiting
        incidents += _incidents(some, masks, waiting, late, severity)
    return incidents


def _walk(
    lineage: Lineage, causes: list[Cause], nodes: list[Node], ranks: dict[Node, int], unstoppable: int = 0
) -> dict[str, int]:
    """Work out, for each listed dataset, the mask of the causes that reach it.

    `causes` must be ordered newest first, and `nodes` upstream first. No write stops the `unstoppable` causes.
    """
    masks = defaultdict[Node, int](int)
    for position, cause in enumerate(causes):
        for node in lineage.starts(cause):
            masks[node] |= 1 << position
    ages = [-cause.since for cause in causes]
    waiting = set(masks)
    heapify(queue := [ranks[node] for node in waiting])
    while queue:  # Taking the furthest upstream first visits each node once, unless it is in a cycle.
        waiting.remove(node := nodes[heappop(queue)])
        for after, least_since in lineage.steps(node):
            # The causes that are new enough to pass are the lowest bits.
            passing = masks[node] if least_since is None else masks[node] & (1 << bisect_right(ages, -least_since)) - 1
            passing |= masks[node] & unstoppable
            if passing & ~masks[after]:
                masks[after] |= passing
                if after not in waiting:
                    waiting.add(after)
                    heappush(queue, ranks[after])
    return {node: mask for node, mask in masks.items() if mask and isinstance(node, str) and node in lineage.listed}


def _incidents(
    causes: list[Cause], masks: dict[str, int], waiting: dict[str, int], late: Mapping[str, Overdue], severity: Severity
) -> Iterator[OpenIncident]:
    late_masks = {name: mask for name, mask in waiting.items() if name in late}
    by_level = defaultdict[str, int](int)
    for name, mask in late_masks.items():
        by_level[late[name].level] |= mask
    worst_first = sorted(by_level, key=lambda level: (-severity(level), level))
    for position, cause in enumerate(causes):
        if (own := cause.own_dataset) is not None and own in masks:
            masks[own] &= ~(1 << position)
    held, late_lists = _Lists(masks, len(causes), waiting), _Lists(late_masks, len(causes))
    for position, cause in enumerate(causes):
        level = next((level for level in worst_first if by_level[level] >> position & 1), None)
        yield OpenIncident(cause, level, position, held, late_lists)
