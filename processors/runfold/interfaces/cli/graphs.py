"""A graph as a tree, as Mermaid and as DOT."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Annotated, Literal, NamedTuple

import typer

from runfold.interfaces.cli import output
from runfold.interfaces.cli.output import Cell, Styled, joined

Form = Annotated[Literal["tree", "mermaid", "dot"], typer.Option("--format", help="How to draw it.")]

_DEEPEST_BRANCH = 16
"""A deeper branch goes on in a tree of its own, so that a long chain does not run off the screen."""


class Vertex(NamedTuple):
    line: Cell
    """In a tree."""
    label: list[Cell]
    """In a picture, a line each."""
    is_box: bool = True


class Link(NamedTuple):
    tail: int
    head: int
    note: Cell = None
    is_dashed: bool = False


class Drawing(NamedTuple):
    start: int
    vertices: list[Vertex]
    links: list[Link]
    is_truncated: bool


def draw(drawing: Drawing, form: str, direction: str) -> None:
    if form == "tree":
        _show_tree(drawing, direction)
    else:
        print(*(_mermaid if form == "mermaid" else _dot)(drawing), sep="\n")


def point_out_cut(drawing: Drawing) -> None:
    if drawing.is_truncated:
        cut = f"The graph was cut at {len(drawing.vertices):,} nodes: lower --depth, or choose a --direction."
        output.say(cut, "yellow")


def _show_tree(drawing: Drawing, direction: str) -> None:
    output.line(drawing.vertices[drawing.start].line)
    for side, order in {"upstream": -1, "downstream": 1}.items():
        if direction in (side, "both"):
            onward: dict[int, list[tuple[int, Cell]]] = defaultdict(list)
            for link in drawing.links:
                near, far = (link.tail, link.head)[::order]
                onward[near].append((far, link.note))
            output.heading(side.title() + ("" if onward[drawing.start] else ": nothing"))
            _show_branches(drawing, onward)


def _show_branches(drawing: Drawing, onward: dict[int, list[tuple[int, Cell]]]) -> None:
    seen, roots = {drawing.start}, deque([drawing.start])

    def children(node: int, indent: str) -> list[tuple[int, Cell, str, bool]]:
        return [(*child, indent, place == 0) for place, child in enumerate(reversed(onward[node]))]

    while roots:
        if (root := roots.popleft()) != drawing.start:
            output.line(drawing.vertices[root].line, Styled("  (continued)", "dim"))
        waiting = children(root, "")
        while waiting:
            node, of_link, indent, last = waiting.pop()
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
            output.line(branch, joined([drawing.vertices[node].line, of_link], "  "), Styled(note, "dim"))


def _mermaid(drawing: Drawing) -> Iterator[str]:
    def escaped(cell: Cell) -> str:
        return re.sub(r"[^\w ./-]", lambda found: f"#{ord(found[0])};", output.plain(cell))

    yield "flowchart LR"
    for number, vertex in enumerate(drawing.vertices):
        label = f'"{"<br>".join(map(escaped, vertex.label))}"'
        yield f"  n{number}[{label}]" if vertex.is_box else f"  n{number}[({label})]"
    for tail, head, note, is_dashed in drawing.links:
        label = f'|"{escaped(note)}"|' if note else ""
        yield f"  n{tail} {'-.->' if is_dashed else '-->'}{label} n{head}"


def _dot(drawing: Drawing) -> Iterator[str]:
    def escaped(cell: Cell) -> str:
        return re.sub(r'["\\]', r"\\\g<0>", output.plain(cell)).replace("&", "&amp;")

    yield from ("digraph lineage {", "  rankdir=LR;")
    for number, vertex in enumerate(drawing.vertices):
        shape, label = "box" if vertex.is_box else "cylinder", r"\n".join(map(escaped, vertex.label))
        yield f'  n{number} [shape={shape}, label="{label}"];'
    for tail, head, note, is_dashed in drawing.links:
        marks = [*(["style=dashed"] if is_dashed else []), *([f'label="{escaped(note)}"'] if note else [])]
        yield f"  n{tail} -> n{head}" + (f" [{', '.join(marks)}];" if marks else ";")
    yield "}"
