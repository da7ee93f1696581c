"""Copying the feed to the changes topic. Every worker runs a relay, and only the one that holds the lease copies.

Each holder sends an unbroken series that starts at a position which Kafka has acknowledged. So even if a former holder
wakes up late, a change's first copy never follows a later change with the same key.
"""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from zlib import crc32

from confluent_kafka import KafkaError, KafkaException, Message, Producer
from msgspec import Struct, json

from runfold.errors import CursorGone, Denied
from runfold.kafka.cluster import Cluster
from runfold.kafka.config import create, producer_config
from runfold.pipeline.background import DENIED_SECONDS, Background
from runfold.storage.redis import feed, relay, troubles
from runfold.storage.redis.feed import FeedPage
from runfold.storage.redis.store import Store

log = logging.getLogger(__name__)

_PAGE = 3_000
_WAIT_SECONDS = 0.25
_SERIES_SECONDS = 0.25
_LULL_SECONDS = 0.01
"""A series ends when no change has come for this long."""
_STANDBY_SECONDS = 0.5
# With the gapless guarantee, the delivery report on a partition's last message covers all before it. A callback for
# each message would wait for the interpreter behind the folding thread.
_ORDERED = {
    "enable.gapless.guarantee": True,
    "batch.size": 128 * 1024,
    "linger.ms": 0,
    "message.timeout.ms": 0,
    "queue.buffering.max.messages": _PAGE,
}
_DELIVERY_SECONDS = 15
_FLUSH_SECONDS = 0.1  # From 0.2 up, the client flushes on past a fatal error, and turns it into a SystemError.


class _Subject(Struct, gc=False):
    namespace: str | None = None
    name: str | None = None
    run_id: str | None = None
    execution: str | None = None


class _Change(Struct, gc=False):
    type: str
    subject: _Subject


_decode = json.Decoder(_Change).decode


def key_of_change(line: bytes) -> bytes:
    """Return a change's Kafka key. The key of a run leaves out its job, which a later event may change."""
    change = _decode(line)
    subject, kind = change.subject, change.type.partition(".")[0]
    name = subject.run_id or subject.execution or f"{subject.namespace}/{subject.name}"
    return f"{kind}:{name}".encode()


class Relay(Background):
    def __init__(self, cluster: Cluster, store: Store) -> None:
        super().__init__("The relay", self._offer)
        self._cluster, self._store = cluster, store
        self._topic = cluster.settings.changes_topic
        self._lease = relay.lease(store)
        self._partitions = 0

    def __exit__(self, *_: object) -> None:
        super().__exit__()
        self._lease.give_up()  # The thread may still be waiting for Kafka.

    def _offer(self) -> float:
        """Copy changes for as long as this worker holds the lease, and return the seconds until it should try again.

        After any failure the lease is given up, since another worker may do better.
        """
        if self._lease.take():
            try:
                with self._lease.held():
                    producer = self._connect()
                    while not self._stopping and (position := relay.advance(self._lease)) is not None:
                        self._copy(producer, position)
                        self.outage.clear()
            except Denied as denial:
                log.warning("The relay waits: %s", denial)
                troubles.note_trouble(self._store, "relaying", str(denial))
                return DENIED_SECONDS
        return _STANDBY_SECONDS

    def _copy(self, producer: Producer, position: str) -> None:
        """Send one series of the changes after `position`, wait until Kafka has them, and store the new position."""
        try:
            page = feed.read(self._store, position, _PAGE)
        except CursorGone:
            page = feed.read(self._store, None, _PAGE)
            if position != feed.START:
                log.error("The feed was trimmed past the relay, so topic %s lacks some changes", self._topic)
        if not page.changes:
            producer.poll(0)
            feed.wait(self._store, page.next, _WAIT_SECONDS)
            return
        sent_to = self._deliver(producer, self._pages_from(page))
        relay.advance(self._lease, (position, sent_to))

    def _pages_from(self, page: FeedPage) -> Iterator[FeedPage]:
        """Yield this page and those that follow closely, up to `_PAGE` changes in all."""
        room, ends_at = _PAGE, time.monotonic() + _SERIES_SECONDS
        while page.changes:
            yield page
            if (room := room - len(page.changes)) <= 0 or time.monotonic() > ends_at:
                return
            if page.next == page.head:
                feed.wait(self._store, page.next, _LULL_SECONDS)
            try:
                page = feed.read(self._store, page.next, room)
            except CursorGone:  # Redis has lost writes. The next series starts from the position it kept.
                return

    def _connect(self) -> Producer:
        self._partitions = self._cluster.ensure(self._topic).partitions
        config = producer_config(self._cluster.settings)
        # This is another name for `message.timeout.ms`, and a timeout would leave a gap.
        config.pop("delivery.timeout.ms", None)
        return create(Producer, config | _ORDERED)

    def _deliver(self, producer: Producer, pages: Iterable[FeedPage]) -> str:
        """Send each page without waiting, then wait until Kafka has them all. Return the cursor of the last change."""
        reports: list[KafkaError | None] = []
        reports_due, sent_to = 0, feed.START
        try:
            for page in pages:
                reports_due += self._send(producer, page, lambda error, _: reports.append(error))
                sent_to = page.next
            give_up_at = time.monotonic() + _DELIVERY_SECONDS
            while (unsent := producer.flush(_FLUSH_SECONDS)) and time.monotonic() < give_up_at:
                pass
            if unsent or len(reports) < reports_due:
                raise KafkaException(KafkaError(KafkaError._MSG_TIMED_OUT))
            if failure := next((error for error in reports if error is not None), None):
                raise KafkaException(failure)
        except KafkaException as error:
            with suppress(KafkaException):
                producer.purge()
                producer.flush(0)
            raise self._cluster.unavailable(error.args[0], self._topic) from None
        return sent_to

    def _send(self, producer: Producer, page: FeedPage, report: Callable[[KafkaError | None, Message], None]) -> int:
        """Queue a page's changes, asking for a report on each partition's last. Return how many reports are due."""
        by_partition: dict[int, list[tuple[bytes, bytes]]] = {}
        for _, line in page.changes:
            key = key_of_change(line)
            by_partition.setdefault(crc32(key) % self._partitions, []).append((key, line))
        for partition, (*earlier, (last_key, last_line)) in by_partition.items():
            for key, line in earlier:
                producer.produce(self._topic, line, key, partition)
            producer.produce(self._topic, last_line, last_key, partition, report)
        return len(by_partition)
