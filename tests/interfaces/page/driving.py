"""Events for a server, and addresses on its page."""

import json
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

import httpx

_BATCH = 5_000


def event(kind, run_id, job, *, seconds_ago=0, reads=(), writes=(), parent=None, error=None, **facets):
    if parent:
        facets["parent"] = {"run": {"runId": parent[0]}, "job": {"namespace": "etl", "name": parent[1]}}
    if error:
        facets["errorMessage"] = {"message": error}
    return {
        "eventType": kind,
        "eventTime": (datetime.now(UTC) - timedelta(seconds=seconds_ago)).isoformat(),
        "run": {"runId": run_id, "facets": facets},
        "job": {"namespace": "etl", "name": job},
        "inputs": [{"namespace": "db", "name": name} for name in reads],
        "outputs": [{"namespace": "db", "name": name} for name in writes],
    }


def publish(server, events, token=None):
    headers = {"Content-Type": "application/json"} | ({"Authorization": f"Bearer {token}"} if token else {})
    for start in range(0, len(events), _BATCH):
        body = json.dumps(events[start : start + _BATCH])
        reply = httpx.post(
            f"{server.url}/api/v1/lineage/batch", content=body, headers=headers, timeout=120, trust_env=False
        )
        assert reply.json()["status"] == "success", reply.text


def read(server, path, **params):
    reply = httpx.get(f"{server.url}/api/v1/{path}", params=params, timeout=120, trust_env=False)
    return reply.raise_for_status().json()


def address(server, screen="", **params):
    return f"{server.url}/#/{screen}{'?' if params else ''}{urlencode(params)}"
