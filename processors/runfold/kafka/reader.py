"""One member of the consumer group, which reads each partition from the offset that the store needs next.

The reader is *placed* while the consumer is known to be reading on from its positions without skipping a record.
Anything that casts doubt on that (a rebalance, an error, a store that lost writes) clears `placed`, and no events are
returned until `place` has sought every partition again.
"""

import logging
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from confluent_kafka import (
    OFFSET_BEGINNING,
    TIMESTAMP_CREATE_TIME,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    TopicPartition,
)
from msgspec import Struct

from runfold.events.timestamps import CLOCK_TOLERANCE
from runfold.kafka.cluster import DENIED, Cluster, Topic
from runfold.kafka.config import broker_assigns, consumer_config, create
from runfold.pipeline import wall_clock
from runfold.storage.gaps import GapRecord
from runfold.storage.redis import offsets
from runfold.storage.redis.store import Store

log = logging.getLogger(__name__)

_BATCH_EVENTS = 500
_BATCH_BYTES = 4 * 1024 * 1024
_A_CALL = 250
_COMMITTED_SECONDS = 5


class StartOver(Exception):
    """The consumer must be replaced, because its topic was made again or librdkafka has given up."""


class Delivery(Struct, gc=False):
    """An event from the topic. It acts as an `Incoming`, but builds `origin` and `identity` only when asked."""

    payload: bytes | None
    topic: Topic
    partition: int
    offset: int
    received_at: int | None

    @property
    def origin(self) -> str:
        return f"{self.topic.name}[{self.partition}]@{self.offset}"

    @property
    def identity(self) -> str:
        return f"{self.topic.id}[{self.partition}]@{self.offset}"


def timestamp_of(message: Message) -> int | None:
    milliseconds = message.timestamp()[1]
    return milliseconds * 1_000 if milliseconds > 0 else None


Spans = dict[int, tuple[int, int]]
"""For each partition that advanced, the offset at which the batch starts and the offset to read next."""


class Taken(NamedTuple):
    events: list[Delivery]
    spans: Spans
    size: int = 0
    full: bool = False
    ahead: Sequence[Delivery] = ()
    """The events that their producer gave a Kafka timestamp in the future."""


class GroupReader:
    def __init__(self, cluster: Cluster, store: Store, topic: Topic) -> None:
        self.topic = topic
        self.placed = True
        self._cluster, self._store = cluster, store
        self._positions: dict[int, int | None] = {}
        """For each assigned partition, the offset before which the store has held everything, or None until placed."""
        self._committed: dict[int, int] = {}
        self._truncated: set[int] = set()
        self._halted = False
        """Whether librdkafka has stopped fetching a partition whose offset is gone. It then refuses to seek there."""
        config = consumer_config(cluster.settings)
        self._incremental = broker_assigns(config)
        self._consumer = create(Consumer, config)
        self._consumer.subscribe([topic.name], on_assign=self._assigned, on_revoke=self._lost, on_lost=self._lost)

    def take(self, wait: float) -> Taken:
        """Return the events that have arrived, waiting up to `wait` seconds for the first one only.

        Until `done` is called, the spans of each call extend the same batch.
        """
        events: list[Delivery] = []
        ends: dict[int, int] = {}
        topic, size, full, broken = self.topic, 0, False, False
        first = self._consumer.poll(wait)
        messages = [] if first is None else [first]
        ahead, latest_credible = list[Delivery](), wall_clock.now() + CLOCK_TOLERANCE
        while messages:
            for message in messages:
                partition: int = message.partition()  # type: ignore[assignment]
                offset: int = message.offset()  # type: ignore[assignment]
                if (error := message.error()) is None:
                    payload = message.value()
                    events.append(Delivery(payload, topic, partition, offset, at := timestamp_of(message)))
                    if at and at > latest_credible and message.timestamp()[0] == TIMESTAMP_CREATE_TIME:
                        ahead.append(events[-1])
                    ends[partition] = offset + 1
                    size += len(payload) if payload else 0
                elif error.code() == KafkaError._PARTITION_EOF:
                    ends[partition] = offset
                else:
                    broken |= self._breaks_reading(error, message)
            full = len(events) >= _BATCH_EVENTS or size >= _BATCH_BYTES
            messages = [] if full else self._consumer.consume(_A_CALL, 0)
        if not self.placed:
            return Taken([], {})
        self.placed = not broken
        starts = ((partition, self._positions.get(partition)) for partition in ends)
        spans = {number: (start, ends[number]) for number, start in starts if start not in (None, ends[number])}
        return Taken(events, spans, size, full, ahead)

    def _breaks_reading(self, error: KafkaError, message: Message) -> bool:
        if error.fatal() or error.code() == KafkaError._FATAL:
            raise StartOver(error.str())
        if error.code() in DENIED:
            raise self._cluster.unavailable(error, self.topic.name)
        if error.code() == KafkaError._LOG_TRUNCATION:
            self._truncated.add(message.partition() or 0)
        if error.code() in (KafkaError._LOG_TRUNCATION, KafkaError._AUTO_OFFSET_RESET):
            self._halted = True
        else:
            log.warning("%s", self._cluster.unavailable(error, self.topic.name))
        return True

    def done(self, spans: Spans) -> None:
        """Advance the positions past a batch that the store now holds, except any that a rebalance has reset."""
        for partition, (_, end) in spans.items():
            if self._positions.get(partition) is not None:
                self._positions[partition] = end

    def check(self) -> None:
        """Clear `placed` if the store has lost writes, which nothing else would notice while the topic is quiet."""
        stored = offsets.stored(self._store, self.topic.id)
        if any(stored[partition] < (position or 0) for partition, position in self._positions.items()):
            log.warning("The store has gone back, so the topic is read again from the store's offsets")
            self.placed = False

    def pause(self) -> None:
        """Fetch nothing until placed again, while staying in the group."""
        self.placed = False
        with suppress(KafkaException):
            self._consumer.pause(self._partitions())

    @property
    def assigned(self) -> frozenset[int]:
        return frozenset(self._positions)

    def place(self) -> None:
        """Seek each partition to the lower of the store's offset and the group's. `placed` tells if that worked."""
        if not self._positions:
            self.placed = True
            return
        # The stored offsets are read before the ends. An offset past the end proves truncation only if the end was read
        # later.
        stored = offsets.stored(self._store, self.topic.id)
        topic = self._cluster.topic(self.topic.name)
        if topic.id != self.topic.id:
            raise StartOver(f"topic {topic.name} was deleted and made again")
        starts, ends = self._cluster.starts(topic), self._cluster.ends(topic)
        if not self._positions.keys() <= starts.keys():
            return
        for partition, position in (self._positions | self._group_offsets()).items():
            offset = self._within(partition, stored[partition], starts[partition], ends[partition])
            if offset is None:
                return
            self._positions[partition] = offset if position is None else max(starts[partition], min(offset, position))
        if self._halted:
            raise StartOver(f"an offset that was being read is gone from topic {topic.name}")
        try:
            # Resuming moves the fetch position too, so the seek comes last.
            self._consumer.resume(self._partitions())
            for partition, position in self._positions.items():
                self._consumer.seek(TopicPartition(topic.name, partition, position or 0))
        except KafkaException as error:
            log.debug("Cannot seek yet: %s", error)  # The assignment has not reached the fetcher.
        else:
            self.placed = True

    def _within(self, partition: int, stored: int, start: int, end: int) -> int | None:
        """Move the stored offset into the partition's range and return it, or None if another worker moved it first."""
        where = f"{self.topic.name}[{partition}]"
        if stored < start:
            gap = GapRecord(self.topic.name, partition, stored, start, wall_clock.now())
            if not offsets.skip(self._store, self.topic.id, gap):
                return None
            log.error("%d records of %s expired before they were read, so the views lack them", start - stored, where)
        elif stored > end or partition in self._truncated:
            if not offsets.rewind(self._store, self.topic.id, partition, stored, start):
                return None
            log.warning("Kafka has lost the tail of %s, so it is read again from its start", where)
        else:
            return stored
        self._truncated.discard(partition)
        return start

    def _group_offsets(self) -> dict[int, int]:
        """Return the group's committed offsets for newly assigned partitions, or nothing if Kafka does not answer.

        These offsets can only cause more to be read again, so the store's offsets are enough without them.
        """
        new = [one for one in self._partitions() if self._positions[one.partition] is None]
        with suppress(KafkaException):
            found = self._consumer.committed(new, timeout=_COMMITTED_SECONDS) if new else []
            return {one.partition: one.offset for one in found if one.offset >= 0}
        return {}

    def commit(self) -> None:
        """Commit the store's offsets to the group, for the sake of tools that watch lag."""
        held = {partition: position for partition, position in self._positions.items() if position is not None}
        if held and held != self._committed:
            with suppress(KafkaException):
                partitions = [TopicPartition(self.topic.name, *position) for position in held.items()]
                self._consumer.commit(offsets=partitions, asynchronous=True)
                self._committed = held

    def close(self) -> None:
        """Leave the group, so that the others take over at once."""
        self.commit()
        with suppress(KafkaException):
            self._consumer.close()

    def _partitions(self) -> list[TopicPartition]:
        return [TopicPartition(self.topic.name, partition) for partition in self._positions]

    # The rebalance callbacks do nothing that can fail, since an exception in one would silently lose messages. They do
    # not commit either, because that would hold up the rebalance.

    def _assigned(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self.placed = False
        self._committed = {}
        for one in partitions:
            one.offset = OFFSET_BEGINNING
            self._positions[one.partition] = None
        (consumer.incremental_assign if self._incremental else consumer.assign)(partitions)
        if partitions:
            log.info("Reading partitions %s of %s", sorted(self._positions), self.topic.name)

    def _lost(self, _consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self.placed = False
        for one in partitions:
            self._positions.pop(one.partition, None)
        log.info("Gave up partitions %s", sorted(one.partition for one in partitions))
