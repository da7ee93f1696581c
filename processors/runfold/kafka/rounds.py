"""When a worker runs a derivation round."""

import time
from collections.abc import Callable

from runfold.kafka.watermark import Watermark
from runfold.pipeline.background import Background
from runfold.pipeline.derive import KEYS_A_ROUND, derive
from runfold.storage.redis.store import Store

_BACKLOG = 2_000
"""A group that is this many records behind would soon derive the same views again, so it rests for longer."""
_REST_SECONDS, _BACKLOG_REST_SECONDS = 0.1, 2


class Rounds(Background):
    """Runs full rounds one after another, and rests after a round that found less to do."""

    def __init__(self, store: Store, watermark: Watermark, may_ring: Callable[[], bool]) -> None:
        super().__init__("Deriving", self._run_if_due)
        self._store, self._watermark, self._may_ring = store, watermark, may_ring
        self._resting_since = time.monotonic()

    def _run_if_due(self) -> float:
        progress = self._watermark.progress()
        if progress.lag > _BACKLOG and time.monotonic() - self._resting_since < _BACKLOG_REST_SECONDS:
            return _REST_SECONDS
        if (derive(self._store, progress.watermark if self._may_ring() else None) or 0) >= KEYS_A_ROUND:
            return 0
        self._resting_since = time.monotonic()
        return _REST_SECONDS
