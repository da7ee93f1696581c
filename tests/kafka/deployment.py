"""A test's topics, store and workers."""

import json
import uuid
from contextlib import closing
from datetime import UTC, datetime

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient

from runfold.kafka.topics import ensure_topics
from runfold.pipeline.batch import Incoming
from runfold.pipeline.derive import backlog, settle
from runfold.pipeline.fold import fold
from runfold.services.queries import Queries
from runfold.services.status import status
from runfold.storage.redis import feed, offsets, relay
from runfold.storage.redis.store import Store
from tests.oracle import AT, history
from tests.support import eventually


def histories(seeds):
    return [json.dumps(event).encode() for seed in seeds for event in history(seed)]


def run_event(run_id, event_type="START", at=None, **more):
    event = {"eventType": event_type, "eventTime": (at or datetime.now(UTC)).isoformat(), "run": {"runId": run_id}}
    return json.dumps(event | {"job": {"namespace": "shop", "name": "load"}} | more).encode()


class Deployment:
    def __init__(self, store, runfold):
        self.store, self.settings, self._runfold = store, store.settings, runfold
        self.cluster = ensure_topics(self.settings)
        self.client_config = {"bootstrap.servers": self.settings.kafka_bootstrap_servers}
        self.admin = AdminClient(self.client_config)
        self.queries = Queries(store)

    def worker(self, *arguments, session_ms=60_000, **env):
        """The default session is so long that a test which waits for one to run out fails."""
        timing = {"RUNFOLD_KAFKA_SESSION_TIMEOUT_MS": str(session_ms), "RUNFOLD_KAFKA_HEARTBEAT_INTERVAL_MS": "200"}
        return self._runfold.spawn("worker", *arguments, settings=self.settings, env=timing | env)

    def workers(self, count, **options):
        started = [self.worker(**options) for _ in range(count)]
        eventually(lambda: self.is_shared_by(count), interval=0.1)
        return started

    def is_shared_by(self, count):
        shares = [len(member.assignment.topic_partitions) for member in self.cluster.members(self.settings.group_id)]
        return len(shares) == count and all(shares) and sum(shares) == self.topic().partitions

    def topic(self):
        return self.cluster.topic(self.settings.events_topic)

    def produce(self, payloads, partition=None):
        """Dealt out in turn, so that one run's events are spread over the partitions."""
        producer, topic, errors = Producer(self.client_config | {"message.max.bytes": 50_000_000}), self.topic(), []
        for number, payload in enumerate(payloads):
            target = number % topic.partitions if partition is None else partition
            producer.produce(topic.name, payload, partition=target, on_delivery=lambda error, _: errors.append(error))
        assert producer.flush(30) == 0
        assert not any(errors)

    def lag(self):
        topic = self.topic()
        stored = offsets.stored(self.store, topic.id)
        return sum(end - stored[partition] for partition, end in self.cluster.ends(topic).items())

    def settle(self):
        def settled():
            assert self.lag() == 0
            assert backlog(self.store) == (0, 0)
            return relay.position(self.store) == feed.head(self.store)

        eventually(settled, timeout=45, interval=0.05)

    def status(self):
        return status(self.store)

    def export(self):
        return list(Queries(self.store, AT).export())

    def clean_export(self, payloads):
        """Of the same events, folded once with no broker."""
        with Store.open(self.settings.model_copy(update={"redis_prefix": f"clean-{uuid.uuid4().hex}"})) as clean:
            fold(clean, [Incoming(payload, "test") for payload in payloads])
            settle(clean)
            return list(Queries(clean, AT).export())

    def changes(self, kind=None):
        changes = [json.loads(line) for _, line in feed.read(self.store, None, 1_000_000).changes]
        return [change for change in changes if kind in (None, change["type"])]

    def messages(self, name):
        """All that a topic holds now, in order within each partition."""
        topic = self.cluster.topic(name)
        wanted, found = sum(self.cluster.ends(topic).values()), []
        with closing(Consumer(self.client_config | {"group.id": uuid.uuid4().hex})) as consumer:
            consumer.assign([TopicPartition(name, number, OFFSET_BEGINNING) for number in range(topic.partitions)])
            eventually(lambda: found.extend(consumer.consume(10_000, 0.1)) or len(found) >= wanted)
        return found

    def group_offsets(self):
        with closing(Consumer(self.client_config | {"group.id": self.settings.group_id})) as consumer:
            topic = self.topic()
            committed = consumer.committed([TopicPartition(topic.name, n) for n in range(topic.partitions)], 10)
        return {one.partition: one.offset for one in committed}

    def wipe(self):
        self.store.client.eval(
            "for _, key in ipairs(redis.call('KEYS', ARGV[1])) do redis.call('DEL', key) end", 0, self.store.key("*")
        )
