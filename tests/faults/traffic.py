"""An epoch's events, and the producer that scatters them over the partitions."""

import json
import logging
import random
from collections import deque
from datetime import UTC, datetime
from typing import NamedTuple

from confluent_kafka import KafkaException, Producer
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource

from runfold.pipeline import wall_clock
from runfold.times import micros, moment
from tests.oracle import AT, history
from tests.oracle.events import read_time
from tests.support import eventually
from tests.support.folding import run_event

QUIET = logging.Logger("faults", logging.CRITICAL + 1)
_DUPLICATES = 0.1
_OVERLAPPING_HISTORIES = 40
_STRAGGLERS = 0.03
_FAST_CLOCK_EVERY = 10
_LEAD_MINUTES = (0, 4, 6, 60, 23 * 60)
_MINUTE_MS = 60_000
_FURTHEST_MINUTES = 50
"""A broker refuses a timestamp that is an hour ahead."""
_PRODUCERS_TIMES = {"message.timestamp.type": "CreateTime", "retention.ms": "-1"}


class Material(NamedTuple):
    histories: list[list[bytes]]
    old: list[bytes]
    """Events of other histories, from a year earlier, which `retention` reaches."""


def generate(seed, events, old_events=0):
    """At least this many events in all."""
    old = [_a_year_earlier(event) for each in _histories(seed, old_events, "old") for event in each]
    random.Random(seed).shuffle(old)
    histories = _histories(seed, events - len(old), "new")
    return Material([[json.dumps(event).encode() for event in each] for each in histories], old)


def _first_receipts(histories, chance):
    """Some histories come from machines with fast clocks. Give each of their events its earliest Kafka timestamp."""
    payloads = (payload for history in histories[::_FAST_CLOCK_EVERY] for payload in history)
    stamps = {payload: micros(read_time(json.loads(payload)["eventTime"])) // 1_000 for payload in payloads}
    return {payload: stamp - chance.choice(_LEAD_MINUTES) * _MINUTE_MS for payload, stamp in stamps.items()}


def retention():
    return f"{(datetime.now(UTC) - AT).days + 180}d"


def _histories(seed, events, prefix):
    number = 0
    while events > 0:
        yield (one := history(f"{seed}/{prefix}{number}", prefix=f"{prefix}{number}"))
        number, events = number + 1, events - len(one)


def _a_year_earlier(event):
    if isinstance(count := event["eventTime"], int):
        event["eventTime"] -= 365 * 86_400 * (1_000 if count > 10**11 else 1)
    return json.dumps(event).replace(f"{AT.year}-0", f"{AT.year - 1}-0").encode()


def _now_ms():
    return wall_clock.now() // 1_000


class Traffic:
    def __init__(self, histories, settings, partitions, seed):
        self._random, self._settings = random.Random(seed), settings
        placed = [(self._place(number), payload) for number, each in enumerate(histories) for payload in each]
        self.unsent = deque(payload for _, payload in sorted(placed))
        self.sent = []
        self.first_received_ms = _first_receipts(histories, self._random)
        self._errors = []
        self._producer = None
        self.connect(partitions)

    def _place(self, number):
        reach = 20 if self._random.random() < _STRAGGLERS else 1
        return number + self._random.random() * reach * _OVERLAPPING_HISTORIES

    def connect(self, partitions):
        if self._producer is not None:
            self.flush()
        self.partitions = partitions
        self._keep_producers_times()
        config = {"bootstrap.servers": self._settings.kafka_bootstrap_servers, "enable.idempotence": True}
        config |= {"linger.ms": 2, "reconnect.backoff.max.ms": 500, "delivery.report.only.error": True}
        self._producer = Producer(config | {"on_delivery": lambda error, _: self._errors.append(error)}, logger=QUIET)

    def _keep_producers_times(self):
        """Make the topic like one that Runfold did not create, where a record has the timestamp that it was given."""
        admin = AdminClient({"bootstrap.servers": self._settings.kafka_bootstrap_servers}, logger=QUIET)
        entries = [ConfigEntry(*one, incremental_operation=AlterConfigOpType.SET) for one in _PRODUCERS_TIMES.items()]
        topic = ConfigResource("topic", self._settings.events_topic, incremental_configs=entries)

        def has_changed():
            admin.incremental_alter_configs([topic])[topic].result()
            found = admin.describe_configs([topic])[topic].result()
            return all(found[key].value == value for key, value in _PRODUCERS_TIMES.items())

        eventually(has_changed, 60, interval=0.2, ignoring=(KafkaException,))

    def take(self, count):
        """Events that count as never published, unless `send` does it."""
        return [self.unsent.popleft() for _ in range(min(count, len(self.unsent)))]

    def send(self, count, hot_partition=None):
        """New events with some repeats. A hot partition gets most of them."""
        fresh = self.take(count)
        self.sent += fresh
        for payload in fresh:
            if (first := self.first_received_ms.get(payload)) and self._random.random() < 0.5:
                # A copy that was received later, perhaps after its stamp, is often folded first.
                self._produce(payload, None, first + self._random.choice([1, 30, 3_000]) * _MINUTE_MS)
            self.publish([payload], hot_partition if self._random.random() < 0.85 else None)
            if self._random.random() < _DUPLICATES:
                self.publish([self._random.choice(self.sent[-500:])])
        return fresh

    def publish(self, payloads, partition=None):
        for payload in payloads:
            off_by = self._random.randint(-_FURTHEST_MINUTES, _FURTHEST_MINUTES) * _MINUTE_MS
            self._produce(payload, partition, self.first_received_ms.get(payload) or _now_ms() + off_by)

    def send_from_a_fast_clock(self, run_id, stamps_kafka_too):
        """Send twice a run's end that is stamped in the future, and return it."""
        ahead_ms = _now_ms() + _FURTHEST_MINUTES * _MINUTE_MS
        event = run_event(run_id, "COMPLETE", moment(ahead_ms * 1_000), job=run_id) | {"producer": run_id}
        event["job"]["namespace"] = "fast-clocks"
        for _ in range(2):
            self._produce(payload := json.dumps(event).encode(), None, ahead_ms if stamps_kafka_too else _now_ms())
        self.sent.append(payload)
        return payload

    def _produce(self, payload, partition, timestamp_ms):
        target = self._random.randrange(self.partitions) if partition is None else partition
        self._producer.produce(self._settings.events_topic, payload, partition=target, timestamp=timestamp_ms)

    def flush(self):
        if self._producer.flush(90) or self._errors:
            raise RuntimeError(f"Kafka did not take the harness's events: {self._errors[:3]}")
