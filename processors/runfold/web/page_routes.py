"""Reads that exist for the page."""

from typing import Annotated

from fastapi import APIRouter

from runfold.queries.context import PAGE
from runfold.queries.lineage import Walk
from runfold.queries.parameters import Limit
from runfold.store import feed
from runfold.views.changes import Change, ChangePage
from runfold.web.backend import Served
from runfold.web.layout import Layout, layout_of
from runfold.web.parameters import from_the_url

router = APIRouter(tags=["Page"])


@router.get("/changes/recent")
def recent_changes(backend: Served, limit: Limit = PAGE) -> ChangePage:
    """The newest changes, oldest first."""
    backend.catch_up()
    page = feed.newest(backend.store, limit)
    items = [Change.model_validate_json(text) for _, text in page.changes]
    return ChangePage(items=items, next=page.next, more=page.next != page.head)


@router.get("/lineage/layout")
def lineage_layout(backend: Served, asked: Annotated[Walk, from_the_url(Walk)]) -> Layout:
    """The 200 nodes nearest to the start, placed from left to right, in pixels."""
    return layout_of(backend.queries().lineage(**vars(asked)))
