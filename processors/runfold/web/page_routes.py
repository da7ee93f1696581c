"""Two reads that the page needs: the newest changes, and lineage laid out for drawing."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query

from runfold.queries.context import LARGEST_PAGE, PAGE
from runfold.store import feed
from runfold.views.changes import Change, ChangePage
from runfold.views.datasets import Direction
from runfold.web import view_routes
from runfold.web.backend import Served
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
