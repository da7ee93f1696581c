"""Brokers on either side of the oldest that is supported. Their jars are a large download, so this runs only by name:

./scripts/test tests/kafka/old_brokers.py
"""

from contextlib import ExitStack

import pytest
from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient, NewTopic

from tests.kafka.deployment import run_event
from tests.support import eventually
from tests.support.kafka_runtimes import java, write_properties
from tests.support.ports import free_port, is_listening
from tests.support.processes import Process


@pytest.fixture
def kafka(version, protocol, tmp_path):
    port, zookeeper_port = free_port(), free_port()
    zookeeper = {
        "dataDir": tmp_path / "zookeeper",
        "clientPortAddress": "127.0.0.1",
        "clientPort": zookeeper_port,
        "admin.enableServer": "false",
    }
    broker = {
        "log.dirs": tmp_path / "kafka",
        "listeners": f"PLAINTEXT://127.0.0.1:{port}",
        "zookeeper.connect": f"127.0.0.1:{zookeeper_port}",
        "inter.broker.protocol.version": protocol,
        "auto.create.topics.enable": "false",
        "offsets.topic.replication.factor": 1,
        "log.cleaner.enable": "false",
    }
    with ExitStack() as stack:
        for main, properties, listens_on in (
            ("org.apache.zookeeper.server.ZooKeeperServerMain", zookeeper, zookeeper_port),
            ("kafka.Kafka", broker, port),
        ):
            process = Process([*java("512m", version), main, write_properties(tmp_path / main, properties)])
            stack.callback(process.kill)
            process.wait_until(lambda port=listens_on: is_listening(port))
        admin = AdminClient({"bootstrap.servers": f"127.0.0.1:{port}"})
        eventually(lambda: admin.list_topics(timeout=5).brokers, ignoring=(KafkaException,))
        yield f"127.0.0.1:{port}"


@pytest.mark.parametrize(("version", "protocol"), [("2.7.2", "2.7"), ("2.8.2", "2.7")])
def test_a_broker_with_no_topic_ids_is_refused_by_name(kafka_settings, runfold):
    for command in (["worker"], ["serve", "--port", free_port()], ["publish", "-"], ["status"]):
        result = runfold.run(*command, input=run_event("a").decode(), check=False)
        assert "needs Kafka 2.8 or later" in " ".join((result.stderr + result.stdout).split())
        assert result.returncode != 0 or command == ["status"]


@pytest.mark.parametrize(("version", "protocol"), [("2.8.2", "2.8")])
def test_the_oldest_broker_loses_nothing_when_its_topic_is_made_again(deployment, runfold):
    topic, worker = deployment.topic(), deployment.worker()
    runfold.run("publish", "-", input=run_event("old", padding="x" * 20_000_000).decode())
    deployment.settle()
    assert deployment.status().problems == []
    assert worker.stop() == 0

    deployment.admin.delete_topics([topic.name])[topic.name].result()
    again = [NewTopic(topic.name, topic.partitions)]
    eventually(lambda: deployment.admin.create_topics(again)[topic.name].result() is None, ignoring=(KafkaException,))
    runfold.run("publish", "-", input=run_event("new").decode())
    deployment.worker()
    deployment.settle()
    assert {run.id for run in deployment.queries.runs().items} == {"old", "new"}
