"""Apache Kafka itself: one KRaft node on loopback. Run this module to keep one up by hand."""

import argparse
import contextlib
import logging
import signal
import sys
import time
import uuid

from confluent_kafka import Consumer, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient

from tests.support.kafka_runtimes import ContainerRuntime, JarRuntime, docker_answers
from tests.support.ports import free_port, is_listening
from tests.support.server import Server
from tests.support.waiting import eventually

_ONE_QUICK_NODE = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "auto.create.topics.enable": "false",
    "offsets.topic.num.partitions": 2,
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 500,
    # A killed node may register again only when its old session has run out.
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 6000,
    "log.cleaner.dedupe.buffer.size": 2 * 1024 * 1024,
    "log.index.size.max.bytes": 1024 * 1024,
    "log.segment.delete.delay.ms": 1000,
}
_QUIET = logging.Logger("kafka-probe", logging.CRITICAL + 1)


class KafkaServer(Server):
    """`with KafkaServer() as kafka:` starts a broker at `kafka.address`, and removes it afterwards.

    After `stop` or `kill`, `start` brings it back with its data and its ports. `listeners` gives the names and
    protocols of further listeners, which are at `addresses[name]`.
    """

    def __init__(self, properties=None, *, listeners=None, port=None, heap="512m"):
        self.port = port or free_port()
        self.address = f"127.0.0.1:{self.port}"
        runtime = ContainerRuntime if docker_answers() else JarRuntime
        controller = f"127.0.0.1:{free_port()}"
        protocols = {"CONTROLLER": "PLAINTEXT", "PLAINTEXT": "PLAINTEXT"} | (listeners or {})
        ports = {"PLAINTEXT": self.port} | {name: free_port() for name in listeners or {}}
        self.addresses = {name: f"127.0.0.1:{number}" for name, number in ports.items()}
        bound = [f"{name}://{runtime.listen_host}:{number}" for name, number in ports.items()]
        config = _ONE_QUICK_NODE | {
            "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
            "listeners": ",".join([*bound, f"CONTROLLER://{controller}"]),
            "advertised.listeners": ",".join(map("://".join, self.addresses.items())),
            "controller.quorum.voters": f"1@{controller}",
        }
        self._runtime = runtime(config | (properties or {}), ports.values(), heap)

    @property
    def log(self):
        return self._runtime.log()

    def is_running(self):
        return self._runtime.is_running()

    def admin(self):
        return AdminClient({"bootstrap.servers": self.address}, logger=_QUIET)

    def start(self):
        """Return once the broker answers and can coordinate consumer groups."""
        self._runtime.start()
        eventually(self._is_ready, timeout=150, interval=0.1, ignoring=(KafkaException,))
        return self

    def _is_ready(self):
        if not self.is_running():
            raise RuntimeError(f"Kafka did not start:\n{self.log[-4000:]}")
        if not is_listening(self.port):
            return False
        config = {"bootstrap.servers": self.address, "group.id": f"probe-{uuid.uuid4().hex}"}
        with contextlib.closing(Consumer(config, logger=_QUIET)) as consumer:
            return consumer.committed([TopicPartition("probe", 0)], timeout=3)

    def stop(self):
        self._runtime.stop()

    def kill(self):
        self._runtime.kill()

    def close(self):
        self._runtime.close()


def main():
    parser = argparse.ArgumentParser(
        prog="scripts/kafka", description="Run a throwaway Apache Kafka on loopback, and print its address."
    )
    parser.add_argument("--port", type=int, help="default: any free one")
    parser.add_argument("--heap", default="1g", help="the JVM's largest heap (default: %(default)s)")
    options = parser.parse_args()
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, _leave)
    with KafkaServer(port=options.port, heap=options.heap) as kafka:
        print(kafka.address, flush=True)
        print(
            f"Kafka runs until Ctrl-C. To use it: export RUNFOLD_KAFKA_BOOTSTRAP_SERVERS={kafka.address}",
            file=sys.stderr,
        )
        while kafka.is_running():
            time.sleep(1)
        sys.exit(f"Kafka has stopped:\n{kafka.log[-4000:]}")


def _leave(number, _frame):
    signal.signal(number, signal.SIG_IGN)  # A second one must not cut the cleaning up short.
    sys.exit(0)


if __name__ == "__main__":
    main()
