"""The way in for events: to the topic if there is a broker, else straight into the archive and the store."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Protocol

from runfold.errors import InvalidEvent, Unavailable
from runfold.events.keys import key_of
from runfold.maintenance.migrations import upgrade
from runfold.maintenance.replay.archive import standing
from runfold.pipeline import counters, wall_clock
from runfold.pipeline.batch import Incoming, rejected
from runfold.pipeline.fold import Folded, fold
from runfold.services.refill import note_refusal
from runfold.settings import Settings
from runfold.stages.event_facts import facts_of
from runfold.storage.redis import offsets
from runfold.storage.redis.rejects import Rejected, keep
from runfold.storage.redis.store import Store
from runfold.storage.sql import attachment, open_archive
from runfold.storage.sql.database import Database
from runfold.storage.sql.events import add, exists

_SWITCH_SECONDS = 30


class Intake(Protocol):
    """Safe to share between threads."""

    def submit(self, events: Sequence[Incoming]) -> list[str | None]:
        """Return once all are durable, with None or the reason for its rejection for each.

        After `Unavailable` some may have been stored; submitting them again changes no view.
        """

    def check(self) -> None:
        """Raise `Unavailable` unless events could be accepted now."""


@contextmanager
def open_intake(settings: Settings, store: Store | None = None) -> Iterator[Intake]:
    with ExitStack() as stack:
        if settings.kafka_bootstrap_servers:
            yield _ToTopic(settings, store, stack)
        else:
            database = stack.enter_context(open_archive(settings))
            yield _ToStore(store or stack.enter_context(Store.open(settings, upgrade)), database)


class _ToStore:
    def __init__(self, store: Store, database: Database | None) -> None:
        self._store, self._database = store, database
        attachment.require_url(store)

    def submit(self, events: Sequence[Incoming]) -> list[str | None]:
        attachment.note_bypass(self._store)
        folded = self._archive_and_fold(self._database, events) if self._database else fold(self._store, events)
        attachment.note_bypass(self._store)  # An archive that was attached meanwhile may have missed these.
        counters.add(len(events), len(folded.rejects), folded.conflicts)
        if not folded.rejects:
            return [None] * len(events)
        # Whether an event is rejected depends on its bytes alone.
        reasons = {reject.payload: reject.record.reason for reject in folded.rejects}
        return [reasons.get(event.payload) for event in events]

    def _archive_and_fold(self, database: Database, events: Sequence[Incoming]) -> Folded:
        """If the position cannot advance, as after a crash or beside another writer, a refill closes the hole."""
        spans: list[tuple[int, int]] = []
        source = standing(self._store, database).source  # New events would hide that the archive has gone back.
        receipt = offsets.open_receipt(self._store, _SWITCH_SECONDS)
        try:
            folded = fold(self._store, events, receipt, lambda accepted: spans.append(add(database, accepted)))
        except Unavailable:
            with suppress(Unavailable):
                note_refusal(self._store, receipt, source, spans[0] if spans else None)
            raise
        offsets.advance(self._store, receipt, source, {0: spans[0]} if spans else {})
        return folded

    def check(self) -> None:
        self._store.meta("format")
        attachment.note_bypass(self._store)
        if self._database:
            exists(self._database)


class _ToTopic:
    def __init__(self, settings: Settings, store: Store | None, stack: ExitStack) -> None:
        from runfold.kafka.cluster import Cluster
        from runfold.kafka.publisher import Publisher

        self._settings, self._store, self._stack = settings, store, stack
        self._opening = threading.Lock()
        self._cluster = Cluster(settings)
        self._cluster.ensure(settings.events_topic)
        self._publisher = Publisher(self._cluster)

    def submit(self, events: Sequence[Incoming]) -> list[str | None]:
        from runfold.kafka.publisher import Outgoing

        now, topic = wall_clock.now(), self._settings.events_topic
        rejects: dict[int, Rejected] = {}
        valid, messages = [], []
        for position, event in enumerate(events):
            try:
                facts_of(event.payload, now)
            except MemoryError:
                raise
            except Exception as error:
                rejects[position] = rejected(event, error, now)
            else:
                valid.append(position)
                messages.append(Outgoing(key_of(event.payload or b""), event.payload))
        for at in self._publisher.send(topic, messages):
            too_large = InvalidEvent(f"the event is larger than {self._cluster.describe_size_limit(topic)}")
            rejects[valid[at]] = rejected(events[valid[at]], too_large, now)
        if rejects:
            self._keep([rejects[position] for position in sorted(rejects)])
        counters.add(len(events), len(rejects))
        return [rejects[at].record.reason if at in rejects else None for at in range(len(events))]

    def check(self) -> None:
        self._cluster.topic(self._settings.events_topic)

    def _keep(self, rejects: Sequence[Rejected]) -> None:
        with self._opening:
            self._store = self._store or self._stack.enter_context(Store.open(self._settings, upgrade))
        keep(self._store, rejects)
        self._cluster.ensure(self._settings.rejects_topic)
        self._publisher.send_rejects(rejects)
