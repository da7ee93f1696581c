"""Opening the store for a command that reads."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import TYPE_CHECKING, Literal

import typer

from runfold.cli.flags import settings_of
from runfold.cli.text import say
from runfold.errors import InvalidInput, NotFound, Unavailable

if TYPE_CHECKING:
    from runfold.queries import Queries
    from runfold.store.store import Store

PATIENCE_SECONDS = 3


@contextmanager
def open_store(ctx: typer.Context, patience: float | None = PATIENCE_SECONDS) -> Iterator["Store"]:
    """With no broker there may be no other process to finish deriving, so this one does it first."""
    from runfold.pipeline.derive import backlog, settle
    from runfold.store.store import Store
    from runfold.upgrade import upgrade

    settings = settings_of(ctx)
    with Store.open(settings, upgrade) as store:
        if not settings.kafka_bootstrap_servers and backlog(store).marks:
            with suppress(Unavailable):  # A store that is full or read-only can still be read.
                settle(store, patience=patience)
            if backlog(store).marks:
                say("Some views are still catching up with the latest events.", "yellow")
        yield store


@contextmanager
def open_queries(
    ctx: typer.Context, at: str | None = None, patience: float | None = PATIENCE_SECONDS
) -> Iterator["Queries"]:
    from runfold.queries import Queries

    moment = None if at is None else _parsed_time(at)
    with open_store(ctx, patience) as store:
        yield Queries(store, moment)


@contextmanager
def suggesting(
    queries: "Queries", kind: Literal["workflow", "job", "dataset"], namespace: str, name: str
) -> Iterator[None]:
    """Add near matches to the error for an unknown name."""
    try:
        yield
    except NotFound as error:
        near = [(match.namespace, match.name) for match in queries.near_matches(kind, namespace, name)]
        if not near or (namespace, name) in near:
            raise
        raise NotFound(f"{error}. Did you mean: {', or '.join(map(shlex.join, near[:3]))}") from None


def _parsed_time(text: str) -> datetime:
    from runfold.events.timestamps import parse_time
    from runfold.rules.times import moment

    try:
        return moment(parse_time(text))
    except ValueError:
        raise InvalidInput("--at: expected an RFC 3339 time, such as 2026-03-01T06:00:00Z") from None
