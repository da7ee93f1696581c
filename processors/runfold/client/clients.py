"""The two clients."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Generator, Iterator
from typing import Self, Unpack

import httpx

from runfold.client.calls import Call, Reply, Server
from runfold.client.endpoints import Arguments, Endpoints
from runfold.client.publishing import Publication
from runfold.client.subscribing import Steps, Wanted, follow, starting_point
from runfold.errors import Unavailable
from runfold.views.changes import Change
from runfold.views.common import Item, Page


class Client(Endpoints):
    """The address and tokens default to RUNFOLD_URL, RUNFOLD_READ_TOKEN and RUNFOLD_WRITE_TOKEN. Thread-safe."""

    def __init__(
        self,
        url: str | None = None,
        *,
        read_token: str | None = None,
        write_token: str | None = None,
        timeout: float = 60,
    ) -> None:
        self._server = Server(url, read_token, write_token, timeout)
        self._http = httpx.Client(**self._server.options())

    def publish(self, events: object) -> int:
        """Store one event or any iterable of them, and return how many.

        An event is a dict, JSON as bytes or text, or an openlineage-python event. If any is rejected, the rest are
        still stored before `EventsRejected` is raised.
        """
        publication = Publication(events)
        for batch in publication.batches():
            publication.note(self._send(batch))
        return publication.accepted()

    def each(
        self, listing: Callable[Arguments, Page[Item]], /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Iterator[Item]:
        """The items of every page: `client.each(client.runs, outcome="failed")`."""
        while True:
            page = listing(*args, **kwargs)
            yield from page.items
            if page.next is None:
                return
            kwargs["cursor"] = page.next

    def subscribe(
        self, *, after: str | None = None, subscriber: str | None = None, **wanted: Unpack[Wanted]
    ) -> Generator[Change, None, None]:
        """Every change that matches `type`, `namespace`, `name` and `state`, through any outage, for good.

        It starts from `after`, else from where the store remembers `subscriber`, else from this call. A change
        counts as handled when the next is asked for.
        """
        start = starting_point(wanted, after, subscriber)
        return self._take(follow(wanted, start if isinstance(start, str) else self._send(start).cursor, subscriber))

    def _take(self, steps: Steps[None]) -> Generator[Change, None, None]:
        reply: object = None
        while True:
            match steps.send(reply):
                case Change() as change:
                    yield change
                case Call() as call:
                    try:
                        reply = self._send(call)
                    except Unavailable as error:
                        reply = error
                case pause:
                    time.sleep(pause)

    def _send(self, call: Call[Reply]) -> Reply:
        try:
            return self._server.answer(call, self._http.request(**self._server.request(call)))
        except httpx.RequestError as error:
            raise self._server.unreachable(error) from None

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(Endpoints):
    """`Client` for asyncio."""

    def __init__(
        self,
        url: str | None = None,
        *,
        read_token: str | None = None,
        write_token: str | None = None,
        timeout: float = 60,
    ) -> None:
        self._server = Server(url, read_token, write_token, timeout)
        self._http = httpx.AsyncClient(**self._server.options())

    async def publish(self, events: object) -> int:
        """See `Client.publish`."""
        publication = Publication(events)
        for batch in publication.batches():
            publication.note(await self._send(batch))
        return publication.accepted()

    async def each(
        self, listing: Callable[Arguments, Awaitable[Page[Item]]], /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> AsyncIterator[Item]:
        """See `Client.each`."""
        while True:
            page = await listing(*args, **kwargs)
            for item in page.items:
                yield item
            if page.next is None:
                return
            kwargs["cursor"] = page.next

    async def subscribe(
        self, *, after: str | None = None, subscriber: str | None = None, **wanted: Unpack[Wanted]
    ) -> AsyncGenerator[Change, None]:
        """See `Client.subscribe`. Here, "now" is when the first change is asked for."""
        start = starting_point(wanted, after, subscriber)
        steps = follow(wanted, start if isinstance(start, str) else (await self._send(start)).cursor, subscriber)
        reply: object = None
        while True:
            match steps.send(reply):
                case Change() as change:
                    yield change
                case Call() as call:
                    try:
                        reply = await self._send(call)
                    except Unavailable as error:
                        reply = error
                case pause:
                    await asyncio.sleep(pause)

    async def _send(self, call: Call[Reply]) -> Reply:
        try:
            return self._server.answer(call, await self._http.request(**self._server.request(call)))
        except httpx.RequestError as error:
            raise self._server.unreachable(error) from None

    async def aclose(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
