"""Events that arrive while a commit is under way share the next one, and so its round trips and its fsync."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

_MOST_A_COMMIT = 1_000
_ENOUGH_TO_SHARE = 24
"""Past this, more is gained by reading requests while a commit waits for the disk."""
_LONGEST_LINGER_SECONDS = 0.01

Reasons = list[str | None]


def _linger_after(commit_seconds: float) -> float:
    return min(commit_seconds, _LONGEST_LINGER_SECONDS)


class GroupCommit:
    """Busy senders post again as soon as they are answered. Left alone they would split into two groups that take
    turns, so a commit lingers for as many as the last one saw, though no longer than that one took.
    """

    def __init__(self, submit: Callable[[list[bytes]], Awaitable[Reasons]]) -> None:
        self._submit = submit
        self._open: tuple[list[bytes], asyncio.Task[Reasons]] | None = None
        self._turn = asyncio.Lock()
        self._waiting = 0
        """Senders who have no answer yet."""
        self._expected = 0
        self._all_came = asyncio.Event()
        self._linger_until = 0.0

    async def submit(self, payload: bytes) -> str | None:
        """Return once the event is durable: None, or why it was rejected."""
        if self._open is None or len(self._open[0]) == _MOST_A_COMMIT:
            fresh: list[bytes] = []
            self._open = fresh, asyncio.create_task(self._commit(fresh))
        group, commit = self._open
        index = len(group)
        group.append(payload)
        self._waiting += 1
        if self._waiting >= min(self._expected, _ENOUGH_TO_SHARE):
            self._all_came.set()
        return (await asyncio.shield(commit))[index]

    async def _commit(self, group: list[bytes]) -> Reasons:
        async with self._turn:
            with suppress(TimeoutError):
                async with asyncio.timeout(self._linger_until - time.monotonic()):
                    await self._all_came.wait()
            if self._open is not None and self._open[0] is group:
                self._open = None
            started_at = time.monotonic()
            try:
                return await self._submit(group)
            finally:
                now = time.monotonic()
                self._linger_until = now + _linger_after(now - started_at)
                self._expected, self._waiting = self._waiting, self._waiting - len(group)
                self._all_came.clear()
