"""Work that repeats on a thread of its own, and outlasts outages."""

import logging
import threading
import time
from collections.abc import Callable
from typing import Self

from runfold.errors import RunfoldError

log = logging.getLogger(__name__)

RETRY_SECONDS = 0.5
DENIED_SECONDS = 5
"""How long to wait after Kafka has denied access. Only a person can fix that, so retrying sooner would not help."""
STUCK_SECONDS = 300
"""A loop that has not begun a new step for this long fails the health check."""
_REMINDER_SECONDS = 60
_LAST_STEP_SECONDS = 3


class Outage:
    """Logs trouble when it starts, once a minute while it lasts, and when it ends."""

    def __init__(self, activity: str) -> None:
        self._activity = activity
        self._logged_at = 0.0
        self.cause: str | None = None

    def report(self, error: Exception) -> None:
        expected = isinstance(error, RunfoldError)
        if self.cause is None or time.monotonic() - self._logged_at > _REMINDER_SECONDS:
            self._logged_at = time.monotonic()
            if expected:
                log.warning("%s waits: %s", self._activity, error)
            else:
                log.error("%s failed, and will be tried again", self._activity, exc_info=error)
        self.cause = str(error) if expected else type(error).__name__

    def clear(self) -> None:
        if self.cause is not None:
            log.info("%s goes on", self._activity)
            self.cause = None


class Background:
    """Calls `step` until the `with` block ends. A step returns how many seconds to rest."""

    def __init__(self, activity: str, step: Callable[[], float]) -> None:
        self.outage = Outage(activity)
        self._step = step
        self._woken = threading.Event()
        self._stopping = False
        self._turned_at = time.monotonic()
        self._thread = threading.Thread(target=self._repeat, name=activity, daemon=True)

    def is_alive(self) -> bool:
        return time.monotonic() - self._turned_at < STUCK_SECONDS

    def wake(self) -> None:
        self._woken.set()

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping = True
        self.wake()
        self._thread.join(_LAST_STEP_SECONDS)

    def _repeat(self) -> None:
        while not self._stopping:
            self._turned_at = time.monotonic()
            try:
                rest = self._step()
                self.outage.clear()
            except Exception as error:
                if not self._stopping:
                    self.outage.report(error)
                rest = RETRY_SECONDS
            if self._woken.wait(rest):
                self._woken.clear()
