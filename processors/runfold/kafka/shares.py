"""Which partitions a worker archives.

A worker with every role archives the partitions that it folds. Workers that only archive share the partitions out in a
consumer group of their own.
"""

from contextlib import suppress

from confluent_kafka import OFFSET_END, Consumer, KafkaException, TopicPartition

from runfold.errors import Unavailable
from runfold.kafka.cluster import DENIED, Cluster, Topic
from runfold.kafka.config import broker_assigns, consumer_config, create
from runfold.pipeline.background import Background
from runfold.storage.redis import troubles
from runfold.storage.redis.store import Store

Share = tuple[Topic, frozenset[int]]
"""A topic, and the numbers of the partitions that a worker has now."""

_POLL_SECONDS = 0.5


class ArchiveGroup(Background):
    """Keeps `share` up to date. It reads no events and commits no offsets: the archive keeps its own positions."""

    def __init__(self, cluster: Cluster, store: Store) -> None:
        super().__init__("Sharing out the partitions to archive", self._poll)
        self.share: Share | None = None
        self._cluster, self._store = cluster, store
        self._group = f"{cluster.settings.group_id}.archive"
        self._consumer: Consumer | None = None

    def _repeat(self) -> None:
        try:
            super()._repeat()
        finally:
            self._leave()

    def _poll(self) -> float:
        topic = self._cluster.topic(self._cluster.settings.events_topic)
        consumer = self._consumer = self._consumer or self._join(topic)
        message = consumer.poll(_POLL_SECONDS)
        error = None if message is None else message.error()
        if error is not None and (error.fatal() or error.code() in DENIED):
            self._leave()  # A consumer reports a denial only once, so only a new one can show whether it lasts.
            cause = f"Kafka does not let this worker join group {self._group}, on which it needs Read: {error.str()}"
            troubles.note_trouble(self._store, "archiving", cause)
            raise Unavailable(cause)
        self.share = topic, frozenset(one.partition for one in consumer.assignment())
        return 0

    def _join(self, topic: Topic) -> Consumer:
        config = consumer_config(self._cluster.settings) | {"group.id": self._group}

        def take_without_reading(consumer: Consumer, partitions: list[TopicPartition]) -> None:
            for one in partitions:
                one.offset = OFFSET_END
            (consumer.incremental_assign if broker_assigns(config) else consumer.assign)(partitions)
            consumer.pause(partitions)

        consumer = create(Consumer, config)
        consumer.subscribe([topic.name], on_assign=take_without_reading)
        return consumer

    def _leave(self) -> None:
        consumer, self._consumer, self.share = self._consumer, None, None
        if consumer is not None:
            with suppress(KafkaException):
                consumer.close()
