"""One thread watches the feed for all subscribers, so an idle one holds neither a thread nor a Redis connection."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import suppress

from anyio import CapacityLimiter, to_thread

from runfold.errors import RunfoldError, Unavailable
from runfold.queries.feed.models import ChangeFilter, ChangePage
from runfold.services.queries import change_page
from runfold.storage.redis import feed
from runfold.storage.redis.store import Store

_LOOK_EVERY_SECONDS = 0.25
"""A new change ends the wait at once. Only a lost tail, or the order to stop, takes this long to notice."""


class FeedWatch:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._moved = asyncio.Event()
        self._awaited = asyncio.Event()
        """With no subscriber, following each move would only slow the commits that make them."""
        self._reading_threads = CapacityLimiter(4)
        self._closed = False

    def close(self) -> None:
        """End the watch and all that follow it. Any thread may call this."""
        self._closed = True

    def wake(self) -> None:
        """Have an idle watch see that it is closed. Only the event loop may call this."""
        self._awaited.set()

    async def watch(self) -> None:
        own_thread = CapacityLimiter(1)
        head: str | None = None
        while not self._closed:
            if not self._awaited.is_set():
                await self._awaited.wait()
                continue
            seen = head
            try:
                head = await to_thread.run_sync(self._head_after, seen, limiter=own_thread)
            except RunfoldError:
                head = None
                await asyncio.sleep(_LOOK_EVERY_SECONDS)
            if head != seen:
                self._moved.set()
                self._moved = asyncio.Event()
                self._awaited.clear()
        self._moved.set()

    def _head_after(self, seen: str | None) -> str:
        if seen is not None:
            feed.wait(self._store, seen, _LOOK_EVERY_SECONDS)
        return feed.head(self._store)

    def _page(self, wanted: ChangeFilter, after: str | None, limit: int) -> ChangePage:
        if self._closed:  # Hundreds of subscribers may be in line for a thread.
            raise Unavailable("The server is stopping")
        return change_page(self._store, wanted, after, limit)

    async def follow(
        self, wanted: ChangeFilter, after: str | None, limit: int, seconds: float | None = None
    ) -> AsyncGenerator[ChangePage, None]:
        """Yield one page at once, then one whenever the feed may have moved, for about `seconds` or for good.

        The next page is read only when it is asked for, so a slow subscriber costs one page.
        """
        now = asyncio.get_running_loop().time
        deadline = None if seconds is None else now() + seconds
        while True:
            moved = self._moved  # Taken before the read, so that a change just after it is not slept through.
            page = await to_thread.run_sync(self._page, wanted, after, limit, limiter=self._reading_threads)
            yield page
            after = page.next
            if not page.more and not self._closed:
                self._awaited.set()
                with suppress(TimeoutError):
                    async with asyncio.timeout_at(deadline):
                        await moved.wait()
            if self._closed or (deadline is not None and now() >= deadline):
                return
