"""The control topic, as a map from keys to text."""

import time
from collections.abc import Mapping
from contextlib import closing
from urllib.parse import quote

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, TopicPartition

from runfold.kafka.cluster import Cluster, Topic
from runfold.kafka.config import consumer_config, create
from runfold.kafka.publisher import Outgoing, Publisher

_COMPACTED = {"cleanup.policy": "compact", "max.message.bytes": str(2 * 1024 * 1024)}  # Policies may take 1 MiB.
_PATIENCE_SECONDS = 10


class ControlTopic:
    """Deployments may share the topic: each has the keys that start with its group and its events topic."""

    def __init__(self, cluster: Cluster) -> None:
        settings = cluster.settings
        self._cluster, self._publisher, self._name = cluster, Publisher(cluster), settings.control_topic
        self._scope = f"{quote(settings.group_id, safe='')}/{settings.events_topic}/"
        self._records: dict[str, str] = {}
        self._extent: object = None

    def read(self) -> Mapping[str, str]:
        topic = self._cluster.ensure(self._name, partitions=1, config=_COMPACTED)
        starts, ends = self._cluster.starts(topic), self._cluster.ends(topic)
        if (extent := (topic, starts, ends)) != self._extent:
            filled = {partition for partition, end in ends.items() if starts[partition] < end}
            self._records, self._extent = self._read_whole(topic, filled) if filled else {}, extent
        return self._records

    def write(self, edits: Mapping[str, str | None]) -> None:
        messages = [Outgoing(self._scope + key, None if text is None else text.encode()) for key, text in edits.items()]
        if self._publisher.send(self._name, messages):
            raise self._cluster.unavailable(KafkaError(KafkaError.MSG_SIZE_TOO_LARGE), self._name)

    def _read_whole(self, topic: Topic, unread: set[int]) -> dict[str, str]:
        records: dict[str, str] = {}
        with closing(create(Consumer, consumer_config(self._cluster.settings))) as consumer:
            consumer.assign([TopicPartition(topic.name, partition, OFFSET_BEGINNING) for partition in unread])
            give_up_at = time.monotonic() + _PATIENCE_SECONDS
            while unread:
                if (message := consumer.poll(max(0, give_up_at - time.monotonic()))) is None:
                    raise self._cluster.unavailable(KafkaError(KafkaError._TIMED_OUT), topic.name)
                if (error := message.error()) is not None:
                    if error.code() != KafkaError._PARTITION_EOF:
                        raise self._cluster.unavailable(error, topic.name)
                    unread.discard(message.partition() or 0)
                elif (key := (message.key() or b"").decode(errors="replace")).startswith(self._scope):
                    if (value := message.value()) is None:
                        records.pop(key.removeprefix(self._scope), None)
                    else:
                        records[key.removeprefix(self._scope)] = value.decode(errors="replace")
        return records
