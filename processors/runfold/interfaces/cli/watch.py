"""`watch`."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from runfold.errors import InvalidInput, NoStore, Unavailable
from runfold.interfaces.cli import cells, output
from runfold.interfaces.cli.asking import asks
from runfold.interfaces.cli.framework import stop_on_signal
from runfold.interfaces.cli.output import Cell, Styled, joined, say
from runfold.interfaces.cli.reading import Source, open_source, open_store, uses_server

if TYPE_CHECKING:
    from runfold.queries.feed.models import Change, ChangePage, ChangeValue
    from runfold.queries.feed.queries import ChangeListing


@asks("feed.changes", without=("limit", "wait"))
def watch(
    ctx: typer.Context,
    asked: "ChangeListing",
    from_start: Annotated[bool, typer.Option("--from-start", help="Start at the oldest change kept.")] = False,
    subscriber: Annotated[
        str | None, typer.Option(metavar="NAME", help="Resume where this name stopped; the store remembers.")
    ] = None,
    forget: Annotated[bool, typer.Option("--forget", help="Drop the --subscriber's position, and exit.")] = False,
    follow: Annotated[bool, typer.Option(help="Wait for more at the end of the feed, or exit there.")] = True,
    json: Annotated[bool, typer.Option("--json", help="Print each change as a line of JSON.")] = False,
) -> None:
    """Print changes as they happen.

    Example: runfold watch --type run.outcome --state failed --state partly_failed --subscriber on-call
    """
    from runfold.queries.feed.states import unknown_state

    if doubt := unknown_state(asked.filter()):
        say(f"warning: This watch may never print anything: {doubt}.", "yellow")
    if from_start and asked.after is not None:
        raise InvalidInput("Give --after or --from-start, not both")
    if forget:
        _forget(ctx, subscriber)
        return
    asked.limit, asked.wait = 500, 0.5 if follow else 0
    opening = _following(ctx) if follow and not uses_server(ctx) else open_source(ctx, reads_views=not follow)
    with stop_on_signal() as stop, opening as source:
        if asked.after is None and not from_start:
            asked.after = (source.head() if subscriber is None else source.remember(subscriber)).cursor
        if follow and sys.stdout.isatty():
            say("Watching for changes. Press Ctrl-C to stop.")
        for page in _pages(source, asked, subscriber, follow, stop):
            for change in page.items:
                if json:
                    output.as_json(change, one_line=True)
                else:
                    show_change(change)
            sys.stdout.flush()


@contextmanager
def _following(ctx: typer.Context) -> Iterator[Source]:
    """Open the store for a watch, creating it if need be, since a watch may be started before the first event."""
    from runfold.services.queries import Queries
    from runfold.services.upkeep import upkeep_for_a_follower
    from runfold.storage.redis.connection import describe

    with ExitStack() as stack:
        try:
            store = stack.enter_context(open_store(ctx))
        except NoStore:
            store = stack.enter_context(open_store(ctx, create=True))
            say(f"There was no store, so this watches a new, empty one: {describe(store.settings)}", "yellow")
        stack.enter_context(upkeep_for_a_follower(store))
        yield Queries(store)


def _forget(ctx: typer.Context, subscriber: str | None) -> None:
    if subscriber is None:
        raise InvalidInput("--forget needs --subscriber NAME")
    with open_source(ctx, reads_views=False) as source:
        source.position(subscriber)  # A mistyped name is an error.
        source.forget(subscriber)


def _pages(
    source: Source, asked: "ChangeListing", subscriber: str | None, follow: bool, stop: threading.Event
) -> Iterator["ChangePage"]:
    """Yield pages of changes. A subscriber's position moves only once the caller has finished with a page."""
    away = False
    while not stop.is_set():
        try:
            page = source.changes(**vars(asked))
            yield page
            moved, asked.after, away = page.next != asked.after, page.next, False
            if subscriber is not None and moved:
                source.remember(subscriber, cursor=page.next)
            if not follow and not page.more:
                return
        except Unavailable as error:
            if not follow:
                raise
            if not away:
                say(f"{error}; trying again", "yellow")
            away = True
            stop.wait(1)


def show_change(change: "Change") -> None:
    subject = change.subject
    before = None if change.from_ is None else [_value(change.from_), " -> "]
    parts: list[Cell] = [
        Styled(str(cells.time(change.at)), "dim"),
        change.type.ljust(17),
        cells.subject(subject),
        joined([before, _value(change.to)], ""),
        None if subject.run_id is None else Styled(subject.run_id, "dim"),
    ]
    output.line(joined(parts, "  "))


def _value(value: "ChangeValue") -> Cell:
    from runfold.queries.feed.models import IncidentState
    from runfold.stages.datasets.schema_models import SchemaChange

    if isinstance(value, SchemaChange):
        used_by = joined(f"{one.name}.{one.column}" for one in value.used_by)
        return joined([joined(value.in_words()), used_by and [Styled("used by ", "bold red"), used_by]], "; ")
    if isinstance(value, IncidentState):
        return joined([cells.word(value.kind, "yellow"), value.level and cells.word(value.level, "red")])
    if isinstance(value, bool):
        return Styled("silent", "yellow") if value else "active"
    if isinstance(value, list):
        return cells.changes(value) or "none"
    if value is None:
        return "none"
    return cells.word(value if isinstance(value, str) else value.outcome or value.state)
