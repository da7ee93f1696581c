"""When a worker runs a derivation round."""

import time
from collections.abc import Callable

from runfold.kafka.watermark import Watermark
from runfold.pipeline.background import Background
from runfold.pipeline.derive import KEYS_A_ROUND, derive
from runfold.storage.redis.store import Store

_BACKLOG = 2_000
"""A group this many records behind would soon derive the same views again."""
_REST = 0.1
_BACKLOG_REST = 15.0


class Rounds(Background):
    def __init__(self, store: Store, watermark: Watermark, may_ring: Callable[[], bool]) -> None:
        super().__init__("Deriving", self._run_if_due)
        self._store, self._watermark, self._may_ring = store, watermark, may_ring
        self._ended_at, self._took = time.monotonic(), 0.0

    def _run_if_due(self) -> float:
        started_at, progress = time.monotonic(), self._watermark.progress()
        if progress.lag > _BACKLOG and started_at - self._ended_at < max(9 * self._took, _BACKLOG_REST):
            return _REST
        dirty_keys = derive(self._store, progress.watermark if self._may_ring() else None)
        self._ended_at = time.monotonic()
        self._took = self._ended_at - started_at
        return 0 if dirty_keys is not None and dirty_keys >= KEYS_A_ROUND else _REST
