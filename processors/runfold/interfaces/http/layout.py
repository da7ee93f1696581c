"""A lineage graph with a place for each node and a route for each edge."""

from collections import defaultdict
from functools import lru_cache

from runfold.engine.models import Node, View
from runfold.features.lineage.models import Lineage, LineageNode
from runfold.interfaces.http.layers import Point, lay_out

MOST_NODES = 200
_lay_out = lru_cache(maxsize=32)(lay_out)  # An open page asks again and again.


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


def layout_of(lineage: Lineage) -> Layout:
    nodes = _nearest(lineage)
    places = {_key(node): place for place, node in enumerate(nodes)}
    ends = [(_key(edge.from_), _key(edge.to)) for edge in lineage.edges]
    edges = tuple((places[tail], places[head]) for tail, head in ends if tail in places and head in places)
    sizes = tuple(map(_size, nodes))
    size, centres, routes = _lay_out(sizes, edges)
    return Layout(
        width=size[0],
        height=size[1],
        start=places[_key(lineage.start)],
        boxes=[
            Box(node=node, x=x - width / 2, y=y - height / 2, width=width, height=height)
            for node, (x, y), (width, height) in zip(nodes, centres, sizes, strict=True)
        ],
        arrows=[
            Arrow(tail=tail, head=head, curve=curve, tip=tip)
            for (tail, head), (*curve, tip) in zip(edges, routes, strict=True)
        ],
        truncated=lineage.truncated or len(nodes) < len(lineage.nodes),
    )
