"""The feed: by polling or as server-sent events, and named subscribers' places in it."""

from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from typing import Annotated

from anyio import to_thread
from fastapi import APIRouter, Depends, Header, Query
from sse_starlette import EventSourceResponse, ServerSentEvent

from runfold.errors import NotFound, RunfoldError
from runfold.queries.context import PAGE
from runfold.store import feed, subscribers
from runfold.views.changes import ChangeFilter, ChangePage, ChangeType
from runfold.views.replies import Position
from runfold.web.backend import Served
from runfold.web.parameters import Limit

router = APIRouter(tags=["Changes"])

_STREAMED_PAGE = 100
_RECONNECT_MS = 1_000

After = Annotated[str | None, Query(description="A change's `cursor`, or 0 for the start of the feed.")]


async def _filter(
    type: Annotated[list[ChangeType] | None, Query()] = None,
    namespace: Annotated[str | None, Query(description="`*` stands for any text.")] = None,
    name: Annotated[str | None, Query(description="`*` stands for any text.")] = None,
    state: Annotated[list[str] | None, Query(description="What it changed to, in any letter case.")] = None,
) -> ChangeFilter:
    return ChangeFilter(type=type or [], namespace=namespace, name=name, state=state or [])


Wanted = Annotated[ChangeFilter, Depends(_filter)]


@router.get("/changes")
async def changes(
    backend: Served,
    wanted: Wanted,
    after: After = None,
    limit: Limit = PAGE,
    wait: Annotated[float, Query(ge=0, le=60, description="Seconds to wait for a change that matches.")] = 0,
) -> ChangePage:
    """With no `after`, from the oldest change kept."""
    if not wait:
        await to_thread.run_sync(backend.catch_up)
    async with aclosing(backend.feed.follow(wanted, after, limit, wait)) as pages:
        async for page in pages:
            if page.items:
                break
    return page


@router.get("/changes/head")
def head(backend: Served) -> Position:
    """The cursor that stands for now."""
    backend.catch_up()
    return Position(cursor=feed.head(backend.store))


@router.get(
    "/changes/stream",
    response_class=EventSourceResponse,
    status_code=200,
    responses={200: {"description": "Each event's `id` is a cursor, and its `data`, if it has any, is a Change."}},
)
async def stream(
    backend: Served, wanted: Wanted, after: After = None, last_event_id: Annotated[str | None, Header()] = None
) -> EventSourceResponse:
    """From `Last-Event-ID`, else from `after`, else from now."""
    start = last_event_id or after or (await to_thread.run_sync(head, backend)).cursor
    pages = backend.feed.follow(wanted, start, _STREAMED_PAGE)
    first = await anext(pages)  # While a 410 can still be sent.

    async def events(page: ChangePage) -> AsyncIterator[bytes]:
        # An error ends the stream. The subscriber reconnects, and is then told of it by a status code.
        async with aclosing(pages):
            yield ServerSentEvent(id=start, retry=_RECONNECT_MS).encode() + _events_of(page, start)
            position = page.next
            with suppress(RunfoldError):
                async for page in pages:
                    if page.next != position:
                        yield _events_of(page, position)
                        position = page.next

    return EventSourceResponse(events(first))


def _events_of(page: ChangePage, position: str) -> bytes:
    """The last `id` is the page's end, so that a subscriber keeps up even while nothing matches its filter."""
    events = [ServerSentEvent(change.model_dump_json(), id=change.cursor) for change in page.items]
    if page.next != (page.items[-1].cursor if page.items else position):
        events.append(ServerSentEvent(id=page.next))
    return b"".join(event.encode() for event in events)


@router.get("/subscriber")
def subscriber(backend: Served, name: str) -> Position:
    if (cursor := subscribers.positions(backend.store).get(name)) is None:
        raise NotFound(f"No subscriber is named {name!r}")
    return Position(cursor=cursor)


@router.put("/subscriber")
def remember_subscriber(backend: Served, name: str, cursor: str | None = None) -> Position:
    """With no `cursor`, a known subscriber stays where it is and a new one starts from now."""
    if cursor is None:
        backend.catch_up()
        return Position(cursor=subscribers.position(backend.store, name))
    subscribers.remember(backend.store, name, cursor)
    return Position(cursor=cursor)


@router.delete("/subscriber", status_code=204)
def forget_subscriber(backend: Served, name: str) -> None:
    subscribers.forget(backend.store, name)
