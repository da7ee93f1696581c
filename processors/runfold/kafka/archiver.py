"""Copying the events topic to the archive, with a consumer and positions of its own, so that folding never waits.

Each worker archives its share of the partitions. Two may overlap, as when one wakes from a freeze:
a repeat adds nothing, and a position advances only over a batch that starts at or before it.
"""

import logging
import time
from collections.abc import Callable
from contextlib import suppress

from confluent_kafka import Consumer, KafkaError, TopicPartition

from runfold.errors import Unavailable
from runfold.kafka.cluster import Cluster, Topic
from runfold.kafka.config import consumer_config, create
from runfold.kafka.reader import timestamp_of
from runfold.kafka.shares import Share
from runfold.maintenance import archived_facts
from runfold.pipeline import wall_clock
from runfold.pipeline.background import Background
from runfold.pipeline.batch import Incoming, accepted_of
from runfold.storage.gaps import GapRecord
from runfold.storage.redis import offsets, troubles
from runfold.storage.redis.store import Store
from runfold.storage.sql import events, topics
from runfold.storage.sql.database import Database

log = logging.getLogger(__name__)

_BATCH_EVENTS = 2_000
_BATCH_BYTES = 2 << 20
_BATCH_SECONDS = 0.25
_IDLE_SAVE_SECONDS = 10
_IN_BULK = {"fetch.min.bytes": _BATCH_BYTES // 4, "queued.max.messages.kbytes": _BATCH_BYTES >> 10}
"""The archiver is in no hurry for any one event, so it fetches in bulk to spare the broker."""


class Archiver(Background):
    def __init__(self, cluster: Cluster, store: Store, database: Database, share: Callable[[], Share | None]) -> None:
        super().__init__("Archiving", self._turn)
        self._cluster, self._store, self._database, self._share = cluster, store, database, share
        self._consumer: Consumer | None = None
        self._placed: Share | None = None
        self._offsets: dict[int, int] = {}
        self._saved_at = 0.0
        self._has_started = False

    def _repeat(self) -> None:
        try:
            super()._repeat()
        finally:
            self._let_go()

    def _turn(self) -> float:
        """Archive a batch, and record any outage for `status`.

        A full or read-only database still answers the reads that `status` makes, so only the archiver sees the failure.
        """
        try:
            rest = self._archive()
        except Unavailable as error:
            self._note(str(error))
            raise
        if self.outage.cause:
            self._note(None)
        return rest

    def _note(self, cause: str | None) -> None:
        with suppress(Unavailable):
            troubles.note_trouble(self._store, "archiving", cause)

    def _archive(self) -> float:
        if not self._has_started:
            topics.note_start(self._database, wall_clock.now())
            self._has_started = True
        if (share := self._share()) != self._placed:
            self._let_go()
        if share is None or not share[1]:
            return _BATCH_SECONDS
        try:
            self._archive_a_batch(self._consumer or self._place(share), share[0])
        except Exception:
            self._let_go()
            raise
        return 0

    def _let_go(self) -> None:
        """Close the consumer, so that the next turn starts from the saved positions."""
        consumer, self._consumer, self._placed = self._consumer, None, None
        if consumer is not None:
            consumer.close()

    def _begin(self, topic: Topic) -> None:
        starts, folded, now = self._cluster.starts(topic), offsets.stored(self._store, topic.id), wall_clock.now()
        # The offsets are read first, so a gap that a worker records meanwhile is found twice and not missed.
        gaps = [GapRecord(topic.name, number, folded[number], start, now) for number, start in starts.items()]
        gaps += offsets.gaps(self._store)[0]
        unread = {
            (gap.partition, gap.start): gap for gap in gaps if gap.start < gap.end <= starts.get(gap.partition, 0)
        }
        if any(starts.values()) and archived_facts.identity(self._database) is not None:
            archived_facts.adopt(
                self._store, self._database
            )  # Workers with no archive may have gone on since the last copy.
        topics.begin(self._database, topic.id, starts, unread.values(), wall_clock.now())

    def _place(self, share: Share) -> Consumer:
        topic, partitions = share
        if not topics.has_begun(self._database):
            self._begin(topic)
        # The positions are read before the ends. A position past the end proves truncation only if the end was read
        # later.
        saved = topics.positions(self._database, topic.id)
        if (current := self._cluster.topic(topic.name)).id != topic.id:
            raise self._cluster.unavailable(KafkaError(KafkaError._UNKNOWN_TOPIC), topic.name)
        starts, ends = self._cluster.starts(current), self._cluster.ends(current)
        self._offsets = {partition: saved.get(partition, 0) for partition in partitions}
        for partition, offset in self._offsets.items():
            if offset < starts[partition]:
                log.warning("Records of %s[%d] expired before they were archived", topic.name, partition)
                topics.skip(self._database, topic.name, topic.id, partition, starts[partition], wall_clock.now())
                self._offsets[partition] = starts[partition]
            elif offset > ends[partition]:
                log.warning("%s[%d] has lost records, so it is archived again from its start", topic.name, partition)
                topics.rewind(self._database, topic.id, partition, starts[partition], wall_clock.now())
                self._offsets[partition] = starts[partition]
        self._consumer = consumer = create(Consumer, consumer_config(self._cluster.settings) | _IN_BULK)
        consumer.assign([TopicPartition(topic.name, *position) for position in self._offsets.items()])
        self._placed, self._saved_at = share, 0.0
        return consumer

    def _archive_a_batch(self, consumer: Consumer, topic: Topic) -> None:
        starts = dict(self._offsets)
        batch = self._take(consumer, topic)
        if self._offsets == starts and time.monotonic() - self._saved_at < _IDLE_SAVE_SECONDS:
            return
        progress = topics.Progress(topic.id, self._offsets, wall_clock.now(), starts)
        events.add(self._database, accepted_of(batch, wall_clock.now()), progress)
        self._saved_at = time.monotonic()

    def _take(self, consumer: Consumer, topic: Topic) -> list[Incoming]:
        batch: list[Incoming] = []
        size, until = 0, time.monotonic() + _BATCH_SECONDS
        while len(batch) < _BATCH_EVENTS and size < _BATCH_BYTES and (wait := until - time.monotonic()) > 0:
            for message in consumer.consume(200, wait):
                if (error := message.error()) is None:
                    batch.append(Incoming(message.value(), topic.name, received_at=timestamp_of(message)))
                    size += len(message)
                elif error.code() != KafkaError._PARTITION_EOF:
                    raise self._cluster.unavailable(error, topic.name)
                self._offsets[message.partition() or 0] = (message.offset() or 0) + (error is None)
        return batch
