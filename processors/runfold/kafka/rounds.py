"""Deciding when a worker runs a derivation round."""

import time
from collections.abc import Callable

from runfold.kafka.watermark import Watermark
from runfold.pipeline.background import Background
from runfold.pipeline.derive import KEYS_A_ROUND, derive
from runfold.storage.redis.store import Store

_BACKLOG = 2_000
"""A group that is more than this many records behind would soon derive the same views again, so it rests for longer."""
_REST_SECONDS, _BACKLOG_REST_SECONDS = 0.1, 2
_BUSY_KEYS, _BUSY_REST_SECONDS = 20, 0.3
"""A round's round trips cost the same however few keys share them, so under steady traffic rounds rest for longer."""
_SHORT_DEFERRAL_SECONDS, _LONG_DEFERRAL_SECONDS = 30, 300
_SLOWEST_EVENTS_A_SECOND = 1_000


def longest_deferral(lag: int) -> float:
    """Return for how many seconds a group that fell `lag` records behind may put off its jobs and datasets.

    Deriving them during a backlog is work that has to be done again. A long backlog leaves them out of date anyway, so
    they wait about as long as a slow worker would take to fold it.
    """
    return min(max(lag / _SLOWEST_EVENTS_A_SECOND, _SHORT_DEFERRAL_SECONDS), _LONG_DEFERRAL_SECONDS)


class Rounds(Background):
    """Runs full rounds one after another, and rests after a round that found less to do."""

    def __init__(self, store: Store, watermark: Watermark, may_ring: Callable[[], bool]) -> None:
        super().__init__("Deriving", self._run_if_due)
        self._store, self._watermark, self._may_ring = store, watermark, may_ring
        self._resting_since = self._all_derived_at = time.monotonic()
        self._greatest_lag = 0
        """The furthest that the group has been behind since everything was last derived."""

    def _run_if_due(self) -> float:
        progress, now = self._watermark.progress(), time.monotonic()
        is_behind = progress.lag > _BACKLOG
        if is_behind and now - self._resting_since < _BACKLOG_REST_SECONDS:
            return _REST_SECONDS
        self._greatest_lag = max(self._greatest_lag, progress.lag)
        defers = is_behind and now - self._all_derived_at < longest_deferral(self._greatest_lag)
        watermark = progress.watermark if self._may_ring() else None
        if (taken := derive(self._store, watermark, more_to_come=defers) or 0) >= KEYS_A_ROUND:
            return 0
        self._resting_since = time.monotonic()
        if not defers:
            self._all_derived_at, self._greatest_lag = self._resting_since, 0
        return _BUSY_REST_SECONDS if taken >= _BUSY_KEYS else _REST_SECONDS
