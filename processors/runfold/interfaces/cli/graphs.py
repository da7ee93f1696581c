"""A lineage graph as a tree, as Mermaid and as DOT."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import TYPE_CHECKING

from runfold.interfaces.cli import cells, output
from runfold.interfaces.cli.output import Cell, Styled, joined

if TYPE_CHECKING:
    from runfold.features.lineage.models import Lineage, LineageNode

_DEEPEST_BRANCH = 16
"""A deeper branch goes on in a tree of its own, so that a long chain does not run off the screen."""


def _numbered(view: "Lineage") -> tuple[int, dict[tuple[int, int], bool]]:
    """The start and the edges, as positions in `nodes`, and whether each edge is past."""
    numbers = {node.key: number for number, node in enumerate(view.nodes)}
    return numbers[view.start.key], {(numbers[one.from_.key], numbers[one.to.key]): one.past for one in view.edges}


def show_tree(view: "Lineage", direction: str) -> None:
    start, edges = _numbered(view)
    output.line(_described(view.nodes[start]))
    for side, order in {"upstream": -1, "downstream": 1}.items():
        if direction in (side, "both"):
            onward: dict[int, dict[int, bool]] = defaultdict(dict)
            for edge, past in edges.items():
                near, far = edge[::order]
                onward[near][far] = past
            output.heading(side.title() + ("" if onward[start] else ": nothing"))
            _show_branches(view, start, onward)


def _show_branches(view: "Lineage", start: int, onward: dict[int, dict[int, bool]]) -> None:
    seen, roots = {start}, deque([start])

    def children(node: int, indent: str) -> list[tuple[int, bool, str, bool]]:
        return [(*child, indent, place == 0) for place, child in enumerate(reversed(onward[node].items()))]

    while roots:
        if (root := roots.popleft()) != start:
            output.line(_described(view.nodes[root]), Styled("  (continued)", "dim"))
        waiting = children(root, "")
        while waiting:
            node, past, indent, last = waiting.pop()
            note = ""
            if node in seen:
                note = "  (shown above)" if onward[node] else ""
            elif onward[node] and len(indent) >= 3 * (_DEEPEST_BRANCH - 1):
                note = "  (continued below)"
                roots.append(node)
            else:
                waiting += children(node, indent + ("   " if last else "│  "))
            seen.add(node)
            branch = Styled(indent + ("└─ " if last else "├─ "), "dim")
            output.line(branch, _described(view.nodes[node], past), Styled(note, "dim"))


def _described(node: "LineageNode", past: bool = False) -> Cell:
    kind = Styled("job " if node.type == "job" else "", "magenta")
    return joined([[kind, cells.name(node)], *_notes(node), cells.flags(past=past or node.past)], "  ")


def _notes(node: "LineageNode") -> list[Cell]:
    notes: list[Cell] = [
        cells.standing(node.outcome, node.open_failure),
        cells.flags(dropped=node.dropped, truncated=node.truncated, partial=node.partial),
        ["late: ", cells.late(node.late)] if node.late and node.late.level not in ("ok", "unknown") else None,
        Styled(f"failing: {', '.join(node.failing)}", "bold red") if node.failing else None,
        cells.changes(node.changes),
    ]
    return [note for note in notes if note is not None]


def _label(node: "LineageNode") -> list[str]:
    return [output.plain(line) for line in (node.name, node.namespace, *_notes(node))]


def mermaid(view: "Lineage") -> Iterator[str]:
    def escaped(text: str) -> str:
        return re.sub(r"[^\w ./-]", lambda found: f"#{ord(found[0])};", text)

    yield "flowchart LR"
    for number, node in enumerate(view.nodes):
        label = f'"{"<br>".join(map(escaped, _label(node)))}"'
        yield f"  n{number}[{label}]" if node.type == "job" else f"  n{number}[({label})]"
    for (source, target), past in _numbered(view)[1].items():
        yield f"  n{source} {'-. past .->' if past else '-->'} n{target}"


def dot(view: "Lineage") -> Iterator[str]:
    def escaped(text: str) -> str:
        return re.sub(r'["\\]', r"\\\g<0>", text).replace("&", "&amp;")

    yield from ("digraph lineage {", "  rankdir=LR;")
    for number, node in enumerate(view.nodes):
        shape, label = "box" if node.type == "job" else "cylinder", r"\n".join(map(escaped, _label(node)))
        yield f'  n{number} [shape={shape}, label="{label}"];'
    for (source, target), past in _numbered(view)[1].items():
        yield f"  n{source} -> n{target}{' [style=dashed, label=past]' if past else ''};"
    yield "}"
