"""Reads that exist for the page."""

from typing import Annotated

from fastapi import APIRouter

from runfold.engine.context import PAGE
from runfold.features.feed.models import Change, ChangePage
from runfold.features.lineage.queries import Walk
from runfold.features.parameters import Limit
from runfold.interfaces.http.backend import Served
from runfold.interfaces.http.layout import Layout, layout_of
from runfold.interfaces.http.parameters import from_the_url
from runfold.storage.redis import feed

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
