"""What must go on between events: derivation, alarms, trimming the feed, and retention."""

import math
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import Self

from runfold.maintenance.history.writer import write_history
from runfold.maintenance.replay.replaying import OnProgress
from runfold.maintenance.retention.archived import purge
from runfold.maintenance.retention.expiry import sweep
from runfold.pipeline import wall_clock
from runfold.pipeline.background import Background
from runfold.pipeline.derive import KEYS_A_ROUND, derive
from runfold.services.cold_tier import cold_upkeep, recover
from runfold.services.control import Reconciler, copy_now
from runfold.services.refill import refill, start_refiller
from runfold.storage.redis import changed, feed, relay
from runfold.storage.redis.store import Store
from runfold.storage.sql import open_archive
from runfold.storage.sql.control import ControlTable

_TIDY_SECONDS = 1.0
_SWEEP_REST_SECONDS = 0.05
_ROUND_REST_SECONDS = 0.2
_BUSY_REST_RATIO = 9
_LONGEST_BUSY_REST_SECONDS = 0.5
_LULL_SECONDS = 0.1
_UNATTENDED_SECONDS = 60


def tidy(store: Store, may_expire: bool = True) -> float:
    """Trim the feed and take a step of retention. Return the seconds until it is worth doing again."""
    relayed = store.settings.kafka_bootstrap_servers or relay.has_workers(store)
    feed.trim(store, relay.position(store) if relayed else None)
    return _SWEEP_REST_SECONDS if may_expire and sweep(store) | purge(store) else _TIDY_SECONDS


def heal(store: Store, progress: OnProgress = lambda done, total: None) -> None:
    """With no broker, bring back from the archive whatever Redis has lost."""
    with open_archive(store.settings) as database:
        if database and not (store.settings.kafka_bootstrap_servers or relay.has_workers(store)):
            copy_now(store)
            recover(store)
            refill(store, database, progress)
            if changed.seconds_behind(store) > _UNATTENDED_SECONDS:  # No server is running to write the SQL views.
                write_history(store, database)


class Upkeep(Background):
    """Does for a store with no broker what workers do otherwise. Call `wake` after new events.

    A command that only follows the feed need not have the server's settings, so it must not trim or expire by its own.
    """

    def __init__(self, store: Store, tidies: bool = True) -> None:
        super().__init__("Upkeep", self._round)
        self._store = store
        self._tidy_at = 0.0 if tidies else math.inf
        self._stack = ExitStack()
        self._is_whole: Callable[[], bool] = lambda: True

    def __enter__(self) -> Self:
        store = self._store
        database = None if relay.has_workers(store) else self._stack.enter_context(open_archive(store.settings))
        if database:
            self._stack.enter_context(Reconciler(store, ControlTable(store.settings)))
            self._stack.enter_context(cold_upkeep(store, ages=self._tidy_at != math.inf))
        self._is_whole = start_refiller(self._stack, store, database)
        return super().__enter__()

    def __exit__(self, *_: object) -> None:
        with self._stack:
            super().__exit__()

    def _round(self) -> float:
        is_whole = self._is_whole()
        if time.monotonic() >= self._tidy_at:
            self._tidy_at = time.monotonic() + tidy(self._store, is_whole)
        # Only workers know whether a topic still holds the events that would clear an alarm.
        watermark = wall_clock.now() if is_whole and not relay.has_workers(self._store) else None
        started_at = time.monotonic()
        if taken := derive(self._store, watermark):
            if taken < KEYS_A_ROUND:
                self._rest_while_events_flow(_BUSY_REST_RATIO * (time.monotonic() - started_at))
            return 0
        return min(_ROUND_REST_SECONDS, max(0, self._tidy_at - time.monotonic()))

    def _rest_while_events_flow(self, seconds: float) -> None:
        """Fewer rounds derive the same views less often. A read derives for itself."""
        until = time.monotonic() + min(seconds, _LONGEST_BUSY_REST_SECONDS)
        while self._woken.is_set() and (left := until - time.monotonic()) > 0:
            self._woken.clear()
            time.sleep(min(left, _LULL_SECONDS))


def upkeep_for_a_follower(store: Store) -> AbstractContextManager[object]:
    """Keep the clock's changes coming for a command that may be the only process running."""
    has_workers = store.settings.kafka_bootstrap_servers or relay.has_workers(store)
    return nullcontext() if has_workers else Upkeep(store, tidies=False)
