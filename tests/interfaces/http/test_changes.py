import socket
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import islice

from runfold.settings import Settings
from tests.interfaces.http.support import api_of, http_to, publish, run_ids, server_events, tasks_starting
from tests.support import eventually
from tests.support.folding import run_event
from tests.support.redis_server import RedisServer

STATES = {"type": "run.state"}


def head(api):
    return api.get("/changes/head").json()["cursor"]


def streamed_runs(events, count):
    return [one["data"]["subject"]["run_id"] for one in islice((one for one in events if one["data"]), count)]


def raw_stream(api, query="", receive_buffer=None):
    connection = socket.socket()
    connection.settimeout(30)
    if receive_buffer:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
    connection.connect((api.base_url.host, api.base_url.port))
    connection.sendall(f"GET /api/v1/changes/stream?{query} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
    return connection


def read_until(connection, wanted):
    tail = b""
    while wanted not in tail:
        chunk = connection.recv(65_536)
        assert chunk
        tail = tail[-100:] + chunk


def test_polling_resumes_with_none_missed(api):
    publish(api, tasks_starting(["before"]))
    page = api.get("/changes", params=STATES).json()
    assert [change["subject"]["run_id"] for change in page["items"]] == ["before"]
    publish(api, tasks_starting(run_ids(1_000)))
    seen = []
    while not seen or page["more"]:
        page = api.get("/changes", params=STATES | {"after": page["next"]}).json()
        seen += [change["subject"]["run_id"] for change in page["items"]]
    assert sorted(seen) == run_ids(1_000)


def test_a_waiting_poll_outlasts_changes_that_do_not_match(api):
    query = STATES | {"after": "0", "state": ["failed", "aborted"], "name": "j*", "namespace": "shop"}
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(api.get, "/changes", params=query | {"wait": 25})
        publish(api, [run_event("fine", "COMPLETE", 0), run_event("elsewhere", "FAIL", 0, job="other")])
        assert api.get("/changes", params=query | {"wait": 0.2}).json()["items"] == []
        publish(api, [run_event("bad", "FAIL", 1)])
        assert [change["subject"]["run_id"] for change in waiting.result().json()["items"]] == ["bad"]


def test_a_stream_resumes_by_last_event_id_though_it_never_saw_a_change(api):
    publish(api, tasks_starting(["before"]))
    with api.stream("GET", "/changes/stream", params=STATES) as reply:
        assert reply.headers["content-type"].startswith("text/event-stream")
        position = next(server_events(reply))["id"]
    publish(api, tasks_starting(run_ids(1_000)))
    # EventSource reconnects to the same URL, so the header must outrank `after`.
    with api.stream(
        "GET", "/changes/stream", params=STATES | {"after": "0"}, headers={"Last-Event-ID": position}
    ) as reply:
        events = server_events(reply)
        assert sorted(streamed_runs(events, 1_000)) == run_ids(1_000)
        publish(api, tasks_starting(["live"]))
        live = next(event for event in events if event["data"])
    assert (live["data"]["subject"]["run_id"], live["id"], "event" in live) == ("live", live["data"]["cursor"], False)


def test_a_filtered_stream_keeps_its_position_up_to_date(api):
    with api.stream("GET", "/changes/stream", params={"name": "nothing"}) as reply:
        publish(api, tasks_starting(["one"]))
        newest = head(api)
        assert newest != "0"
        assert next(event for event in server_events(reply) if event["id"] == newest)["data"] is None


def assert_gone(api, cursor, cause):
    stream = api.build_request("GET", "/changes/stream", headers={"Last-Event-ID": cursor})
    for reply in (api.get("/changes", params={"after": cursor}), api.send(stream)):
        assert (reply.status_code, cause in reply.json()["detail"]) == (410, True)


def test_410_once_the_feed_is_trimmed(settings):
    with api_of(settings.model_copy(update={"feed_length": 5})) as api:
        publish(api, tasks_starting(["first"]))
        cursor = head(api)
        for prefix in "abc":
            publish(api, tasks_starting(run_ids(10, prefix)))
        eventually(lambda: api.get("/changes", params={"after": cursor}).status_code == 410)
        assert_gone(api, cursor, "trimmed")
        assert api.get("/changes").json()["items"]


def test_410_once_redis_has_lost_its_tail():
    with RedisServer() as redis, api_of(Settings(redis_url=redis.url)) as api:
        publish(api, tasks_starting(["saved"]))
        kept = head(api)
        redis.client().save()
        publish(api, tasks_starting(["lost"]))
        lost = head(api)
        with api.stream("GET", "/changes/stream") as open_stream:
            redis.kill()
            redis.start()
            assert [event["id"] for event in server_events(open_stream)] == [lost]
        eventually(lambda: api.get("/runs").status_code == 200)
        publish(api, tasks_starting(run_ids(10)))
        assert_gone(api, lost, "lost its tail")
        assert len(api.get("/changes", params=STATES | {"after": kept}).json()["items"]) == 10


def test_a_slow_reader_costs_bounded_memory_and_misses_nothing(api):
    job = "x" * 4_000
    publish(api, tasks_starting(run_ids(100, "first"), job))
    for prefix in range(40):
        publish(api, tasks_starting(run_ids(100, prefix), job))
    publish(api, tasks_starting(["the-last"], job))
    feed_bytes = 4_000 * len(job)
    head(api)
    tracemalloc.start()
    try:
        with raw_stream(api, "after=0", receive_buffer=4_096) as slow:
            read_until(slow, b"first-")
            # By the time a quick reader has had it all, the server could have queued it all for the slow one.
            with raw_stream(api, "after=0") as quick:
                read_until(quick, b"the-last")
            held = tracemalloc.get_traced_memory()[0]
            tracemalloc.stop()
            read_until(slow, b"the-last")
    finally:
        tracemalloc.stop()
    assert held < feed_bytes / 3


def test_the_server_stops_cleanly_though_clients_have_stalled(runfold):
    server = runfold.serve()
    with http_to(server.url) as api, ExitStack() as stack:
        publish(api, tasks_starting(run_ids(1_500), "x" * 4_000))
        upload = stack.enter_context(socket.create_connection((api.base_url.host, api.base_url.port), 30))
        head = "POST /api/v1/lineage HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\nExpect: 100-continue\r\n\r\n"
        upload.sendall(head.encode())
        read_until(upload, b"100 Continue")
        streams = [stack.enter_context(raw_stream(api, "after=0", receive_buffer=4_096)) for _ in range(100)]
        read_until(streams[0], b"id: ")
        assert server.stop(60) == 0
    assert "Requests cut short to stop" in server.log
    assert not [word for word in ("Traceback", " error ") if word in server.log]


def test_idle_streams_starve_nobody(api, store):
    with ExitStack() as stack:
        streams = [stack.enter_context(raw_stream(api)) for _ in range(100)]
        for stream in streams:
            read_until(stream, b"id: ")
        assert store.client.info()["blocked_clients"] <= 1
        publish(api, tasks_starting(["heard-by-all"]))
        assert api.get("/run", params={"id": "heard-by-all"}).status_code == 200
        for stream in streams:
            read_until(stream, b"heard-by-all")


def test_a_subscribers_position(api):
    name = {"name": "a/b c"}
    assert api.get("/subscriber", params=name).status_code == 404
    publish(api, tasks_starting(["one"]))
    joined = api.put("/subscriber", params=name).json()
    assert joined == {"cursor": head(api)}
    publish(api, tasks_starting(["two"]))
    assert api.put("/subscriber", params=name).json() == joined
    assert api.put("/subscriber", params=name | {"cursor": "soon"}).status_code == 400
    api.put("/subscriber", params=name | {"cursor": "0"})
    assert api.get("/subscriber", params=name).json() == {"cursor": "0"}
    assert api.delete("/subscriber", params=name).status_code == 204
    assert api.get("/subscriber", params=name).status_code == 404
