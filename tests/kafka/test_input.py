"""Good and bad events, by each way into the topic."""

import base64
import json
import random
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import partial

import httpx
from confluent_kafka import Producer
from confluent_kafka.admin import NewTopic
from openlineage.client import OpenLineageClient
from openlineage.client.event_v2 import DatasetEvent, Job, JobEvent, Run, RunEvent, RunState, StaticDataset
from openlineage.client.facet_v2 import parent_run
from openlineage.client.transport.kafka import KafkaConfig, KafkaTransport
from pydantic import SecretStr

from runfold.events.keys import key_of
from runfold.kafka.replay import events_topic_source
from runfold.kafka.topics import ensure_topics
from runfold.pipeline.batch import Incoming
from runfold.services.intake import open_intake
from runfold.services.queries import Queries
from runfold.services.status import status
from runfold.services.worker import run_worker
from runfold.storage.redis.store import Store
from tests.kafka.deployment import Deployment, histories, run_event
from tests.support import free_port

MIB = 1024 * 1024
JSON = {"Content-Type": "application/json"}
NOON = datetime(2026, 1, 1, 12, tzinfo=UTC)


def limit_events_topic(deployment, name, limit):
    wanted = NewTopic(name, 1, config={"max.message.bytes": str(limit)})
    deployment.admin.create_topics([wanted])[name].result()
    return deployment.settings.model_copy(update={"events_topic": name})


def padded(run_id, size):
    """Of exactly this size, and as hard to compress as text can be."""
    room = size - len(run_event(run_id, at=NOON, padding=""))
    return run_event(run_id, at=NOON, padding=base64.b64encode(random.randbytes(room))[:room].decode())


def test_bad_messages_become_rejects_and_hold_up_nothing(deployment, runfold):
    name = deployment.settings.events_topic + ".large"
    with Store.open(limit_events_topic(deployment, name, 40 * MIB)) as store:
        large = Deployment(store, runfold)
        truncated = run_event("cut")[:40]
        large.worker()
        large.produce([run_event("a"), truncated, b"", None, padded("huge", 34 * MIB), run_event("b")])
        large.settle()

        assert {run.id for run in large.queries.runs().items} == {"a", "b"}
        reasons = {reject.origin: reject.reason for reject in large.queries.rejects().items}
        causes = ["not JSON", "empty", "tombstone", "32 MiB"]
        assert sorted(reasons) == [f"{name}[0]@{offset}" for offset in (1, 2, 3, 4)]
        assert all(cause in reasons[origin] for origin, cause in zip(sorted(reasons), causes, strict=True))
        copies = [(dict(one.headers()), one.value()) for one in large.messages(large.settings.rejects_topic)]
        assert {headers["origin"].decode(): headers["reason"].decode() for headers, _ in copies} == reasons
        payloads = {headers["origin"][-1:]: (value, headers.get("payload")) for headers, value in copies}
        assert payloads == {b"1": (truncated, None), b"2": (b"", None), b"3": (None, None), b"4": (b"", b"omitted")}


def test_events_up_to_the_limit_go_from_http_through_our_topic_to_the_views_and_the_archive(
    deployment, runfold, postgres_url
):
    env = {"RUNFOLD_ARCHIVE_URL": postgres_url}
    worker, server = deployment.worker(**env), runfold.serve(env=env)
    events = {"large": padded("large", 20_000_000), "largest": padded("largest", 32 * MIB)}
    post = partial(httpx.post, f"{server.url}/api/v1/lineage", headers=JSON, trust_env=False, timeout=60)
    for event in events.values():
        post(content=event).raise_for_status()
    refused = post(content=padded("over", 32 * MIB + 1))
    deployment.settle()

    assert refused.status_code == 413
    assert "32 MiB" in refused.text
    with Store.open(deployment.settings.model_copy(update={"archive_url": SecretStr(postgres_url)})) as store:
        worker.wait_until(lambda: status(store).archive.lag == 0)
        assert {run.id for run in Queries(store).runs().items} == set(events)
    topic = deployment.topic()
    spans = {partition: (0, end) for partition, end in deployment.cluster.ends(topic).items()}
    batches = events_topic_source(deployment.settings).log.read(spans)
    assert [one.payload for batch in batches for one in batch] == [*events.values()]


def test_compression_fits_a_large_event_into_a_small_topic_whose_limit_is_pointed_out(deployment, caplog):
    settings = limit_events_topic(deployment, deployment.settings.events_topic + ".small", MIB)
    ensure_topics(deployment.settings)
    ensure_topics(settings)
    [warning] = [message for logger, _, message in caplog.record_tuples if logger == ensure_topics.__module__]
    assert settings.events_topic in warning
    assert "1,048,576 bytes after compression: raise its max.message.bytes to 34603008" in warning

    event = run_event("wide", plan=[{"class": "AttributeReference", "name": f"c{n % 900}"} for n in range(80_000)])
    assert len(event) > 3 * MIB
    with open_intake(settings) as intake:
        assert intake.submit([Incoming(event, "test")]) == [None]
    assert [one.value() for one in deployment.messages(settings.events_topic)] == [event]


def test_the_intake_rejects_only_the_event_that_is_over_the_topics_limit(deployment):
    settings = limit_events_topic(deployment, deployment.settings.events_topic + ".small", 20_000)
    events = [padded(f"run-{number}", 5_000) for number in range(20)]
    events[7], events[11] = padded("big", 30_000), b"{"
    with open_intake(settings) as intake:
        reasons = intake.submit([Incoming(event, f"file:{line}") for line, event in enumerate(events)])

    assert [line for line, reason in enumerate(reasons) if reason] == [7, 11]
    assert f"limit of topic {settings.events_topic}" in reasons[7]
    assert {one.value() for one in deployment.messages(settings.events_topic)} == set(events) - {events[7], b"{"}
    assert {reject.origin for reject in deployment.queries.rejects().items} == {"file:7", "file:11"}
    assert {one.value() for one in deployment.messages(settings.rejects_topic)} == {events[7], b"{"}


def test_threads_share_an_intake_that_needs_no_redis_for_valid_events(deployment):
    nowhere = SecretStr(f"redis://127.0.0.1:{free_port()}")
    events = [run_event(f"run-{number}") for number in range(200)]
    with (
        open_intake(deployment.settings.model_copy(update={"redis_url": nowhere})) as intake,
        ThreadPoolExecutor(8) as pool,
    ):
        intake.check()
        assert list(pool.map(lambda event: intake.submit([Incoming(event, "test")]), events)) == [[None]] * 200
    assert sorted(one.value() for one in deployment.messages(deployment.settings.events_topic)) == sorted(events)


def test_racing_creators_all_get_the_topics(kafka_settings):
    with ThreadPoolExecutor(3) as pool:
        clusters = list(pool.map(ensure_topics, [kafka_settings] * 3))
    assert {cluster.topic(kafka_settings.changes_topic).partitions for cluster in clusters} == {6}


def test_openlineages_own_client_is_folded_and_keys_events_as_we_do(deployment):
    deployment.worker()
    topic, now = deployment.settings.events_topic, datetime.now(UTC).isoformat()
    client = OpenLineageClient(transport=KafkaTransport(KafkaConfig(deployment.client_config, topic)))
    dag, task, query = (str(uuid.uuid4()) for _ in range(3))
    root = parent_run.Root(parent_run.RootRun(dag), parent_run.RootJob("airflow", "dag"))
    parents = {
        dag: {},
        task: {"parent": parent_run.ParentRunFacet(parent_run.Run(dag), parent_run.Job("airflow", "dag"))},
        query: {"parent": parent_run.ParentRunFacet(parent_run.Run(task), parent_run.Job("airflow", "task"), root)},
    }
    for name, (run_id, facets) in zip(("dag", "task", "query"), parents.items(), strict=True):
        client.emit(
            RunEvent(eventTime=now, eventType=RunState.COMPLETE, run=Run(run_id, facets), job=Job("airflow", name))
        )
    client.emit(JobEvent(eventTime=now, job=Job("airflow", "déclaré")))
    client.emit(DatasetEvent(eventTime=now, dataset=StaticDataset("db", "orders")))
    deployment.settle()

    assert deployment.queries.workflow("airflow", "dag").snapshot.counts == {"COMPLETED": 2}
    messages = deployment.messages(topic)
    assert len(messages) == 5
    assert [key_of(one.value()) for one in messages] == [one.key().decode() for one in messages]


def test_an_odd_event_still_gets_its_key():
    event = json.loads(run_event("odd", ratio=float("nan")))
    event["run"]["facets"] = {"parent": ["not", "an", "object"]}
    assert key_of(json.dumps(event).encode()) == "run:shop/load"


def test_a_worker_runs_in_a_thread_on_librdkafkas_in_process_broker(settings):
    holder = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    [broker] = holder.list_topics(timeout=10).brokers.values()
    settings = settings.model_copy(update={"kafka_bootstrap_servers": f"{broker.host}:{broker.port}"})
    stop, payloads = threading.Event(), histories(range(3))
    with Store.open(settings) as store, ThreadPoolExecutor(1) as pool:
        deployment = Deployment(store, None)
        worker = pool.submit(run_worker, settings, stop, own_process=False)
        try:
            with open_intake(settings) as intake:
                assert not any(intake.submit([Incoming(payload, "test") for payload in payloads]))
            deployment.settle()
        finally:
            stop.set()
            worker.result()
        assert deployment.export() == deployment.clean_export(payloads)
        assert deployment.status().problems == []


def test_a_bad_event_counts_once_for_each_record_however_often_the_record_is_read(deployment):
    deployment.produce([b"{"] * 3)
    deployment.worker()
    deployment.settle()
    deployment.store.command("DEL", *deployment.store.client.scan_iter(deployment.store.key("*:offsets:*")))
    deployment.produce([b"{"])
    deployment.settle()
    assert [reject.count for reject in deployment.queries.rejects().items] == [4]
