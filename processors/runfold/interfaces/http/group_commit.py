"""Events that arrive while a commit is under way share the next one, and so its round trips and its disk syncs."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

_MOST_A_COMMIT = 1_000
_ENOUGH_TO_SHARE = 24
"""Past this, more is gained by reading requests while a commit waits for the disk."""
_LONGEST_LINGER_SECONDS = 0.01

Reasons = list[str | None]
"""For each event, None if it was accepted, or else why it was rejected."""


def _linger_after(commit_seconds: float) -> float:
    return min(commit_seconds, _LONGEST_LINGER_SECONDS)


class GroupCommit:
    """Commits single events in groups, one group at a time.

    Busy senders post again as soon as they are answered. Left alone they would split into two groups that take turns.
    So a commit lingers until as many senders wait as the last commit saw, though for no longer than that commit took.
    """

    def __init__(self, submit: Callable[[list[bytes]], Awaitable[Reasons]]) -> None:
        self._submit = submit
        self._waiting: list[tuple[bytes, asyncio.Future[str | None]]] = []
        self._committer: asyncio.Task[None] | None = None
        self._expected_senders = 0
        self._all_came = asyncio.Event()
        self._linger_until = 0.0

    def submit(self, payload: bytes) -> asyncio.Future[str | None]:
        """Queue an event. The result comes once it is durable: None, or why it was rejected."""
        answer = asyncio.get_running_loop().create_future()
        self._waiting.append((payload, answer))
        if len(self._waiting) >= self._expected_senders:
            self._all_came.set()
        if self._committer is None:
            self._committer = asyncio.create_task(self._commit_while_any_wait())
        return answer

    async def _commit_while_any_wait(self) -> None:
        try:
            while self._waiting:
                if len(self._waiting) < self._expected_senders:
                    await self._linger()
                await self._commit_next_group()
        finally:
            self._committer = None

    async def _linger(self) -> None:
        self._all_came.clear()
        with suppress(TimeoutError):
            async with asyncio.timeout(self._linger_until - time.monotonic()):
                await self._all_came.wait()

    async def _commit_next_group(self) -> None:
        group, self._waiting = self._waiting[:_MOST_A_COMMIT], self._waiting[_MOST_A_COMMIT:]
        started_at = time.monotonic()
        try:
            reasons = await self._submit([payload for payload, _ in group])
        except Exception as error:
            for _, answer in group:
                if not answer.done():
                    answer.set_exception(error)
        else:
            for (_, answer), reason in zip(group, reasons, strict=True):
                if not answer.done():  # Its sender may have been told to try again.
                    answer.set_result(reason)
        now = time.monotonic()
        self._linger_until = now + _linger_after(now - started_at)
        self._expected_senders = min(len(group) + len(self._waiting), _ENOUGH_TO_SHARE)
