"""A lineage graph as a tree, as Mermaid and as DOT."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import TYPE_CHECKING

from runfold.cli import cells, output
from runfold.cli.output import Cell, Styled, joined
from runfold.cli.text import visible

if TYPE_CHECKING:
    from runfold.views.common import Node
    from runfold.views.datasets import Lineage, LineageNode

_DEEPEST_BRANCH = 16
"""A deeper branch goes on in a tree of its own, so that a long chain does not run off the screen."""


def _numbered(view: "Lineage") -> tuple[int, list[tuple[int, int]]]:
    """The start and the edges, as positions in `nodes`."""

    def key(node: "Node") -> tuple[str, str, str]:
        return node.type, node.namespace, node.name

    numbers = {key(node): number for number, node in enumerate(view.nodes)}
    return numbers[key(view.start)], [(numbers[key(edge.from_)], numbers[key(edge.to)]) for edge in view.edges]


def show_tree(view: "Lineage", direction: str) -> None:
    start, edges = _numbered(view)
    output.line(_described(view.nodes[start]))
    for side, links in {"upstream": [edge[::-1] for edge in edges], "downstream": edges}.items():
        if direction in (side, "both"):
            onward = defaultdict(list)
            for near, far in links:
                onward[near].append(far)
            output.heading(side.title() + ("" if onward[start] else ": nothing"))
            _show_branches(view, start, onward)


def _show_branches(view: "Lineage", start: int, onward: dict[int, list[int]]) -> None:
    seen, roots = {start}, deque([start])

    def children(node: int, indent: str) -> list[tuple[int, str, bool]]:
        return [(child, indent, place == 0) for place, child in enumerate(reversed(onward[node]))]

    while roots:
        if (root := roots.popleft()) != start:
            output.line(_described(view.nodes[root]), Styled("  (continued)", "dim"))
        waiting = children(root, "")
        while waiting:
            node, indent, last = waiting.pop()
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
            output.line(branch, _described(view.nodes[node]), Styled(note, "dim"))


def _described(node: "LineageNode") -> Cell:
    if node.type == "job":
        return joined([[Styled("job ", "magenta"), cells.name(node)], node.state and cells.word(node.state)], "  ")
    late: Cell = ["late: ", cells.late(node.late)] if node.late and node.late.level not in ("ok", "unknown") else None
    failing = Styled(f"failing: {', '.join(node.failing)}", "bold red") if node.failing else None
    return joined([cells.name(node), late, failing, cells.changes(node.changes)], "  ")


def mermaid(view: "Lineage") -> Iterator[str]:
    def escaped(text: str) -> str:
        return re.sub(r"[^\w ./-]", lambda found: f"#{ord(found[0])};", visible(text))

    yield "flowchart LR"
    for number, node in enumerate(view.nodes):
        label = f'"{escaped(node.name)}<br>{escaped(node.namespace)}"'
        yield f"  n{number}[{label}]" if node.type == "job" else f"  n{number}[({label})]"
    yield from (f"  n{source} --> n{target}" for source, target in _numbered(view)[1])


def dot(view: "Lineage") -> Iterator[str]:
    def escaped(text: str) -> str:
        return re.sub(r'["\\]', r"\\\g<0>", visible(text)).replace("&", "&amp;")

    yield from ("digraph lineage {", "  rankdir=LR;")
    for number, node in enumerate(view.nodes):
        shape = "box" if node.type == "job" else "cylinder"
        yield f'  n{number} [shape={shape}, label="{escaped(node.name)}\\n{escaped(node.namespace)}"];'
    yield from (f"  n{source} -> n{target};" for source, target in _numbered(view)[1])
    yield "}"
