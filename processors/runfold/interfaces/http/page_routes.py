"""The reads that exist for the page."""

import re
from dataclasses import replace
from typing import Annotated, Any, Literal

import fastapi
from fastapi import APIRouter, Request

from runfold.callers import Role
from runfold.engine.context import PAGE
from runfold.engine.queries import Query
from runfold.interfaces.http.access import needs
from runfold.interfaces.http.backend import Served, add_route, from_the_url
from runfold.interfaces.http.identity import WRITE
from runfold.interfaces.http.layout import Layout, column_layout, lineage_layout
from runfold.interfaces.http.reading import Read
from runfold.queries.columns.queries import ColumnWalk
from runfold.queries.feed.models import Change, ChangePage
from runfold.queries.inventories.queries import compared_records
from runfold.queries.journals.paging import job_journals, journal_steps
from runfold.queries.lineage.queries import Walk
from runfold.queries.parameters import Limit
from runfold.queries.rows import queries as rows
from runfold.queries.runs.explained import explained_run
from runfold.queries.schemas.changes import schema_changes
from runfold.queries.triage.board import board, failing_jobs
from runfold.queries.triage.scopes import levels, scopes
from runfold.queries.triage.tries import run_reasons, task_tries
from runfold.storage.redis import feed
from runfold.views import View

router = APIRouter(tags=["Page"])

_QUERIES: list[Query[..., Any]] = [
    board,
    failing_jobs,
    explained_run,
    rows.job_rows,
    rows.workflow_rows,
    rows.run_rows,
    rows.dataset_rows,
    rows.partition_rows,
    rows.judged_job,
    rows.judged_dataset,
    rows.dataset_columns,
    rows.node_mutes,
    schema_changes,
    run_reasons,
    task_tries,
    journal_steps,
    job_journals,
    compared_records,
    scopes,
    levels,
]
for declared in _QUERIES:
    add_route(router, declared, name=re.sub("[/-]", "_", declared.path))

GraphPage = Annotated[int, fastapi.Query(ge=0, description="Which of the start's neighbours to draw, if it has many.")]


class Access(View):
    writing: Literal["open", "token", "closed"]
    """What the caller needs in order to mute or correct: nothing more, the write token, or another role."""
    name: str | None
    """The person or the named token."""
    roles: list[Role]
    owners: list[str]
    """The owners that an operator is limited to. An empty list sets no limit."""
    teams: list[str]
    """The owners that the caller belongs to."""
    signed_in: bool
    """The caller has a session, and can sign out."""


@router.get("/access", openapi_extra=needs("read"))
async def access(request: Request) -> Access:
    """Say who the caller is, and what they may do."""
    caller = request.user
    may_use_write_token = caller.name is None and WRITE in request.app.state.identities.simple_tokens
    return Access(
        writing="open" if "operate" in caller.roles else "token" if may_use_write_token else "closed",
        name=caller.name,
        roles=sorted(caller.roles),
        owners=caller.owners,
        teams=caller.teams,
        signed_in=caller.credential is not None and "authorization" not in request.headers,
    )


@router.get("/changes/recent", openapi_extra=needs("read"))
async def recent_changes(request: Request, backend: Served, limit: Limit = PAGE) -> ChangePage:
    """List the newest changes, oldest first."""

    def answer(read: Read) -> ChangePage:
        backend.catch_up(read.asked_at)
        page = feed.newest(backend.store, limit)
        items = [Change.model_validate_json(text) for _, text in page.changes]
        return ChangePage(items=items, next=page.next, more=page.next != page.head)

    return await backend.readers.run(request, answer)


@router.get("/lineage/layout", name="lineage_layout", openapi_extra=needs("read"))
async def lineage(
    request: Request, backend: Served, asked: Annotated[Walk, from_the_url(Walk, also=["page"])], page: GraphPage = 0
) -> Layout:
    """Lay out a lineage graph of at most 200 nodes, from left to right, in pixels."""

    def answer(read: Read) -> Layout:
        # Each side is walked apart, so that thousands of readers cannot use up the limit before upstream is done.
        walks = [replace(asked, direction="downstream" if side else "upstream") for side in asked.sides]
        queries = backend.queries(read)
        layout = lineage_layout([queries.lineage(**vars(walk)) for walk in walks], page)
        if asked.as_of is None:
            verdicts = rows.node_verdicts(queries, [box.node for box in layout.boxes], at=asked.at)
            for box, verdict in zip(layout.boxes, verdicts, strict=True):
                box.verdict = verdict
        return layout

    return await backend.readers.run(request, answer)


@router.get("/columns/layout", name="columns_layout", openapi_extra=needs("read"))
async def columns(
    request: Request,
    backend: Served,
    asked: Annotated[ColumnWalk, from_the_url(ColumnWalk, also=["page"])],
    page: GraphPage = 0,
) -> Layout:
    """Lay out a column's lineage, with at most 200 nodes, from left to right, in pixels."""
    return await backend.readers.run(
        request, lambda read: column_layout(backend.queries(read).columns(**vars(asked)), page)
    )
