"""A lineage graph with a place for each node and a route for each edge."""

from collections import defaultdict
from functools import lru_cache

from runfold.interfaces.http.layers import Point, lay_out
from runfold.views import Lineage, LineageNode, Node, View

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
    past: bool
    """It comes from a dataset's last write, not from a current job."""


class Layout(View):
    width: float
    height: float
    start: int
    boxes: list[Box]
    arrows: list[Arrow]
    truncated: bool
    """Only the nodes nearest to the start are here."""


def _nearest(lineage: Lineage) -> list[LineageNode]:
    neighbours = defaultdict(list)
    for edge in lineage.edges:
        neighbours[edge.from_.key].append(edge.to.key)
        neighbours[edge.to.key].append(edge.from_.key)
    order = [lineage.start.key]
    seen = set(order)
    for key in order:
        order += [other for other in dict.fromkeys(neighbours[key]) if other not in seen]
        seen.update(neighbours[key])
    kept = set(order[:MOST_NODES])
    return [node for node in lineage.nodes if node.key in kept]


def _size(node: Node) -> tuple[int, int]:
    """In pixels. It depends on the name alone, so that a change of state never moves the drawing."""
    length = len(node.name)
    if node.type == "job":
        return (124, 40) if length <= 18 else (148, 48)
    return max(164, min(46 + 8 * length, 220)), 54


def layout_of(lineage: Lineage) -> Layout:
    nodes = _nearest(lineage)
    places = {node.key: place for place, node in enumerate(nodes)}
    shown = [edge for edge in lineage.edges if edge.from_.key in places and edge.to.key in places]
    edges = tuple((places[edge.from_.key], places[edge.to.key]) for edge in shown)
    sizes = tuple(map(_size, nodes))
    size, centres, routes = _lay_out(sizes, edges)
    return Layout(
        width=size[0],
        height=size[1],
        start=places[lineage.start.key],
        boxes=[
            Box(node=node, x=x - width / 2, y=y - height / 2, width=width, height=height)
            for node, (x, y), (width, height) in zip(nodes, centres, sizes, strict=True)
        ],
        arrows=[
            Arrow(tail=tail, head=head, curve=curve, tip=tip, past=edge.past)
            for edge, (tail, head), (*curve, tip) in zip(shown, edges, routes, strict=True)
        ],
        truncated=lineage.truncated or len(nodes) < len(lineage.nodes),
    )
