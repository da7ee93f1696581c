"""Reading part of the events topic again, outside the group."""

import time
from collections.abc import Iterator
from contextlib import closing
from functools import partial

from confluent_kafka import Consumer, KafkaError, TopicPartition

from runfold.kafka.cluster import Cluster, Topic
from runfold.kafka.config import consumer_config, create
from runfold.kafka.reader import timestamp_of
from runfold.maintenance.replay.rebuilding import TopicSource
from runfold.maintenance.replay.replaying import Log, Spans
from runfold.pipeline.batch import Incoming
from runfold.settings import Settings

_BATCH_EVENTS = 5_000
_BATCH_BYTES = 32 * 1024 * 1024
_PATIENCE_SECONDS = 30


def events_topic_source(settings: Settings) -> TopicSource:
    cluster = Cluster(settings)
    topic = cluster.topic(settings.events_topic)
    return TopicSource(topic.name, Log(topic.id, partial(_read, settings, topic)), cluster.starts(topic))


def _read(settings: Settings, topic: Topic, spans: Spans) -> Iterator[list[Incoming]]:
    """Yield batches of the events that lie within each partition's span."""
    ends = {partition: end for partition, (start, end) in spans.items() if start < end}
    if not ends:
        return
    with closing(create(Consumer, consumer_config(settings))) as consumer:
        consumer.assign([TopicPartition(topic.name, partition, spans[partition][0]) for partition in ends])
        batch: list[Incoming] = []
        size, heard_at = 0, time.monotonic()
        while ends:
            messages = consumer.consume(500, 0.05)
            if not messages and time.monotonic() - heard_at > _PATIENCE_SECONDS:
                raise Cluster(settings).unavailable(KafkaError(KafkaError._TIMED_OUT), topic.name)
            for message in messages:
                partition, offset, error = message.partition() or 0, message.offset() or 0, message.error()
                if error is not None and error.code() != KafkaError._PARTITION_EOF:
                    raise Cluster(settings).unavailable(error, topic.name)
                if error is None and offset < ends.get(partition, 0):
                    batch.append(Incoming(message.value(), topic.name, received_at=timestamp_of(message)))
                    size += len(message)
                if partition in ends and offset + (error is None) >= ends[partition]:
                    consumer.pause([TopicPartition(topic.name, partition)])
                    del ends[partition]
            if len(batch) >= _BATCH_EVENTS or size >= _BATCH_BYTES or not ends:
                yield batch
                batch, size = [], 0
            if messages:
                heard_at = time.monotonic()
