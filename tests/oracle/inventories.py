"""Inventories."""

import json
from typing import NamedTuple

from tests.oracle.events import dig, named
from tests.oracle.runs import by_ending


class Capture(NamedTuple):
    kind: str
    at: object
    run_id: str
    snapshot_id: str
    records: dict


def kinds_reported(run):
    return {part["kind"] for event in run.events for part in dig(event.facets, "runfold_inventory", "captures") or []}


def whole_captures(run):
    sent = {}
    for event in run.events:
        for part in dig(event.facets, "runfold_inventory", "captures") or []:
            parts = sent.setdefault((part["kind"], part["snapshotId"]), {})
            parts[part.get("part", 1)] = (event.at, part)
    for (kind, snapshot_id), parts in sent.items():
        in_order = sorted(parts.values(), key=lambda each: each[0])
        at, last = in_order[-1]
        wanted = range(1, last.get("parts", 1) + 1)
        if all(number in parts for number in wanted):
            counted = [part for _, part in in_order if part.get("part", 1) in wanted]
            records = {record["id"]: record.get("data") for part in counted for record in part["records"]}
            yield Capture(kind, at, run.id, snapshot_id, records)


def inventory_views(job):
    captured = {}
    for run in by_ending(run for run in job.runs if run.completed):
        makers = [run] + [task for task in run.tasks if task.completed or not task.ended_at]
        captures = sorted((capture for maker in makers for capture in whole_captures(maker)), key=lambda each: each[:4])
        for kind, capture in {capture.kind: capture for capture in captures}.items():
            captured.setdefault(kind, []).append((run, capture))
    return [inventory_view(job, *reversed(found[-2:])) for found in captured.values()]


def inventory_view(job, current, previous=None):
    run, capture = current
    return named(job.name) | {
        "kind": capture.kind,
        "status": "captured" if capture.records else "empty",
        "run_id": run.id,
        "snapshot_id": capture.snapshot_id,
        "captured_at": capture.at,
        "count": len(capture.records),
        "records": [{"id": id_, "data": capture.records[id_]} for id_ in sorted(capture.records)],
        "records_next": None,
        "diff": previous and diff(previous[0].id, previous[1].records, capture.records),
    }


def diff(run_id, old, new):
    def text(data):
        return json.dumps(data, sort_keys=True)

    lists = {
        "added": sorted(new.keys() - old.keys()),
        "removed": sorted(old.keys() - new.keys()),
        "changed": sorted(id_ for id_ in old.keys() & new.keys() if text(old[id_]) != text(new[id_])),
    }
    return {"run_id": run_id, **lists, "counts": {change: len(ids) for change, ids in lists.items()}}
