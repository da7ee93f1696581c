"""The worker. For each batch:

1. Open a receipt in the store.
2. Fold the events, counting each commit on the receipt.
3. Send the rejects to their topic.
4. Advance the store's offsets, if the receipt adds up and they had reached the batch's start.
5. Within a second, commit the same offsets to Kafka.

Stopped before step 4, the batch is read again, which changes no view. Nothing depends on step 5.

Deriving live traffic, archiving and the rest go on in a second process.
"""

import gc
import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from typing import NamedTuple

from runfold.errors import Denied, InvalidInput, Unavailable
from runfold.kafka.archiver import Archiver, Share
from runfold.kafka.cluster import Cluster
from runfold.kafka.control import ControlTopic
from runfold.kafka.publisher import Publisher
from runfold.kafka.reader import GroupReader, Spans, StartOver, Taken
from runfold.kafka.relay import Relay
from runfold.kafka.rounds import BacklogRounds, Rounds
from runfold.kafka.topics import ensure_topics
from runfold.kafka.watermark import Watermark
from runfold.maintenance.migrations import upgrade
from runfold.pipeline import counters
from runfold.pipeline.background import RETRY_SECONDS, Background, Outage
from runfold.pipeline.fold import Folded, fold
from runfold.pipeline.long_batch import LongBatch
from runfold.services.cold_tier import cold_upkeep
from runfold.services.control import Reconciler
from runfold.services.health import check_exposure, health_port
from runfold.services.refill import is_filled_for, start_refiller
from runfold.services.second_process import SecondProcess
from runfold.services.upkeep import tidy
from runfold.settings import Settings
from runfold.storage.redis import offsets, troubles
from runfold.storage.redis.commits import Receipt
from runfold.storage.redis.committing import RuleCrashed
from runfold.storage.redis.store import Store
from runfold.storage.sql import attachment, open_archive

log = logging.getLogger(__name__)

_CHECK_SECONDS = 1.0
_WAIT_SECONDS = 0.25
_PLACING_SECONDS = 0.05
_DENIED_SECONDS = 5
_STUCK_SECONDS = 300


def run_worker(
    settings: Settings, stop: threading.Event, listen: tuple[str, int] | None = None, own_process: bool = True
) -> None:
    """Fold until `stop` is set. An outage at the start raises `Unavailable`; a later one is waited out."""
    if not settings.kafka_bootstrap_servers:
        raise InvalidInput("A worker reads from Kafka: set RUNFOLD_KAFKA_BOOTSTRAP_SERVERS, or use `runfold serve`")
    if listen:
        check_exposure(settings, listen[0])
    if own_process:
        _tune_interpreter()
    with ExitStack() as stack:
        name, work = "The process that derives and archives", partial(_keeping_up, settings)
        second = stack.enter_context(SecondProcess(name, work, _News(), on_thread=not own_process))
        store = stack.enter_context(Store.open(settings, partial(upgrade, stop=stop)))
        attachment.require_url(store)
        cluster = ensure_topics(settings)
        stack.enter_context(Reconciler(store, ControlTopic(cluster)))
        watermark = Watermark(cluster, store)
        watch = stack.enter_context(Background("Watching the topic", watermark.sample))
        second.start_work()
        rounds = stack.enter_context(BacklogRounds(store, watermark, lambda: is_filled_for(store, watermark)))
        worker = _Worker(cluster, store, watermark, rounds, second, stop)
        if listen:
            stack.enter_context(
                health_port(store, listen, worker.is_alive, lambda: worker.is_ready() and not watch.outage.cause)
            )
        stack.enter_context(Relay(cluster, store))
        log.info("Joining group %s on topic %s", settings.group_id, settings.events_topic)
        worker.run()
    log.info("Stopped")


class _News(NamedTuple):
    share: Share | None = None
    derives_a_backlog: bool = False


@contextmanager
def _keeping_up(settings: Settings, news: Callable[[], _News]) -> Iterator[None]:
    """All that neither an event nor its change waits for."""
    with ExitStack() as stack:
        store, cluster = stack.enter_context(Store.open(settings)), Cluster(settings)
        database = stack.enter_context(open_archive(settings))
        watermark = Watermark(cluster, store)
        stack.enter_context(Background("Watching the topic for alarms", watermark.sample))
        is_whole = start_refiller(stack, store, database, watermark)
        stack.enter_context(Rounds(store, watermark, is_whole, lambda: not news().derives_a_backlog))
        stack.enter_context(Background("Trimming and retention", lambda: tidy(store, is_whole())))
        stack.enter_context(cold_upkeep(store))
        if database:
            stack.enter_context(Archiver(cluster, store, database, lambda: news().share))
        yield


def _tune_interpreter() -> None:
    # A batch is a great many objects that die together with no cycles, so frequent collections find nothing.
    gc.freeze()
    gc.set_threshold(1_000_000, 20, 20)
    # While one thread computes, another waits this long for the interpreter after each reply.
    sys.setswitchinterval(0.0002)


class _Batch(NamedTuple):
    spans: Spans
    events: int


class _Worker:
    def __init__(
        self,
        cluster: Cluster,
        store: Store,
        watermark: Watermark,
        rounds: BacklogRounds,
        second: SecondProcess[_News],
        stop: threading.Event,
    ) -> None:
        self.outage = Outage("Folding")
        self._cluster, self._store, self._watermark, self._stop = cluster, store, watermark, stop
        self._publisher = Publisher(cluster)
        self._rounds, self._second = rounds, second
        self._turned_at = self._checked_at = time.monotonic()
        self._unready_until = 0.0
        self._events_to_sift = 0
        """How many to fold a take at a time, because one of them crashes a rule."""

    def is_alive(self) -> bool:
        return time.monotonic() - self._turned_at < _STUCK_SECONDS

    def is_ready(self) -> bool:
        return not self.outage.cause and time.monotonic() > self._unready_until

    def run(self) -> None:
        while not self._stop.is_set():
            try:
                with closing(GroupReader(self._cluster, self._store, self._watermark.topic)) as reader:
                    self._read(reader)
            except StartOver as cause:
                log.warning("Joining the group afresh: %s", cause)
                self._stop.wait(RETRY_SECONDS)
            except Unavailable as error:
                # A consumer tells of a denial only once, so only a new one can show whether it lasts.
                log.warning("Folding waits outside the group: %s", error)
                self._second.tell(_News())
                self._turned_at = time.monotonic()
                self._unready_until = self._turned_at + 3 * _DENIED_SECONDS  # Past the next attempt.
                with suppress(Unavailable):
                    troubles.note_trouble(self._store, "folding", str(error))
                self._stop.wait(_DENIED_SECONDS)

    def _read(self, reader: GroupReader) -> None:
        while not self._stop.is_set():
            self._turned_at = time.monotonic()
            self._second.tell(_News((reader.topic, reader.assigned), self._rounds.are_due))
            if self._watermark.topic.id != reader.topic.id:
                raise StartOver(f"topic {reader.topic.name} was deleted and made again")
            try:
                self._turn(reader)
                self.outage.clear()
            except Denied:
                raise
            except Unavailable as error:
                self.outage.report(error)
                reader.pause()
                reader.take(RETRY_SECONDS)  # It gives nothing, but keeps this worker in the group.

    def _turn(self, reader: GroupReader) -> None:
        if self.outage.cause:
            # This fails while Redis is away or full, before a batch is fetched in vain.
            offsets.advance(self._store, offsets.open_receipt(self._store), reader.topic.id, {})
        if not reader.placed:
            reader.place()
        taken = reader.take(_WAIT_SECONDS if reader.placed else _PLACING_SECONDS)
        if taken.spans:
            self._fold(reader, taken)
        if time.monotonic() - self._checked_at > _CHECK_SECONDS:
            self._checked_at = time.monotonic()
            reader.check()
            if reader.placed:
                reader.commit()

    def _fold(self, reader: GroupReader, taken: Taken) -> None:
        receipt = offsets.open_receipt(self._store)
        if taken.full and self._events_to_sift <= 0:
            batch, folded = self._fold_long_batch(reader, taken, receipt)
        else:
            batch, folded = _Batch(taken.spans, len(taken.events)), fold(self._store, taken.events, receipt)
            self._events_to_sift -= batch.events
        if folded.rejects:
            self._publisher.send_rejects(folded.rejects)
            first = folded.rejects[0].record
            log.warning("Rejected %d events, the first at %s: %s", len(folded.rejects), first.origin, first.reason)
        if offsets.advance(self._store, receipt, reader.topic.id, batch.spans):
            reader.done(batch.spans)
            counters.add(batch.events, len(folded.rejects), folded.conflicts)
        else:
            log.warning("The store has gone back, so the topic is read again from the store's offsets")
            reader.placed = False

    def _fold_long_batch(self, reader: GroupReader, taken: Taken, receipt: Receipt) -> tuple[_Batch, Folded]:
        spans: Spans = {}
        events = 0
        try:
            with self._rounds.after_long_batch(), LongBatch(self._store, receipt) as long_batch:
                while True:
                    spans |= taken.spans
                    events += len(taken.events)
                    long_batch.add(taken.events, taken.size)
                    if not (taken.full and reader.placed and long_batch.has_room) or self._stop.is_set():
                        return _Batch(spans, events), long_batch.finish()
                    taken = reader.take(0)
        except RuleCrashed:
            log.warning("An event crashed a rule, so the last %d are read again to find it", events)
            self._events_to_sift, reader.placed = events, False
            return _Batch({}, 0), Folded()
