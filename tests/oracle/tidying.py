"""Stories that go over a finished history: other names for its jobs and datasets, and corrections."""

import json
from datetime import timedelta

from tests.oracle.events import correction, read_all
from tests.oracle.script import name, saying


def partition_paths(script):
    """Runs that name partitions by their paths, in several spellings."""

    def some(dataset, most):
        ids = script.sample(["/dt=1", "/dt=2/", "/dt=2/h=0", ""], script.randint(1, most))
        return [name(f"{script.choice(['s3', 's3', 's3a'])}://{script.prefix}", dataset + id_) for id_ in ids]

    for _ in range(script.randint(2, 6)):
        source, target = script.choice([("in", "daily/a"), ("daily/a", "daily/b"), ("daily/a", "daily/a")])
        run_id, job = script.run_id(), name(f"{script.prefix}-jobs", f"{source} to {target}")
        inputs, outputs = some(source, 2), some(target, 2)
        facets = script.choice([{}, {}, saying("OVERWRITE"), saying("DROP")])
        for kind in ("START", "COMPLETE"):
            written = [each | {"facets": facets} for each in outputs]
            script.run_event(kind, run_id, job, inputs=inputs, outputs=written)
            inputs = inputs if script.chance(0.7) else some(source, 1)


def other_names(script):
    """Stamps on jobs' names, and for datasets a replica or another spelling."""
    script.events = json.loads(json.dumps(script.events))  # Stories share their objects.
    for event in script.events:
        parent = (event.get("run", {}).get("facets") or {}).get("parent")
        for job in filter(None, (event.get("job"), isinstance(parent, dict) and parent.get("job"))):
            if job["namespace"].endswith(("-jobs", "-airflow")) and job["name"] != "unknown" and script.chance(0.6):
                job["name"] += f"@2026030{script.randint(1, 3)}"
        for dataset in filter(None, (event.get("dataset"), *event.get("inputs", []), *event.get("outputs", []))):
            if script.chance(0.3):
                dataset |= respelled(script, dataset["namespace"], dataset["name"])


def respelled(script, namespace, text):
    if namespace.endswith("-lake"):
        return name(script.choice([namespace, namespace.removesuffix("-lake") + "-replica"]), "ro." + text)
    if namespace.startswith("s3://"):
        return name(namespace.replace("s3", script.choice(["s3n", "S3"]), 1) + "/", script.choice(["/", ""]) + text)
    return name(namespace.replace("postgres:", "postgresql:").removesuffix(":5432"), text)


def corrections(script):
    """Some are overtaken by later events, and some are undone."""
    events = [event for event in read_all(script.events) if not correction(event)]
    for event in script.sample(events, min(len(events), script.randint(1, 6))):
        script.now = script.choice([event.at, events[-1].at]) + timedelta(minutes=1)
        kinds = ["run"] * 2 * bool(event.run_id) + ["job"] * bool(event.job) + ["dataset"] * bool(event.mentions)
        kind, dataset = script.choice(kinds), event.mentions and script.choice(event.mentions).name
        for holds in script.choice([[True], [True], [True], [True, False], [True, False, True]]):
            if kind == "run":
                script.run_event("OTHER", event.run_id, name(*event.job), {"runfold_discarded": {"discarded": holds}})
            else:
                facets = {"runfold_retired": {} if holds else {"_deleted": True}}
                script.emit(**{kind: name(*(event.job if kind == "job" else dataset)) | {"facets": facets}})
