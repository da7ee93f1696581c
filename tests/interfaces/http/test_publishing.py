import gzip
import json
import os
import signal
import socket
import tracemalloc
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
from openlineage.client import OpenLineageClient, event_v2
from pydantic import SecretStr

from runfold.interfaces.http import accepting
from runfold.interfaces.http.bodies import MAX_BATCH_BYTES, MAX_BATCH_EVENTS
from runfold.interfaces.http.server import serving
from runfold.settings import Settings
from runfold.storage.redis.store import Store
from tests.interfaces.http.support import api_of, http_to, publish, root, run_ids, tasks_starting
from tests.support import eventually
from tests.support.folding import run_event
from tests.support.redis_server import RedisServer

MIB = 1024 * 1024
ONE, TWO = run_event("one", "START", 0), run_event("two", "START", 1)


def stored_runs(api):
    return sorted(run["id"] for run in api.get("/runs", params={"limit": 1_000}).json()["items"])


@pytest.mark.parametrize("options", [{}, {"compression": "gzip"}])
def test_openlineages_own_client(settings, options, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    tokens = {"read_token": SecretStr("read"), "write_token": SecretStr("write")}
    run, job = event_v2.Run(str(uuid.uuid4())), event_v2.Job("shop", "load")
    with serving(settings.model_copy(update=tokens)) as url:
        transport = {"type": "http", "url": url, "auth": {"type": "api_key", "apiKey": "write"}, **options}
        producer = OpenLineageClient(config={"transport": transport})
        for state in (event_v2.RunState.START, event_v2.RunState.COMPLETE):
            producer.emit(event_v2.RunEvent(eventType=state, eventTime=datetime.now(UTC).isoformat(), run=run, job=job))
        with http_to(url, headers={"Authorization": "Bearer read"}) as api:
            workflow = api.get("/workflow", params={"namespace": "shop", "name": "load"}).json()
    assert workflow["last_success"]["id"] == run.runId


def test_an_offer_of_http_2_is_passed_over(api):
    api.headers.update({"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": ""})
    large = run_event("large", "START", 0, facets={"custom": {"text": "a " * MIB}})
    assert api.post("/lineage", json=ONE).status_code == 200
    assert api.post("/lineage", json=large).status_code == 200
    assert api.post("/lineage", content=iter([json.dumps(TWO).encode(), b"\n"])).status_code == 200
    assert stored_runs(api) == ["large", "one", "two"]


@pytest.mark.parametrize(
    "sent",
    [b"GET / HTTP/1.1\r\nLong: " + b"a" * (MIB + 1), b"CONNECT 127.0.0.1:1 HTTP/1.1\r\n\r\n", b"nonsense\r\n"],
    ids=["long header", "connect", "not http"],
)
def test_what_is_no_request_for_this_server_is_refused(api, sent):
    with socket.create_connection(("127.0.0.1", api.base_url.port), timeout=30) as connection:
        connection.sendall(sent)
        assert connection.recv(100).startswith(b"HTTP/1.1 400 ")


def test_a_url_with_a_trailing_slash_publishes_and_needs_the_write_token(settings):
    tokens = {"read_token": SecretStr("read"), "write_token": SecretStr("write")}
    paths = ["/", "/api/v1/lineage/", "/api/v1/lineage/batch/"]
    with api_of(settings.model_copy(update=tokens)) as api:
        api.headers["Authorization"] = "Bearer read"
        for path in paths:
            event = run_event(path, "START", 0)
            assert api.post(root(api, path), json=event).status_code == 401
            assert api.post(root(api, path), json=event, headers={"Authorization": "Bearer write"}).status_code == 200
        assert stored_runs(api) == paths


def test_a_reject_is_a_400_with_its_cause_and_is_kept(api):
    reply = api.post("/lineage", json=ONE | {"eventType": "DONE"})
    assert reply.status_code == 400
    assert "eventType" in reply.json()["detail"]
    (reject,) = api.get("/rejects").json()["items"]
    assert (reject["reason"], reject["origin"]) == (reply.json()["detail"], "http")
    assert api.post("/lineage", content=b"x", headers={"Content-Encoding": "br"}).status_code == 415
    assert "gzip" in api.post("/lineage", content=gzip.compress(b"{}")[:-9]).json()["detail"]


def test_concurrent_posts_each_get_their_own_answer(api):
    ids = run_ids(120)
    bad = set(ids[::7])
    events = [run_event(run_id, "DONE" if run_id in bad else "START", 0) for run_id in ids]
    with ThreadPoolExecutor(20) as threads:
        replies = list(threads.map(lambda event: api.post("/lineage", json=event), events))
    assert [reply.status_code for reply in replies] == [400 if run_id in bad else 200 for run_id in ids]
    assert stored_runs(api) == sorted(set(ids) - bad)


def test_a_batch_keeps_its_good_events_and_names_the_others(api):
    reply = api.post("/lineage/batch", json=[ONE, None, [[ONE], 1], TWO])
    assert (reply.status_code, reply.json()["status"]) == (200, "partial_success")
    assert reply.json()["summary"] == {"received": 4, "successful": 2, "failed": 2}
    assert [failed["index"] for failed in reply.json()["failed_events"]] == [1, 2]
    assert stored_runs(api) == ["one", "two"]
    assert api.post("/lineage/batch", json=[]).json()["summary"]["received"] == 0
    for body, cause in [(b"[{}]", "at index 0"), (b"[{}, {", "not JSON"), (b"[" * 100_000, "too deep")]:
        refused = api.post("/lineage/batch", content=body)
        assert refused.status_code == 400
        assert cause in refused.json()["detail"]


@pytest.mark.parametrize(
    ("events", "code", "status", "bad"),
    [([ONE, TWO], 200, "success", []), ([ONE, {}], 200, "partial_success", [1]), ([{}], 400, "partial_success", [0])],
)
def test_a_batchs_answer_is_one_that_openlineages_api_allows(api, events, code, status, bad):
    reply = api.post("/lineage/batch", json=events)
    answer = reply.json()
    assert (reply.status_code, answer["status"]) == (code, status)
    assert answer["summary"] == {"received": len(events), "successful": len(events) - len(bad), "failed": len(bad)}
    failed = [(one["index"], type(one["reason"]), one["retriable"]) for one in answer["failed_events"]]
    assert failed == [(index, str, False) for index in bad]


def test_a_batch_as_people_save_it(api):
    odd = {"custom": {"ratio": float("nan"), "most": float("-inf"), "text": "\ud800"}}
    spellings = {
        "array": lambda events: json.dumps(events).encode(),
        "marked": lambda events: json.dumps(events, indent=2).encode("utf-8-sig"),
        "lines": lambda events: "\r\n\r\n".join(map(json.dumps, events)).encode(),
        "gzip": lambda events: gzip.compress(json.dumps(events).encode()),
        "object": lambda events: json.dumps(events[0], indent=2).encode(),
    }
    for name, spell in spellings.items():
        events = [run_event(f"{name} NaN", "START", 0, facets=odd)] * 2
        as_curl_sends = {"Content-Type": "application/x-www-form-urlencoded"}
        assert api.post("/lineage/batch", content=spell(events), headers=as_curl_sends).json()["status"] == "success"
    assert stored_runs(api) == sorted(f"{name} NaN" for name in spellings)


def test_bodies_past_a_limit_are_refused_in_bounded_memory(api):
    bomb = gzip.compress(bytes(16 * MIB)) * 256
    tiny_events = gzip.compress(b"[" + b"NaN," * (8 * MIB) + b"0]")
    refusals = [
        ("/lineage", bomb, "32 MiB"),
        ("/lineage/batch", bomb, "64 MiB"),
        ("/lineage", bytes(32 * MIB + 1), "32 MiB"),
        ("/lineage/batch", (bytes(MIB) for _ in range(65)), "64 MiB"),
        ("/lineage/batch", tiny_events, "10,000 events"),
        ("/lineage/batch", b"0\n" * (MAX_BATCH_EVENTS + 1), "10,000 events"),
    ]
    tracemalloc.start()
    try:
        for path, body, limit in refusals:
            tracemalloc.reset_peak()
            before = tracemalloc.get_traced_memory()[0]
            reply = api.post(path, content=body)
            assert (reply.status_code, limit in reply.json()["detail"]) == (413, True)
            assert tracemalloc.get_traced_memory()[1] - before < 2.5 * MAX_BATCH_BYTES
    finally:
        tracemalloc.stop()
    assert sum(one["count"] for one in api.get("/rejects").json()["items"]) == len(refusals)
    assert api.post("/lineage/batch", json=[ONE] * MAX_BATCH_EVENTS).json()["summary"]["successful"] == MAX_BATCH_EVENTS


def test_503_while_redis_is_full_or_away(monkeypatch):
    monkeypatch.setattr(accepting, "_REQUEST_SECONDS", 0.5)
    with RedisServer() as redis, api_of(Settings(redis_url=redis.url)) as api:

        def answers():
            posts = [api.post("/lineage", json=TWO), api.post("/lineage/batch", json=[TWO])]
            gets = [api.get(root(api, path)) for path in ("/readyz", "/api/v1/runs", "/healthz")]
            return [reply.status_code for reply in posts + gets]

        publish(api, [ONE])
        redis.client().config_set("maxmemory", 1)
        assert answers() == [503, 503, 503, 200, 200]
        redis.kill()
        assert answers() == [503, 503, 503, 503, 200]
        assert "RUNFOLD_REDIS_URL" in api.post("/lineage", json=TWO).json()["detail"]
        assert str(redis.port) not in api.get(root(api, "/readyz")).text
        redis.start()
        eventually(lambda: answers() == [200] * 5)


def test_with_a_broker_events_go_to_the_topic(kafka_settings, spawn):
    with api_of(kafka_settings) as api:
        eventually(lambda: api.get(root(api, "/readyz")).status_code == 200)
        assert api.post("/lineage", json=ONE).status_code == 200
        assert api.post("/lineage/batch", json=[TWO, {}]).json()["status"] == "partial_success"
        assert stored_runs(api) == []
        spawn("worker").wait_until(lambda: stored_runs(api) == ["one", "two"])


@pytest.mark.parametrize("victim", ["server", "store"])
def test_kill_9_right_after_a_2xx_loses_nothing(runfold, tmp_path, victim):
    embedded = Settings(data_dir=tmp_path / "embedded")
    server = runfold.serve(settings=embedded)
    with Store.open(embedded) as store:
        redis_pid = store.client.info()["process_id"]
    with http_to(server.url) as api:
        publish(api, tasks_starting(run_ids(200)))
        assert api.post("/lineage", json=ONE).status_code == 200
    os.kill(server.pid if victim == "server" else redis_pid, signal.SIGKILL)
    with http_to((runfold.serve(settings=embedded) if victim == "server" else server).url) as api:
        eventually(lambda: api.get("/runs").status_code == 200)
        assert stored_runs(api) == ["one", *run_ids(200)]
