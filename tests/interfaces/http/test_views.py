import json
import re

import pytest

from runfold.interfaces.http.app import API, create_api
from runfold.services.queries import Queries
from tests.interfaces.http.support import estate, publish, root
from tests.support.folding import minute, named, run_event

INVENTORY = named("a", kind="tables")
LISTS = {
    "/runs": {},
    "/tasks": {"id": "flow-a"},
    "/workflows": {},
    "/failed-periods": named("daily"),
    "/jobs": {},
    "/datasets": {},
    "/partitions": named("table"),
    "/inventory/records": INVENTORY,
    "/inventory/diff": INVENTORY,
    "/inventory/compared": INVENTORY,
    "/rejects": {},
    "/incidents": {},
    "/history": named("daily", type="job"),
    "/schemas": named("shifting"),
    "/schemas/changes": named("shifting"),
    "/partitions/rows": named("table"),
    **{f"/{kind}/rows": {} for kind in ("runs", "jobs", "workflows", "datasets")},
    "/incidents/held-up": {},
    "/impact": named("source", type="job"),
}


@pytest.fixture
def filled(api):
    api.post("/lineage/batch", json=[*estate(), *range(5)])
    return api


def test_every_list_pages_to_the_same_items(filled):
    paged = {
        path.removeprefix(API)
        for path, methods in create_api().openapi()["paths"].items()
        if "'name': 'cursor'" in str(methods.get("get")) and re.search("/(Page|Listing)_", str(methods))
    }
    assert paged == set(LISTS)
    days = {day: {"nominalTime": {"nominalStartTime": f"2020-01-0{day}"}} for day in range(1, 6)}
    publish(filled, (run_event(f"day-{day}", "FAIL", day, job="daily", facets=facets) for day, facets in days.items()))
    publish(filled, [run_event("wide", "FAIL", 0, job="source", outputs=list("vwxyz"))])
    publish(filled, (run_event(f"bad-{job}", "FAIL", 0, job=job) for job in "wxyz"))
    shifting = [named("shifting", facets={"schema": {"fields": [{"name": name}]}}) for name in "vwxyz"]
    publish(filled, (run_event(f"s{at}", "COMPLETE", at, outputs=[one]) for at, one in enumerate(shifting)))
    worst = filled.get("/incidents", params={"order": "worst"}).json()["items"][0]
    for path, query in (LISTS | {"/incidents/held-up": {"id": worst["id"]}}).items():
        whole = filled.get(path, params=query).json()
        assert (len(whole["items"]) >= 5, whole["next"]) == (True, None), path
        items, cursor = [], {}
        while cursor is not None:
            page = filled.get(path, params=query | cursor | {"limit": 2}).json()
            assert len(page["items"]) <= 2
            items += page["items"]
            cursor = page["next"] and {"cursor": page["next"]}
        assert items == whole["items"], path
        assert filled.get(path, params=query | {"cursor": "nonsense"}).status_code == 400, path


def test_a_route_answers_as_its_query_does(filled, store):
    queries = Queries(store)
    for path, query, view in [
        ("/run", {"id": "flow-a"}, lambda: queries.run("flow-a")),
        ("/workflow", named("a", limit=2), lambda: queries.workflow("shop", "a", limit=2)),
        ("/job", named("a", versions=True), lambda: queries.job("shop", "a", versions=True)),
        ("/dataset", named("table", limit=2), lambda: queries.dataset("shop", "table", limit=2)),
        ("/lineage", named("b", type="dataset", depth=1), lambda: queries.lineage("dataset", "shop", "b", depth=1)),
        ("/plan", named("b"), lambda: queries.plan("shop", "b")),
        ("/inventory", INVENTORY | {"run": "earlier"}, lambda: queries.inventory("shop", "a", "tables", run="earlier")),
        ("/journal", {"execution": "order"}, lambda: queries.journal("order")),
        ("/overview", {}, queries.overview),
        ("/search", {"q": "tab"}, lambda: queries.search("tab")),
    ]:
        assert filled.get(path, params=query).json() == json.loads(view().model_dump_json()), path
    assert filled.get("/status").json()["rejects"] == 5
    assert "runfold_rejects_total" in filled.get(root(filled, "/metrics")).text


def test_filters_and_at(filled):
    def ids(**query):
        return sorted(run["id"] for run in filled.get("/runs", params=query).json()["items"])

    assert ids(name="a", top_level=True) == ["earlier", "flow-a"]
    assert ids(state="running") == ids(silent=True) == ["flow-b", "flow-c", "flow-d", "flow-e"]
    assert ids(silent=True, at=minute(2).isoformat()) == ids(external_id="none") == ids(namespace="other") == []
    assert filled.get("/datasets", params={"failing": True}).json()["items"] == []


def test_a_read_sees_the_write_before_it(api):
    for number in range(20):
        api.post("/lineage", json=run_event(f"run-{number}", "COMPLETE", number, outputs=["table"]))
        assert api.get("/dataset", params=named("table")).json()["last_write"]["run_id"] == f"run-{number}"


def test_any_name_round_trips(api):
    name = "a/b?c=d&e+f#{g} 100% \x00 🎉"
    publish(api, [run_event("one", "START", 0, job=name)])
    assert api.get("/job", params=named(name)).json()["name"] == name


def test_errors_are_one_line_of_json(filled):
    for path, query, status, cause in [
        ("/run", {"id": "no\nsuch"}, 404, "No run"),
        ("/journal", {"execution": "none"}, 404, "No journal"),
        ("/nowhere", {}, 404, "Not Found"),
        ("/job", {"namespace": "shop"}, 400, "name"),
        ("/runs", {"state": "DONE"}, 400, "COMPLETED"),
        ("/runs", {"limit": 0}, 400, "limit"),
        ("/runs", {"at": "yesterday"}, 400, "at"),
        ("/changes", {"type": "run"}, 400, "run.state"),
        ("/changes/stream", {"after": "x"}, 400, "not a cursor"),
    ]:
        reply = filled.get(path, params=query)
        (line,) = reply.json()["detail"].splitlines()
        assert (reply.status_code, cause in line) == (status, True), (path, line)
    missing = filled.get("/dataset", params=named("tabel"))
    assert (missing.status_code, missing.json()["suggestions"][0]) == (404, named("table"))


def test_a_request_is_refused_if_any_part_of_it_would_be_ignored(api):
    publish(api, estate())
    job = {"type": "job", "namespace": "shop", "name": "b"}
    for reply, cause in (
        (api.post("/retire", params=job | {"dryrun": True}), "takes no 'dryrun'"),
        (api.post("/retire", params=job, json={"dry_run": True}), "takes no body"),
        (api.get("/incidents", params={"owner": ["finance", "sales"]}), "owner: it takes one value"),
    ):
        assert (reply.status_code, cause in reply.json()["detail"]) == (400, True)
    assert not api.get("/job", params={"namespace": "shop", "name": "b"}).json()["retired"]
    assert api.get("/changes", params={"type": ["run.state", "run.outcome"]}).is_success
    assert api.get("/lineage/layout", params=job | {"page": 0}).is_success
