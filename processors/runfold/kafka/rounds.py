"""When a worker runs a derivation round, and in which of its processes."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from runfold.kafka.watermark import Watermark
from runfold.pipeline.background import Background
from runfold.pipeline.derive import KEYS_A_ROUND, backlog, derive
from runfold.storage.redis.store import Store

_BACKLOG = 2_000
"""A group this many records behind would soon derive the same views again, so it rests first."""
_REST, _BACKLOG_REST, _LONG_BACKLOG_REST = 0.1, 15, 60


class Rounds(Background):
    def __init__(
        self, store: Store, watermark: Watermark, may_ring: Callable[[], bool], is_its_turn: Callable[[], bool]
    ) -> None:
        super().__init__("Deriving", self._run_if_due)
        self._store, self._watermark, self._may_ring, self._is_its_turn = store, watermark, may_ring, is_its_turn
        self._resting_since = time.monotonic()

    def _run_if_due(self) -> float:
        if not self._is_its_turn():
            self._resting_since = time.monotonic()
            return _REST
        progress, rested = self._watermark.progress(), time.monotonic() - self._resting_since
        if progress.lag > _BACKLOG and rested < (_LONG_BACKLOG_REST if self._has_much_to_do() else _BACKLOG_REST):
            return _REST
        if self._run(progress.watermark if self._may_ring() else None) >= KEYS_A_ROUND:
            return 0
        self._resting_since = time.monotonic()
        return _REST

    def _has_much_to_do(self) -> bool:
        return backlog(self._store).dirty_keys > KEYS_A_ROUND

    def _run(self, watermark: int | None) -> int:
        return derive(self._store, watermark) or 0


class BacklogRounds(Rounds):
    """Those that long batches leave to do. They run in the folding process, and take turns with them in its memory."""

    def __init__(self, store: Store, watermark: Watermark, may_ring: Callable[[], bool]) -> None:
        super().__init__(store, watermark, may_ring, lambda: self.are_due)
        self.are_due = False
        self._memory = threading.Lock()

    @contextmanager
    def after_long_batch(self) -> Iterator[None]:
        with self._memory:
            self.are_due = True
            yield

    def _run(self, watermark: int | None) -> int:
        with self._memory:
            dirty_keys = super()._run(watermark)
            self.are_due = dirty_keys >= KEYS_A_ROUND or self._has_much_to_do()
        return dirty_keys
