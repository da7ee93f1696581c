"""The right to do something that only one process may do at a time. `lua/prelude.lua` has its keys."""

import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Self

from runfold.errors import RunfoldError, Unavailable
from runfold.storage.redis.store import Store

_RENEWALS_A_TERM = 6


class Lease:
    """A named right with a time limit.

    A holder may lose the lease at any moment, so pass `token` to each script that only the holder may run.
    """

    def __init__(self, store: Store, name: str, term_ms: int) -> None:
        self.store, self.name, self.term_ms = store, name, term_ms
        self.token = secrets.token_hex(8)
        self.is_lost = False
        """Whether the last attempt to take the lease failed, or a background renewal has since found it gone."""

    def take(self, by_force: bool = False) -> bool:
        self.is_lost = not self._call("seize" if by_force else "take", self.term_ms)
        return not self.is_lost

    def renew(self) -> bool:
        return self._call("renew", self.term_ms)

    def give_up(self, free_after_ms: int = 0) -> None:
        with suppress(Unavailable):  # If Redis is unreachable, the lease lapses by itself.
            self._call("give up", free_after_ms)

    @contextmanager
    def renewing(self, as_long_as: Callable[[], bool] = lambda: True) -> Iterator[None]:
        """Renew the lease on a thread during the block, so that a dead holder loses it soon but a slow one keeps it."""
        ended = threading.Event()

        def renew() -> None:
            while not (ended.wait(self.term_ms / 1000 / _RENEWALS_A_TERM) or self.is_lost) and as_long_as():
                with suppress(RunfoldError):
                    if not self.renew() and not ended.is_set():
                        self.is_lost = True

        threading.Thread(target=renew, name=f"The {self.name} lease", daemon=True).start()
        try:
            yield
        finally:
            ended.set()

    @contextmanager
    def held(self) -> Iterator[Self]:
        """Renew the lease during the block, and then give it up."""
        try:
            with self.renewing():
                yield self
        finally:
            self.give_up()

    def _call(self, action: str, milliseconds: int) -> bool:
        return bool(self.store.call("lease", action, self.name, self.token, milliseconds))
