"""Showing how far an upgrade has got: as a bar on a terminal, and otherwise in the log."""

import logging
import sys
import threading
import time
from typing import Self

from rich import progress
from rich.console import Console

from runfold.errors import Unavailable

log = logging.getLogger(__name__)

_LOG_EVERY_SECONDS = 5


class Progress:
    """Reports an upgrade's progress. It logs at the warning level, since commands show nothing lower."""

    def __init__(self, new_format: int, stop: threading.Event | None) -> None:
        self._format, self._stop = new_format, stop
        self._bar = progress.Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty())
        self._task = self._bar.add_task("", visible=False)
        self._step, self._logged_at = "", 0.0

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        self._bar.stop()
        if failure is None:
            log.warning("The store is now in format %d", self._format)
        else:
            log.warning("The upgrade has stopped, and goes on when Runfold next opens the store")

    def report(self, step: str, done: int = 0, total: int | None = None) -> None:
        if self._stop is not None and self._stop.is_set():
            raise Unavailable("Stopped before the store was upgraded")
        text, is_new = f"Upgrading the store to format {self._format}: {step}", step != self._step
        if is_new:
            self._bar.remove_task(self._task)
            self._task, self._step = self._bar.add_task(text, total=total), step
        self._bar.update(self._task, completed=done, total=total)
        if self._bar.disable and (is_new or time.monotonic() - self._logged_at > _LOG_EVERY_SECONDS):
            self._logged_at = time.monotonic()
            log.warning("%s%s", text, f", {done:,} of {total:,}" if total else f", {done:,}" if done else "")
