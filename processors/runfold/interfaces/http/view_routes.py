"""A route for each declared view, the export and the archived events."""

import re
from itertools import islice
from typing import Annotated

from fastapi import APIRouter
from starlette.responses import StreamingResponse

from runfold.interfaces.http.backend import Served, add_route, from_the_url
from runfold.interfaces.http.bodies import JSON_LINES
from runfold.queries.deployment.queries import WhichEvents
from runfold.queries.parameters import Judged
from runfold.queries.registry import Views, queries_of

router = APIRouter(tags=["Views"])

_LINES_A_PIECE = 200
_EXPORT_SETTLING_SECONDS = 30


for declared in queries_of(Views).values():
    add_route(router, declared, name=re.sub("[/-]", "_", declared.path))


@router.get("/export", response_class=StreamingResponse, responses={200: {"content": {JSON_LINES: {}}}})
def export(backend: Served, asked: Annotated[Judged, from_the_url(Judged)]) -> StreamingResponse:
    """Every view as JSON Lines. A failure on the way breaks the connection, so a part never passes for the whole."""
    lines = backend.queries(_EXPORT_SETTLING_SECONDS).export(at=asked.at)
    return StreamingResponse(iter(lambda: b"".join(islice(lines, _LINES_A_PIECE)), b""), media_type=JSON_LINES)


@router.get("/events", response_class=StreamingResponse, responses={200: {"content": {JSON_LINES: {}}}})
def events(backend: Served, asked: Annotated[WhichEvents, from_the_url(WhichEvents)]) -> StreamingResponse:
    """Archived events as JSON Lines, by eventTime and without their secrets."""
    return StreamingResponse(backend.queries(reads_views=False).events(**vars(asked)), media_type=JSON_LINES)
