"""Each cold index is a B-tree of rows, ordered as Redis orders a sorted set.

A row for each entry would take several times the space, could not count without reading, and could not hold a long
member. A tree's root is kept under the index's name. Nodes split, and go when they are empty, but never merge.
"""

import secrets
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import pairwise
from os.path import commonprefix

from runfold.engine.merging import Stored
from runfold.engine.reading import Reader, Scored, together
from runfold.engine.tables import Table

NODE_BYTES = 3_000
"""A node splits at twice this."""


class Node(Stored):
    entries: list[Scored]
    """In order. Above the leaves, the least that each child may hold; the first child has no such bound."""
    children: list[tuple[str, int]] | None = None
    """The key of each, and the number of entries under it."""

    @property
    def count(self) -> int:
        return sum(count for _, count in self.children) if self.children else len(self.entries)

    def child_for(self, entry: Scored) -> int:
        return bisect_right(self.entries, entry, 1) - 1


ROOTS, BRANCHES = Table("root", Node), Table("branch", Node)


async def count(read: Reader, index: str) -> int:
    root = await read.get(ROOTS, index)
    return 0 if root is None else root.count


async def between(
    read: Reader, index: str, low: Scored | None, high: Scored | None, limit: int, descending: bool = False
) -> list[Scored]:
    """Entries from `low` up to but not including `high`. A negative limit means all."""

    async def under(node: Node) -> list[Scored]:
        entries = node.entries
        if not node.children:
            found = entries[bisect_left(entries, low) if low else 0 : bisect_left(entries, high) if high else None]
            return (found[::-1] if descending else found)[:end]
        children = node.children[node.child_for(low) if low else 0 : node.child_for(high) + 1 if high else None]
        keys: list[str] = []
        covered = 0
        for key, size in reversed(children) if descending else children:
            covered += size if keys or not (high if descending else low) else 0  # The first may hold none of them.
            keys.append(key)
            if end is not None and covered >= end:
                break
        pages = await together(map(under, await _branches(read, keys)))
        return [entry for page in pages for entry in page][:end]

    root, end = await read.get(ROOTS, index), None if limit < 0 else limit
    return [] if root is None else await under(root)


async def change(read: Reader, index: str, removed: Sequence[Scored], added: Sequence[Scored]) -> None:
    """The new nodes are left in `read`."""
    root = await _changed(read, await read.get(ROOTS, index) or Node([]), removed, added)
    while len(pieces := _split(root)) > 1:
        root = Node([bound for bound, _ in pieces], [_new_branch(read, piece) for _, piece in pieces])
    read.put(ROOTS, index, root if root.entries else None)


async def _branches(read: Reader, keys: list[str]) -> list[Node]:
    nodes = await read.many(BRANCHES, keys)
    return [nodes[key] for key in keys]


async def _changed(read: Reader, node: Node, removed: Sequence[Scored], added: Sequence[Scored]) -> Node:
    """It may be empty, or too large."""
    if not node.children:
        gone = {*removed, *added}
        return Node(sorted([*(entry for entry in node.entries if entry not in gone), *added]))
    shares: dict[int, tuple[list[Scored], list[Scored]]] = {}
    for side, entries in enumerate((removed, added)):
        for entry in entries:
            shares.setdefault(node.child_for(entry), ([], []))[side].append(entry)
    bounds, children, places = list(node.entries), list(node.children), sorted(shares, reverse=True)
    old = await _branches(read, [children[at][0] for at in places])
    new = await together(_changed(read, child, *shares[at]) for at, child in zip(places, old, strict=True))
    for at, child in zip(places, new, strict=True):
        key = children[at][0]
        if child.entries:
            (_, first), *rest = _split(child)
            read.put(BRANCHES, key, first)
            bounds[at + 1 : at + 1] = [bound for bound, _ in rest]
            children[at : at + 1] = [(key, first.count), *(_new_branch(read, piece) for _, piece in rest)]
        else:
            read.put(BRANCHES, key, None)
            del bounds[at], children[at]
    return Node(bounds, children or None)


def _new_branch(read: Reader, node: Node) -> tuple[str, int]:
    key = secrets.token_urlsafe(9)
    read.known(BRANCHES)[key] = None
    read.put(BRANCHES, key, node)
    return key, node.count


def _split(node: Node) -> list[tuple[Scored, Node]]:
    """Even pieces, each with its bound. Each has at least two entries, so that a tree of long ones still has a top."""
    entries, children = node.entries, node.children
    size = (25 if children else 10) * len(entries) + sum(len(member) for _, member in entries)
    if (pieces := min(size // NODE_BYTES, len(entries) // 2)) < 2:
        return [((0, ""), node)]
    return [
        (
            entries[start] if children else _least_after(entries[max(start - 1, 0)], entries[start]),
            Node(entries[start:end], children and children[start:end]),
        )
        for start, end in pairwise(len(entries) * number // pieces for number in range(pieces + 1))
    ]


def _least_after(before: Scored, entry: Scored) -> Scored:
    """The shortest bound between two entries."""
    length = len(commonprefix([before[1], entry[1]])) + 1 if before[0] == entry[0] else 0  # noqa: RUF071
    return entry[0], entry[1][:length]
