"""An epoch's events, and the producer that scatters them over the partitions."""

import json
import logging
import random
from collections import deque
from datetime import UTC, datetime
from typing import NamedTuple

from confluent_kafka import Producer

from tests.oracle import AT, history

QUIET = logging.Logger("faults", logging.CRITICAL + 1)
_DUPLICATES = 0.1
_OVERLAPPING_HISTORIES = 40
_STRAGGLERS = 0.03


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


class Traffic:
    def __init__(self, histories, settings, partitions, seed):
        self._random, self._settings = random.Random(seed), settings
        placed = [(self._place(number), payload) for number, each in enumerate(histories) for payload in each]
        self.unsent = deque(payload for _, payload in sorted(placed))
        self.sent = []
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
        config = {"bootstrap.servers": self._settings.kafka_bootstrap_servers, "enable.idempotence": True}
        config |= {"linger.ms": 2, "reconnect.backoff.max.ms": 500, "delivery.report.only.error": True}
        self._producer = Producer(config | {"on_delivery": lambda error, _: self._errors.append(error)}, logger=QUIET)

    def take(self, count):
        """Events that count as never published, unless `send` does it."""
        return [self.unsent.popleft() for _ in range(min(count, len(self.unsent)))]

    def send(self, count, hot_partition=None):
        """New events with some repeats. A hot partition gets most of them."""
        fresh = self.take(count)
        self.sent += fresh
        for payload in fresh:
            self.publish([payload], hot_partition if self._random.random() < 0.85 else None)
            if self._random.random() < _DUPLICATES:
                self.publish([self._random.choice(self.sent[-500:])])
        return fresh

    def publish(self, payloads, partition=None):
        for payload in payloads:
            target = self._random.randrange(self.partitions) if partition is None else partition
            self._producer.produce(self._settings.events_topic, payload, partition=target)

    def flush(self):
        if self._producer.flush(90) or self._errors:
            raise RuntimeError(f"Kafka did not take the harness's events: {self._errors[:3]}")
