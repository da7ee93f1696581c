"""The control topic, as a map from keys to text."""

import time
from collections.abc import Mapping
from contextlib import closing
from typing import NamedTuple
from urllib.parse import quote

from confluent_kafka import Consumer, KafkaError, TopicPartition

from runfold.kafka.cluster import Cluster, Topic
from runfold.kafka.config import consumer_config, create
from runfold.kafka.publisher import Outgoing, Publisher
from runfold.storage.redis.control import Part

_COMPACTED = {"cleanup.policy": "compact", "max.message.bytes": str(2 * 1024 * 1024)}  # Policies may take 1 MiB.
_PATIENCE_SECONDS = 10
_DELETIONS_SURELY_KEPT_SECONDS = 60


class _Known(NamedTuple):
    topic: Topic
    starts: dict[int, int]
    ends: dict[int, int]
    records: dict[str, str]
    read_at: float

    def leads_to(self, topic: Topic, starts: dict[int, int], ends: dict[int, int]) -> bool:
        """Return whether reading on from this cached state gives the same records as reading the whole topic."""
        is_recent = time.monotonic() - self.read_at < _DELETIONS_SURELY_KEPT_SECONDS
        return is_recent and (topic, starts) == self[:2] and all(end <= ends[one] for one, end in self.ends.items())


class ControlTopic:
    """A map on the control topic. Deployments may share the topic, since keys start with the group and events topic."""

    def __init__(self, cluster: Cluster, part: Part = "control") -> None:
        settings = cluster.settings
        self._cluster, self._publisher, self._name = cluster, Publisher(cluster), settings.control_topic
        suffix = "" if part == "control" else f"#{part}"
        self._scope = f"{quote(settings.group_id, safe='')}/{settings.events_topic}{suffix}/"
        self._known: _Known | None = None

    def read(self) -> Mapping[str, str]:
        topic = self._cluster.ensure(self._name, partitions=1, config=_COMPACTED)
        starts, ends, known = self._cluster.starts(topic), self._cluster.ends(topic), self._known
        if known is None or not known.leads_to(topic, starts, ends):
            known = _Known(topic, starts, starts, {}, 0)
        unread = {partition: at for partition, at in known.ends.items() if at < ends[partition]}
        records = self._read_on(topic, unread, dict(known.records)) if unread else known.records
        self._known = _Known(topic, starts, ends, records, time.monotonic())
        return records

    def write(self, edits: Mapping[str, str | None]) -> None:
        messages = [Outgoing(self._scope + key, None if text is None else text.encode()) for key, text in edits.items()]
        if self._publisher.send(self._name, messages):
            raise self._cluster.unavailable(KafkaError(KafkaError.MSG_SIZE_TOO_LARGE), self._name)

    def _read_on(self, topic: Topic, unread: dict[int, int], records: dict[str, str]) -> dict[str, str]:
        with closing(create(Consumer, consumer_config(self._cluster.settings))) as consumer:
            consumer.assign([TopicPartition(topic.name, *position) for position in unread.items()])
            give_up_at = time.monotonic() + _PATIENCE_SECONDS
            while unread:
                if (message := consumer.poll(max(0, give_up_at - time.monotonic()))) is None:
                    raise self._cluster.unavailable(KafkaError(KafkaError._TIMED_OUT), topic.name)
                if (error := message.error()) is not None:
                    if error.code() != KafkaError._PARTITION_EOF:
                        raise self._cluster.unavailable(error, topic.name)
                    unread.pop(message.partition() or 0, None)
                elif (key := (message.key() or b"").decode(errors="replace")).startswith(self._scope):
                    if (value := message.value()) is None:
                        records.pop(key.removeprefix(self._scope), None)
                    else:
                        records[key.removeprefix(self._scope)] = value.decode(errors="replace")
        return records
