"""A server in this process, and events that fill every view."""

import json
from contextlib import contextmanager
from datetime import UTC, datetime

import httpx

from runfold.interfaces.http.server import serving
from tests.support.folding import named, run_event, under

NAMES = ["a", "b", "c", "d", "e"]


def http_to(url, **options):
    return httpx.Client(base_url=f"{url}/api/v1", trust_env=False, timeout=30, **options)


@contextmanager
def api_of(settings):
    with serving(settings) as url, http_to(url) as api:
        yield api


def root(api, path):
    return api.base_url.join(path)


def publish(api, events):
    reply = api.post("/lineage/batch", json=list(events))
    assert reply.json()["status"] == "success", reply.text


def run_ids(count, prefix="run"):
    return [f"{prefix}-{number:05}" for number in range(count)]


def tasks_starting(ids, job="job"):
    """One `run.state` change for each. They start now, so that no alarm for silence moves the feed later."""
    return [run_event(run_id, "START", datetime.now(UTC), job=job) for run_id in ids]


def server_events(response):
    """The fields of each server-sent event."""
    unread = b""
    for chunk in response.iter_bytes():
        *blocks, unread = (unread + chunk).split(b"\r\n\r\n")
        for block in blocks:
            fields = dict(line.decode().split(": ", 1) for line in block.split(b"\r\n") if not line.startswith(b":"))
            if fields:
                yield fields | {"data": json.loads(fields.get("data", "null"))}


def estate():
    """Five of everything that can be listed: the workflow `a` has the tasks, the inventory and the journal."""

    def capture(snapshot, names):
        records = [{"id": name, "data": 1} for name in names]
        return {"runfold_inventory": {"captures": [{"kind": "tables", "snapshotId": snapshot, "records": records}]}}

    condition = {"type": "partition", "partitions": [{"identifier": name, "dimensions": {}} for name in NAMES]}
    table = named("table", outputFacets={"subset": {"outputCondition": condition}})
    journal = {"runfold_journal": {"execution": "order", "entries": [{"seq": 0, "step": "requested", "activity": "x"}]}}
    return [
        run_event("earlier", "COMPLETE", 0, job="a", facets=capture("1", [])),
        run_event("flow-a", "COMPLETE", 9, job="a", outputs=[table], facets=capture("2", NAMES) | journal),
        *(run_event(f"flow-{name}", "START", 1, job=name, inputs=["table"], outputs=[name]) for name in NAMES[1:]),
        *(run_event(f"task-{name}", "COMPLETE", 2, job="a.task", facets=under("flow-a", "a")) for name in NAMES),
    ]
