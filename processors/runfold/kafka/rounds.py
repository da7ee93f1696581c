"""A worker's derivation rounds. They run on a thread of their own, so that none holds up a lone event."""

import threading
import time
from collections.abc import Callable

from runfold.kafka.watermark import Watermark
from runfold.pipeline.background import Background
from runfold.pipeline.derive import KEYS_A_ROUND, derive
from runfold.storage.redis.store import Store

_BACKLOG = 2_000
"""A group this many records behind would soon derive the same views again."""
_REST = 0.1
_LONGEST_BUSY_REST = 5.0
_BACKLOG_REST = 15.0


class Rounds(Background):
    def __init__(self, store: Store, watermark: Watermark, may_ring: Callable[[], bool]) -> None:
        super().__init__("Deriving", self._run_if_due)
        self.has_folded = False
        """Set this after each batch: while events flow, rounds take at most a third of the time."""
        self.memory = threading.Lock()
        """Hold this through a long batch. It and a round each need most of a worker's memory."""
        self._store, self._watermark, self._may_ring = store, watermark, may_ring
        self._ended_at, self._took = time.monotonic(), 0.0

    def _run_if_due(self) -> float:
        rested = time.monotonic() - self._ended_at
        busy, self.has_folded = self.has_folded, False
        progress = self._watermark.progress()
        if progress.lag > _BACKLOG:
            if rested < max(9 * self._took, _BACKLOG_REST):
                return _REST
        elif busy and rested < min(2 * self._took, _LONGEST_BUSY_REST):
            return _REST
        with self.memory:
            started_at = time.monotonic()
            dirty_keys = derive(self._store, progress.watermark if self._may_ring() else None)
        self._ended_at = time.monotonic()
        self._took = self._ended_at - started_at
        return 0 if dirty_keys is not None and dirty_keys >= KEYS_A_ROUND else _REST
