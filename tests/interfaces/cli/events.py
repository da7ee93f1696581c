import json


def named(name, namespace="ns"):
    return {"namespace": namespace, "name": name}


def run_event(run_id, job="job", event_type="COMPLETE", facets=None, at="2026-01-01T00:00:00Z", **fields):
    run = {"runId": run_id, "facets": facets or {}}
    return {"eventType": event_type, "eventTime": at, "run": run, "job": named(job)} | fields


def job_event(job, reads, writes):
    edges = {"inputs": list(map(named, reads)), "outputs": list(map(named, writes))}
    return {"eventTime": "2026-01-01T00:00:00Z", "job": named(job), **edges}


def json_lines(events):
    return "".join(json.dumps(event) + "\n" for event in events).encode()
