"""Events that arrive while a commit is under way share the next one, and so its round trips and its fsync."""

import asyncio
from collections.abc import Awaitable, Callable

_MOST_A_COMMIT = 1_000

Reasons = list[str | None]


class GroupCommit:
    def __init__(self, submit: Callable[[list[bytes]], Awaitable[Reasons]]) -> None:
        self._submit = submit
        self._open: tuple[list[bytes], asyncio.Task[Reasons]] | None = None
        self._turn = asyncio.Lock()

    async def submit(self, payload: bytes) -> str | None:
        """Return once the event is durable: None, or why it was rejected."""
        if self._open is None or len(self._open[0]) == _MOST_A_COMMIT:
            fresh: list[bytes] = []
            self._open = fresh, asyncio.create_task(self._commit(fresh))
        group, commit = self._open
        index = len(group)
        group.append(payload)
        return (await asyncio.shield(commit))[index]

    async def _commit(self, group: list[bytes]) -> Reasons:
        async with self._turn:
            if self._open is not None and self._open[0] is group:
                self._open = None
            return await self._submit(group)
