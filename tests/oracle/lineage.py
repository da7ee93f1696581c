"""The lineage query, answered from the expected views. A node is (type, namespace, name)."""

from tests.oracle.events import dig


def walk(views, start, direction="both", depth=20):
    edges = set()
    for key, view in views.items():
        if key[0] == "job" and not view["renamed_to"]:
            edges |= {(("dataset", each["namespace"], each["name"]), key) for each in view["inputs"]}
            edges |= {(key, ("dataset", each["namespace"], each["name"])) for each in view["outputs"]}

    walked = set()
    if direction != "upstream":
        walked |= follow(edges, start, depth)
    if direction != "downstream":
        walked |= {edge[::-1] for edge in follow({edge[::-1] for edge in edges}, start, depth)}
    return {
        "start": node(start),
        "nodes": [described(views, each) for each in sorted({start}.union(*walked))],
        "edges": [{"from": node(source), "to": node(target)} for source, target in sorted(walked)],
        "truncated": False,
    }


def follow(edges, start, depth):
    def leaving(kind):
        found = {edge for edge in edges if edge[0][0] == kind and edge[0] in reached}
        reached.update(target for _, target in found)
        return found

    reached = {start}
    walked = leaving("job")
    for _ in range(depth):
        walked |= leaving("dataset")
        walked |= leaving("job")
    return walked


def failing(quality):
    return sorted(result["name"] for result in quality if result["success"] is False)


def node(key):
    return dict(zip(("type", "namespace", "name"), key, strict=True))


def described(views, key):
    view = views[key]
    return node(key) | {
        "state": dig(view, "latest_run", "state"),
        "last_write_at": dig(view, "last_write", "at"),
        "changes": view.get("changes", []),
        "late": view.get("late"),
        "failing": failing(view.get("quality", [])),
    }
