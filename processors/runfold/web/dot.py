"""Graphviz's layered layout, as a program: [sizes, edges] in, as JSON, and positions out.

It runs in a process of its own because Graphviz holds the interpreter's lock and cannot be interrupted.
"""

import json
import sys
from typing import Any

from pygraphviz import AGraph  # type: ignore[import-untyped]

_POINTS_AN_INCH = 72


def lay_out(sizes: list[tuple[int, int]], edges: list[tuple[int, int]]) -> dict[str, Any]:
    """Left to right, with y growing downward. An edge's route is its arrow's tip, then its Bézier control points."""
    graph = AGraph(directed=True, rankdir="LR", nodesep=0.35, ranksep=0.36, nslimit=4)
    for node, (width, height) in enumerate(sizes):
        graph.add_node(
            node, shape="box", label="", fixedsize=True, width=width / _POINTS_AN_INCH, height=height / _POINTS_AN_INCH
        )
    graph.add_edges_from(edges, tailport="e", headport="w", arrowsize=0.6)
    graph.layout("dot")
    _, _, right, top = map(float, graph.graph_attr["bb"].split(","))

    def point(text: str) -> tuple[float, float]:
        x, y = map(float, text.removeprefix("e,").split(","))
        return round(x, 1), round(top - y, 1)

    return {
        "size": (right, top),
        "centres": [point(graph.get_node(node).attr["pos"]) for node in range(len(sizes))],
        "routes": [list(map(point, graph.get_edge(*edge).attr["pos"].split())) for edge in edges],
    }


if __name__ == "__main__":
    json.dump(lay_out(*json.load(sys.stdin)), sys.stdout)
