"""A producer's event outlasts an outage: the archive holds it, or else the producer is kept trying."""

import signal
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest
from openlineage.client import OpenLineageClient, event_v2
from pydantic import SecretStr

from runfold.errors import Unavailable
from runfold.interfaces.http import accepting
from runfold.interfaces.http.server import serving
from runfold.services.catching_up import catch_up
from runfold.services.holding import hold
from runfold.services.queries import Queries
from runfold.services.status import status
from runfold.services.upkeep import heal
from runfold.settings import Settings
from runfold.storage.redis.store import FORMAT, Store
from runfold.storage.sql import held_events, open_archive
from tests.interfaces.http.support import api_of, http_to, root
from tests.support import eventually, free_port
from tests.support.folding import incoming, run_event
from tests.support.kafka_server import KafkaServer
from tests.support.redis_server import RedisServer


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def redis():
    with RedisServer("--appendonly", "yes", "--appendfsync", "always") as server:
        yield server


def with_archive(settings, postgres_url):
    return settings.model_copy(update={"archive_url": SecretStr(postgres_url)})


def emit_failure(url, **transport):
    """Send a FAIL with OpenLineage's own client, which raises if it gives up. Return the run's id."""
    run, job = event_v2.Run(str(uuid.uuid4())), event_v2.Job("shop", "load")
    event = event_v2.RunEvent(
        eventType=event_v2.RunState.FAIL, eventTime=datetime.now(UTC).isoformat(), run=run, job=job
    )
    OpenLineageClient(config={"transport": {"type": "http", "url": url, **transport}}).emit(event)
    return run.runId


def state_of(api, run_id):
    return api.get("/run", params={"id": run_id}).json().get("state")


@contextmanager
def killed(server):
    server.kill()
    yield
    server.start()


@contextmanager
def frozen(server):
    server.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)


@contextmanager
def full(server):
    server.client().config_set("maxmemory", 1)
    yield
    server.client().config_set("maxmemory", 0)


@pytest.mark.parametrize("outage", [killed, frozen, full])
def test_the_archive_holds_events_until_redis_is_back(settings, redis, postgres_url, outage):
    settings = with_archive(settings, postgres_url).model_copy(update={"redis_url": SecretStr(redis.url)})
    with serving(settings) as url, http_to(url) as api, open_archive(settings) as database:
        # The read has this event committed. If it were still waiting for Redis, it would rightly be held too.
        assert state_of(api, emit_failure(url)) == "FAILED"
        with outage(redis):
            run_id = emit_failure(url)
            secret = run_event("batched", "START", 0, facets={"custom": {"password": "hunter2hunter2"}})
            assert api.post("/lineage/batch", json=[secret, {}]).json()["summary"]["successful"] == 1
            # A full Redis refuses an event only when it is committed, which is a little after it was acknowledged.
            eventually(lambda: held_events.count(database) >= 3)
            held = list(held_events.oldest(database).values())
            assert len(held) == 3
            assert not any(b"hunter2" in body for body in held)
        eventually(lambda: state_of(api, run_id) == "FAILED" and not held_events.count(database))
        assert state_of(api, "batched") == "RUNNING"
        assert len(api.get("/rejects").json()["items"]) == 1
        assert run_id in api.get("/events").text


def test_what_a_stopped_server_held_shows_in_status_until_any_command_hands_it_on(settings, postgres_url):
    settings = with_archive(settings, postgres_url)
    with Store.open(settings) as store, open_archive(settings) as database:
        heal(store)
        assert hold(database, incoming([run_event("held", "FAIL", 0)])) == [None]
        assert any("held in the archive" in problem for problem in status(store).problems)
        heal(store)
        assert Queries(store).run(id="held").state == "FAILED"
        assert not any("held in the archive" in problem for problem in status(store).problems)


def test_no_check_passes_while_events_are_held(kafka_settings, postgres_url):
    settings = with_archive(kafka_settings, postgres_url)
    with Store.open(settings) as store, open_archive(settings) as database:
        hold(database, incoming([run_event("held", "FAIL", 0)]))
        with pytest.raises(Unavailable, match="still held in the archive"):
            catch_up(store, 0, is_server=True)


def test_the_archive_holds_events_until_kafka_is_back(settings, postgres_url, runfold):
    with KafkaServer() as kafka:
        settings = with_archive(settings, postgres_url).model_copy(update={"kafka_bootstrap_servers": kafka.address})
        with serving(settings) as url, http_to(url) as api, open_archive(settings) as database:
            with killed(kafka):
                run_ids = [emit_failure(url), emit_failure(url)]
                assert held_events.count(database) >= 2
            worker = runfold.spawn("worker", settings=settings)
            worker.wait_until(lambda: [state_of(api, run_id) for run_id in run_ids] == ["FAILED"] * 2)
            worker.stop()


def test_kafka_takes_events_beside_a_bad_one_while_redis_is_away(kafka_settings, redis):
    with api_of(kafka_settings.model_copy(update={"redis_url": SecretStr(redis.url)})) as api, killed(redis):
        reply = api.post("/lineage/batch", json=[run_event("good", "FAIL", 0), {}])
        assert (reply.status_code, reply.json()["summary"]["successful"]) == (200, 1)


def test_with_no_archive_a_request_waits_for_redis(redis, monkeypatch):
    monkeypatch.setattr(accepting, "_REQUEST_SECONDS", 60)
    tries, submit = [], accepting.Acceptor._accept_group
    monkeypatch.setattr(accepting.Acceptor, "_accept_group", lambda *given: tries.append(1) or submit(*given))
    with serving(Settings(redis_url=redis.url)) as url, http_to(url) as api, ThreadPoolExecutor(1) as thread:
        with killed(redis):
            emitting = thread.submit(emit_failure, url, timeout=60, retry={"total": 0})
            eventually(lambda: len(tries) > 1)
        assert state_of(api, emitting.result()) == "FAILED"


def test_a_frozen_redis_gets_a_503_that_the_clients_act_on(redis, monkeypatch):
    """The Java client does not try again after its timeout, nor if Retry-After is longer than that."""
    assert accepting._REQUEST_SECONDS < 5
    monkeypatch.setattr(accepting, "_REQUEST_SECONDS", 0.1)
    with api_of(Settings(redis_url=redis.url)) as api, frozen(redis):
        reply = api.post("/lineage", json=run_event("one", "FAIL", 0))
    assert (reply.status_code, reply.headers["retry-after"]) == (503, "5")


@pytest.mark.parametrize("field", [("format", FORMAT + 1), ("upgrader", "another")], ids=["newer", "upgrading"])
def test_a_store_of_another_format_gets_an_answer_that_is_retried(api, store, monkeypatch, field):
    event = run_event("one", "FAIL", 0)
    assert api.post("/lineage", json=event).status_code == 200
    monkeypatch.setattr(accepting, "_REQUEST_SECONDS", 0.3)
    store.command("HSET", store.format_key, *field)
    replies = [api.post("/lineage", json=event), api.post("/lineage/batch", json=[event]), api.get("/runs")]
    assert [reply.status_code for reply in replies] == [503] * 3


def test_a_server_that_starts_without_redis_waits_for_it(runfold, redis):
    port = free_port()
    with http_to(f"http://127.0.0.1:{port}") as api:
        with killed(redis):
            server = runfold.spawn("serve", "--port", port, "--redis-url", redis.url)
            server.wait_until(lambda: "Starting the server waits: Redis at" in server.log)
            assert [api.get(root(api, path)).status_code for path in ("/healthz", "/readyz")] == [503, 503]
            refused = api.post("/lineage", json=run_event("early", "START", 0))
            assert (refused.status_code, refused.headers["Retry-After"]) == (503, "5")
        server.wait_until(lambda: "Serving on" in server.log)
        assert api.post("/lineage", json=run_event("early", "START", 0)).status_code == 200
    assert server.stop() == 0
