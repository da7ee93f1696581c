"""Producing events and rejects, and waiting until the brokers have them."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from confluent_kafka import KafkaError, KafkaException, Producer

from runfold.errors import Unavailable
from runfold.kafka.cluster import MISSING, Cluster
from runfold.kafka.config import Config, create, publisher_config
from runfold.storage.redis.rejects import Rejected

_TOO_LARGE = (KafkaError.MSG_SIZE_TOO_LARGE, KafkaError.RECORD_LIST_TOO_LARGE)
_POLL_SECONDS = 0.1
_FLUSH_SECONDS = 0.001
"""This is long enough to send messages that would otherwise linger. A full flush would wait for other threads too."""


class Outgoing(NamedTuple):
    key: str | None
    value: bytes | None
    headers: Any = None
    timestamp_ms: int = 0
    """Zero means the current time."""


class _Line:
    """One producer, which any number of threads wait on. It is made when needed, and again after a fatal error."""

    def __init__(self, config: Config) -> None:
        self._config = config
        self._producer: Producer | None = None
        self._polling = threading.Lock()

    def deliver(self, topic: str, messages: Sequence[Outgoing]) -> dict[int, KafkaError]:
        """Send the messages and wait for their reports.

        Return the error of each message that failed, by its position.
        """
        if self._producer is None:
            with self._polling:
                if self._producer is None:
                    self._producer = create(Producer, self._config)
        producer = self._producer
        reports: dict[int, KafkaError | None] = {}

        def report(position: int, error: KafkaError | None, _message: object) -> None:
            reports[position] = error

        try:
            for position, (key, value, headers, at) in enumerate(messages):
                while True:
                    try:
                        done = partial(report, position)
                        producer.produce(topic, value, key, on_delivery=done, timestamp=at, headers=headers)
                    except BufferError:
                        producer.poll(_POLL_SECONDS)
                        continue
                    except KafkaException as refusal:
                        reports[position] = refusal.args[0]
                    break
            with self._polling:
                producer.flush(_FLUSH_SECONDS)
            while len(reports) < len(messages):
                # Only one thread polls at a time. Otherwise a thread could sleep on after another had taken its last
                # report.
                with self._polling:
                    if len(reports) < len(messages):
                        producer.poll(_POLL_SECONDS)
        except KafkaException as fatal:
            reports = dict.fromkeys(range(len(messages)), fatal.args[0])
        failed = {position: error for position, error in reports.items() if error is not None}
        if any(error.fatal() or error.code() == KafkaError._FATAL for error in failed.values()):
            self._producer = None
        return failed


class Publisher:
    """Sends messages and waits until they are durable. A publisher is safe to share between threads."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        config = publisher_config(cluster.settings)
        self._batched = _Line(config)
        self._singly = _Line(config | {"batch.num.messages": 1})

    def send(self, topic: str, messages: Sequence[Outgoing]) -> list[int]:
        """Send the messages, and return the positions of any that are too large for the topic. The rest are durable."""
        refused = self._too_large(self._batched, topic, messages)
        # A broker refuses a whole batch, so only a message that was sent alone is known to be too large.
        return [refused[at] for at in self._too_large(self._singly, topic, [messages[at] for at in refused])]

    def send_rejects(self, rejects: Sequence[Rejected]) -> None:
        topic = self._cluster.settings.rejects_topic
        messages = [
            Outgoing(one.record.id, one.payload, {"reason": one.record.reason, "origin": _text(one.record.origin)})
            for one in rejects
        ]
        too_large = [messages[at] for at in self.send(topic, messages)]
        self.send(topic, [Outgoing(key, b"", headers | {"payload": "omitted"}) for key, _, headers, _ in too_large])

    def _too_large(self, line: _Line, topic: str, messages: Sequence[Outgoing]) -> list[int]:
        failed = line.deliver(topic, messages) if messages else {}
        for error in failed.values():
            if error.code() not in _TOO_LARGE:
                if error.code() in MISSING:
                    with suppress(Unavailable):
                        self._cluster.ensure(topic)
                raise self._cluster.unavailable(error, topic)
        return sorted(failed)


def _text(origin: str) -> bytes:
    """Encode an origin for a header, replacing what cannot be encoded, since a file's name need not be UTF-8."""
    return origin.encode(errors="replace")
