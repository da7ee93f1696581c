"""Checks that replaying the feed ends at the views."""

import json

from tests.oracle.compare import key_of
from tests.oracle.events import dig
from tests.oracle.lineage import failing

STATES = [None, "NEW", "RUNNING", "COMPLETED", "ABORTED", "FAILED"]


def outcome(workflow):
    run = dig(workflow, "snapshot", "run")
    return run and {"run_id": run["id"], "state": run["state"]}


# Type of change -> the part of the view that it follows, and the values that need no announcing at first.
FOLLOWED = {
    "run.state": (lambda run: run["state"], []),
    "run.silent": (lambda run: run["silent"], [False]),
    "workflow.snapshot": (outcome, [None]),
    "job.version": (lambda job: job["version"] if job["inputs"] or job["outputs"] or job["code_version"] else ..., []),
    "dataset.changes": (lambda dataset: dataset["changes"], [[]]),
    "dataset.quality": (lambda dataset: failing(dataset["quality"]), [[]]),
    "dataset.late": (lambda dataset: dig(dataset, "late", "level"), [None, "ok"]),
    "journal.verdict": (lambda journal: journal["verdict"], []),
}


def feed_problems(changes, export_lines):
    """`changes` is the whole feed as parsed JSON; the export is taken after it, at the present time."""
    problems, told = [], {}
    for change in changes:
        key = (
            change["type"],
            key_of(change["type"].partition(".")[0], change["subject"] | {"id": change["subject"].get("run_id")}),
        )
        if change["from"] == change["to"] or (key in told and change["from"] != told[key]):
            problems.append(f"{key}: went from {change['from']!r} to {change['to']!r} after {told.get(key)!r}")
        if change["type"] == "run.state" and STATES.index(change["to"]) <= STATES.index(told.get(key)):
            problems.append(f"{key}: {change['to']} does not rise above {told.get(key)}")
        told[key] = change["to"]

    for line in map(json.loads, export_lines):
        for change_type, (part, unremarkable) in FOLLOWED.items():
            if change_type.startswith(line["type"] + "."):
                key, value = (change_type, key_of(line["type"], line["view"])), part(line["view"])
                if value is not ... and value not in ([told[key]] if key in told else unremarkable):
                    problems.append(f"{key}: the feed ends at {told.get(key, 'nothing')!r}, the view at {value!r}")
    return problems
