"""Handing alerts to one destination: pausing after a failure, and keeping the record that `status` shows."""

import logging
import random
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from enum import Enum, auto

from runfold.errors import Unavailable
from runfold.interfaces.alerts.alert import STILL_OPEN, Alert
from runfold.interfaces.alerts.destinations import NotDelivered, Refused, Send
from runfold.storage.redis import subscribers
from runfold.storage.redis.store import Store
from runfold.views import Delivery, Refusal

log = logging.getLogger(__name__)

_FIRST_PAUSE_SECONDS = 0.5
_LONGEST_PAUSE_SECONDS = 300
_LONGEST_RETRY_AFTER_SECONDS = 3_600
_REFUSALS_KEPT = 10


class Stopped(Exception):
    pass


class Receipt(Enum):
    TAKEN = auto()
    REFUSED = auto()
    FAILED = auto()


class Courier:
    def __init__(self, store: Store, name: str, send: Send, stop: threading.Event) -> None:
        self._store, self._name, self._send, self._stop = store, name, send, stop
        self._pause, self._next_try_at = _FIRST_PAUSE_SECONDS, 0.0
        stored = subscribers.deliveries(store).get(name)
        self._record = Delivery.model_validate_json(stored) if stored else Delivery(name=name)
        self._is_saved = False

    @property
    def is_pausing(self) -> bool:
        return time.monotonic() < self._next_try_at

    @property
    def is_failing(self) -> bool:
        return self._record.failing_since is not None

    def offer(self, alert: Alert) -> Receipt:
        """Wait for any pause to end, then try once to send the alert. Raise `Stopped` if the process is stopping."""
        if self._stop.wait(max(0, self._next_try_at - time.monotonic())):
            raise Stopped
        record = self._record
        other_refusals = [one for one in record.refusals if one.id != alert.id]
        try:
            self._send(alert)
        except NotDelivered as error:
            pause = max(self._pause * random.uniform(0.8, 1), min(error.retry_after, _LONGEST_RETRY_AFTER_SECONDS))
            self._pause = min(2 * self._pause, _LONGEST_PAUSE_SECONDS)
            log.warning("%s did not take alert %s. %s. Trying again in %.1f s", self._name, alert.id, error, pause)
            record.failing_since, record.cause = record.failing_since or datetime.now(UTC), str(error)
            self._next_try_at = time.monotonic() + pause
            self._save()
            return Receipt.FAILED
        except Refused as error:
            log.error("%s refused alert %s (%s). %s", self._name, alert.id, alert.title, error)
            refusal = Refusal(at=datetime.now(UTC), id=alert.id, title=alert.title, cause=str(error))
            record.refused, record.refusals = record.refused + 1, [refusal, *other_refusals][:_REFUSALS_KEPT]
            self._is_saved = False
            self.rest()
            return Receipt.REFUSED
        log.log(logging.DEBUG if alert.type == STILL_OPEN else logging.INFO, "%s took alert %s", self._name, alert.id)
        if other_refusals != record.refusals:
            record.refusals, self._is_saved = other_refusals, False
        self.rest()
        return Receipt.TAKEN

    def deliver(self, alert: Alert) -> None:
        while self.offer(alert) is Receipt.FAILED:
            pass

    def rest(self) -> None:
        """Reset the pause and clear any recorded failure, now that no alert is waiting for the destination."""
        self._pause = _FIRST_PAUSE_SECONDS
        if self._record.failing_since is not None or not self._is_saved:
            self._record.failing_since = self._record.cause = None
            self._save()

    def _save(self) -> None:
        self._is_saved = False
        with suppress(Unavailable):  # Failing to save the record must not cause an alert to be sent again.
            subscribers.note_delivery(self._store, self._name, self._record.model_dump_json())
            self._is_saved = True
