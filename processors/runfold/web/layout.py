"""A lineage graph with a place for each node and a route for each edge."""

import json
import subprocess
import sys
import threading
from collections import defaultdict
from functools import lru_cache
from pathlib import Path
from typing import Any

from runfold.errors import InvalidInput
from runfold.views.common import Node, View
from runfold.views.datasets import Lineage, LineageNode

MOST_NODES = 200
_PATIENCE_SECONDS = 10
_one_at_a_time = threading.Lock()

Point = tuple[float, float]
Pairs = tuple[tuple[int, int], ...]


class Box(View):
    node: LineageNode
    x: float
    y: float
    width: int
    height: int


class Arrow(View):
    """`tail` and `head` are places in `boxes`."""

    tail: int
    head: int
    curve: list[Point]
    """The control points of a chain of cubic Bézier curves."""
    tip: Point


class Layout(View):
    width: float
    height: float
    start: int
    boxes: list[Box]
    arrows: list[Arrow]
    truncated: bool
    """Only the nodes nearest to the start are here."""


def _key(node: Node) -> tuple[str, str, str]:
    return node.type, node.namespace, node.name


def _nearest(lineage: Lineage) -> list[LineageNode]:
    neighbours = defaultdict(list)
    for edge in lineage.edges:
        neighbours[_key(edge.from_)].append(_key(edge.to))
        neighbours[_key(edge.to)].append(_key(edge.from_))
    order = [_key(lineage.start)]
    seen = set(order)
    for key in order:
        order += [other for other in dict.fromkeys(neighbours[key]) if other not in seen]
        seen.update(neighbours[key])
    kept = set(order[:MOST_NODES])
    return [node for node in lineage.nodes if _key(node) in kept]


def _size(node: Node) -> tuple[int, int]:
    """In pixels. It depends on the name alone, so that a change of state never moves the drawing."""
    length = len(node.name)
    if node.type == "job":
        return (124, 40) if length <= 18 else (148, 48)
    return max(164, min(46 + 8 * length, 220)), 54


@lru_cache(maxsize=128)
def _positions(sizes: Pairs, edges: Pairs) -> dict[str, Any] | None:
    """None if Graphviz ran out of time. That is remembered too, since an open page asks again and again."""
    command = [sys.executable, "-P", str(Path(__file__).with_name("dot.py"))]
    try:
        with _one_at_a_time:
            done = subprocess.run(
                command, input=json.dumps([sizes, edges]), capture_output=True, text=True, timeout=_PATIENCE_SECONDS
            )
    except subprocess.TimeoutExpired:
        return None
    if done.returncode:
        raise RuntimeError(f"Graphviz ended with {done.returncode}: {done.stderr[-1000:]}")
    return dict(json.loads(done.stdout))


def layout_of(lineage: Lineage) -> Layout:
    nodes = _nearest(lineage)
    places = {_key(node): place for place, node in enumerate(nodes)}
    ends = [(_key(edge.from_), _key(edge.to)) for edge in lineage.edges]
    edges = tuple((places[tail], places[head]) for tail, head in ends if tail in places and head in places)
    sizes = tuple(map(_size, nodes))
    if (found := _positions(sizes, edges)) is None:
        raise InvalidInput("It has too many edges to lay out: ask for one direction, or a smaller depth")
    return Layout(
        width=found["size"][0],
        height=found["size"][1],
        start=places[_key(lineage.start)],
        boxes=[
            Box(node=node, x=x - width / 2, y=y - height / 2, width=width, height=height)
            for node, (x, y), (width, height) in zip(nodes, found["centres"], sizes, strict=True)
        ],
        arrows=[
            Arrow(tail=tail, head=head, curve=curve, tip=tip)
            for (tail, head), (tip, *curve) in zip(edges, found["routes"], strict=True)
        ],
        truncated=lineage.truncated or len(nodes) < len(lineage.nodes),
    )
