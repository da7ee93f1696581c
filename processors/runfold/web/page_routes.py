"""Reads that exist for the page."""

from typing import Literal

from fastapi import APIRouter

from runfold.queries.context import PAGE
from runfold.store import feed
from runfold.views.changes import Change, ChangePage
from runfold.views.datasets import Direction
from runfold.web import view_routes
from runfold.web.backend import Served
from runfold.web.layout import Layout, layout_of
from runfold.web.parameters import Depth, Limit

router = APIRouter(tags=["Page"])


@router.get("/changes/recent")
def recent_changes(backend: Served, limit: Limit = PAGE) -> ChangePage:
    """The newest changes, oldest first."""
    backend.catch_up()
    page = feed.newest(backend.store, limit)
    items = [Change.model_validate_json(text) for _, text in page.changes]
    return ChangePage(items=items, next=page.next, more=page.next != page.head)


@router.get("/lineage/layout")
def lineage_layout(
    backend: Served,
    type: Literal["job", "dataset"],
    namespace: str,
    name: str,
    direction: Direction = "both",
    depth: Depth = 20,
) -> Layout:
    """The 200 nodes nearest to the start, placed from left to right, in pixels."""
    return layout_of(view_routes.lineage(backend, type, namespace, name, direction, depth))
