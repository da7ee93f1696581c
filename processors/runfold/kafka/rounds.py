"""Sharing a worker's time between folding and derivation."""

import time

from runfold.kafka.horizon import Horizon
from runfold.pipeline.derive import MARKS_A_ROUND, derive
from runfold.store.store import Store

_BACKLOG = 2_000
"""A group this many records behind would soon derive the same views again."""
_SHORTEST_REST = 0.1
_QUIET_REST = 0.25
_BACKLOG_REST = 15.0
_LONGEST_BUSY_REST = 5.0


class Rounds:
    def __init__(self, store: Store, horizon: Horizon) -> None:
        self._store, self._horizon = store, horizon
        self._ended_at = time.monotonic()
        self._looked_at = 0.0
        self._took = 0.0
        self._marks: int | None = None
        self._folded = False

    def due_in(self) -> float:
        """Seconds until a round may run, if no events come."""
        if self._marks is not None and self._marks >= MARKS_A_ROUND and not self._folded:
            rest = 0.0
        else:
            rest = _QUIET_REST if self._marks == 0 and not self._folded else _SHORTEST_REST
        return max(0, max(self._ended_at + rest, self._looked_at + _SHORTEST_REST) - time.monotonic())

    def run_if_due(self, folded: bool, full: bool) -> None:
        """Call after each batch, even an empty one."""
        self._folded |= folded
        rested = time.monotonic() - self._ended_at
        if self.due_in() > 0 or (folded and rested < min(2 * self._took, _LONGEST_BUSY_REST)):
            return
        progress = self._horizon.progress()
        behind = full or progress.lag > _BACKLOG
        if behind and rested < max(9 * self._took, _BACKLOG_REST):
            self._looked_at = time.monotonic()
            return
        started_at = time.monotonic()
        self._marks = derive(self._store, progress.horizon)
        self._ended_at = time.monotonic()
        self._took, self._folded = self._ended_at - started_at, False
