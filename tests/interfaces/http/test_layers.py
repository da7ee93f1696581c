import random
from itertools import combinations, pairwise, product

import pytest

from runfold.errors import InvalidInput
from runfold.interfaces.http.layers import lay_out


def connected(draw, count, extra_edges):
    tree = [tuple(draw.sample([node, draw.randrange(node)], 2)) for node in range(1, count)]
    return sorted({*tree, *(tuple(draw.sample(range(count), 2)) for _ in range(extra_edges))})


@pytest.mark.parametrize("seed", range(20))
def test_nodes_keep_apart_and_each_edge_joins_its_ends_past_the_others(seed):
    draw = random.Random(seed)
    sizes = [draw.choice([(124, 40), (148, 48), (220, 54)]) for _ in range(2 + seed)]
    edges = connected(draw, len(sizes), seed)
    (width, height), centres, routes = lay_out(sizes, edges)
    boxes = [(x - w / 2, y - h / 2, x + w / 2, y + h / 2) for (x, y), (w, h) in zip(centres, sizes, strict=True)]

    def overlap(a, b):
        return a[0] < b[2] and b[0] < a[2] and a[1] < b[3] and b[1] < a[3]

    assert not any(overlap(a, b) for a, b in combinations(boxes, 2))
    assert all(0 <= x <= width and 0 <= y <= height for box in boxes for x, y in (box[:2], box[2:]))
    for edge, route in zip(edges, routes, strict=True):
        for node, (x, y) in zip(edge, (route[0], route[-1]), strict=True):
            assert x in boxes[node][::2] and boxes[node][1] < y < boxes[node][3]
        for (x0, y0), (x1, y1) in pairwise(route[::3]):
            assert not any(overlap((min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1)), box) for box in boxes)


def test_a_shuffled_tree_is_drawn_with_short_edges_that_do_not_cross():
    names = random.Random(1).sample(range(40), 40)
    edges = [(names[node], names[(node - 1) // 3]) for node in range(1, 40)]
    _, centres, _ = lay_out([(124, 40)] * 40, edges)
    columns = sorted({x for x, _ in centres})
    assert all(columns.index(centres[head][0]) - columns.index(centres[tail][0]) == 1 for tail, head in edges)
    for (a, b), (c, d) in combinations([(centres[tail], centres[head]) for tail, head in edges], 2):
        assert a[0] != c[0] or (a[1] - c[1]) * (b[1] - d[1]) >= 0


def test_too_many_long_edges_are_refused():
    with pytest.raises(InvalidInput, match="too many edges"):
        lay_out([(124, 40)] * 200, [*pairwise(range(200)), *product(range(20), range(180, 200))])
