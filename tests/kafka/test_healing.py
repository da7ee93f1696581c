"""A running worker, while the store or the topic changes under it."""

import signal
from datetime import UTC, datetime, timedelta

from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import NewPartitions
from pydantic import SecretStr

from runfold.services.metrics import render
from runfold.storage.redis.store import Store
from tests.kafka.deployment import Deployment, histories, run_event
from tests.support import eventually
from tests.support.redis_server import RedisServer


def run_ids(deployment):
    return {run.id for run in deployment.queries.runs().items}


def test_a_wiped_store_and_a_new_generation_heal_while_the_topic_is_quiet(deployment):
    payloads = histories(range(5))
    clean = deployment.clean_export(payloads)
    deployment.produce(payloads)
    deployment.worker()
    deployment.settle()

    deployment.wipe()
    deployment.settle()
    assert deployment.export() == clean

    deployment.store.command("HSET", deployment.store.meta_key, "generation", "empty")
    deployment.settle()
    assert deployment.export() == clean


def test_a_worker_waits_out_a_full_store_and_one_restored_from_a_snapshot(kafka_settings, runfold):
    with (
        RedisServer() as redis,
        Store.open(kafka_settings.model_copy(update={"redis_url": SecretStr(redis.url)})) as store,
    ):
        deployment = Deployment(store, runfold)
        early, late, last = histories(range(3)), histories(range(3, 6)), histories(range(6, 9))
        worker = deployment.worker()
        deployment.produce(early)
        deployment.settle()
        store.command("SAVE")

        store.command("CONFIG", "SET", "maxmemory", 1)
        deployment.produce(late)
        worker.wait_until(lambda: "Folding waits" in worker.log and "is full" in worker.log)
        store.command("CONFIG", "SET", "maxmemory", 0)
        deployment.settle()

        redis.kill()
        deployment.produce(last)
        redis.start()
        store.client.connection_pool.disconnect()
        deployment.settle()
        assert deployment.export() == deployment.clean_export(early + late + last)
        assert deployment.status().rejects == 0
        on_topic = {message.value() for message in deployment.messages(kafka_settings.changes_topic)}
        assert len(on_topic) > len(deployment.changes())
        assert worker.stop() == 0


def test_a_topic_that_grows_or_is_made_again_is_read_whole(deployment):
    name = deployment.settings.events_topic
    deployment.worker()
    deployment.produce([run_event(f"old-{number}") for number in range(12)])
    deployment.settle()

    deployment.admin.create_partitions([NewPartitions(name, 7)])[name].result()
    eventually(lambda: deployment.topic().partitions == 7)
    deployment.produce([run_event("added")], partition=6)
    deployment.settle()

    old = deployment.topic()
    deployment.admin.delete_topics([name])[name].result()
    eventually(lambda: deployment.cluster.ensure(name).id != old.id)
    deployment.produce([run_event(f"new-{number}") for number in range(18)])
    deployment.settle()
    assert len(run_ids(deployment)) == 12 + 1 + 18


def test_records_that_expired_unread_show_in_the_status_the_log_and_a_metric(deployment):
    deployment.produce([run_event(f"run-{number}") for number in range(5)], partition=2)
    [deletion] = deployment.admin.delete_records([TopicPartition(deployment.settings.events_topic, 2, 3)]).values()
    deletion.result()
    assert "3 records" in deployment.status().problems[0]

    worker = deployment.worker()
    deployment.settle()
    assert run_ids(deployment) == {"run-3", "run-4"}
    found = deployment.status()
    assert [(gap.partition, gap.start, gap.end) for gap in found.kafka.gaps] == [(2, 0, 3)]
    assert [problem[:9] for problem in found.problems] == ["3 records"]
    assert "expired before they were read" in worker.log
    assert b"runfold_expired_records_total 3.0" in render(deployment.store)


def test_only_committed_transactions_count_and_their_markers_hold_nothing_up(deployment):
    deployment.worker()
    topic = deployment.settings.events_topic
    producer = Producer(deployment.client_config | {"transactional.id": topic})
    producer.init_transactions(60)
    days_ago = datetime.now(UTC) - timedelta(days=2)
    for run_id, finish in (("kept", producer.commit_transaction), ("aborted", producer.abort_transaction)):
        producer.begin_transaction()
        for partition in (0, 1):
            producer.produce(topic, run_event(run_id, at=days_ago), partition=partition)
        producer.flush(30)
        finish(30)

    deployment.settle()
    assert run_ids(deployment) == {"kept"}
    eventually(lambda: deployment.changes("run.silent"))


def test_a_worker_reads_on_after_records_expire_under_it(deployment):
    worker = deployment.worker()
    deployment.produce([run_event("first")], partition=2)
    deployment.settle()

    worker.send_signal(signal.SIGSTOP)
    for number in range(5):  # A fetch that was already waiting gets only the first of them.
        deployment.produce([run_event(f"doomed-{number}")], partition=2)
    [deletion] = deployment.admin.delete_records([TopicPartition(deployment.settings.events_topic, 2, 6)]).values()
    deletion.result()
    deployment.produce([run_event("last")], partition=2)
    worker.send_signal(signal.SIGCONT)

    deployment.settle()
    assert {"first", "last"} <= run_ids(deployment)
    assert [gap.end for gap in deployment.status().kafka.gaps] == [6]
