"""Reads that exist for the page."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query

from runfold.pipeline import wall_clock
from runfold.queries.context import LARGEST_PAGE, PAGE, Context
from runfold.store import feed
from runfold.store.reads import reader
from runfold.views.changes import Change, ChangePage
from runfold.views.common import Page
from runfold.views.datasets import Direction
from runfold.web import view_routes
from runfold.web.backend import Served
from runfold.web.hidden_failures import HiddenFailure, hidden_failures
from runfold.web.layout import Layout, layout_of
from runfold.web.parameters import Limit

router = APIRouter(tags=["Page"])


@router.get("/changes/recent")
def recent_changes(backend: Served, limit: Limit = PAGE) -> ChangePage:
    """The newest changes, oldest first."""
    backend.catch_up()
    store = backend.store
    head = feed.sequence_of(feed.head(store))
    # A stream entry's id is the cursor of its last change.
    before = store.command("XREVRANGE", store.key("feed"), max(head - limit, 0), "-", "COUNT", 1)
    page = feed.read(store, before[0][0].decode() if before else None, LARGEST_PAGE)
    newest = page.changes[-limit:]
    while page.changes and feed.sequence_of(page.next) < head:
        page = feed.read(store, page.next, LARGEST_PAGE)
        newest = (newest + page.changes)[-limit:]
    items = [Change.model_validate_json(text) for _, text in newest]
    return ChangePage(items=items, next=page.next, more=page.next != page.head)


@router.get("/overview/failed-tasks")
def failed_tasks(backend: Served) -> Page[HiddenFailure]:
    """Workflows that completed with a failed task, newest first, as far as the 500 newest failed runs show."""
    backend.catch_up()
    context = Context(reader(backend.store), backend.store.policies(), wall_clock.now())
    return Page[HiddenFailure](items=context.read.run(hidden_failures(context)), next=None)


@router.get("/lineage/layout")
def lineage_layout(
    backend: Served,
    type: Literal["job", "dataset"],
    namespace: str,
    name: str,
    direction: Direction = "both",
    depth: Annotated[int, Query(ge=0, description="In job hops.")] = 20,
) -> Layout:
    """The 200 nodes nearest to the start, placed from left to right, in pixels."""
    return layout_of(view_routes.lineage(backend, type, namespace, name, direction, depth))
