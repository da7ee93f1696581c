"""`watch`."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated, get_args

import typer

from runfold.cli import cells, output
from runfold.cli.output import Cell, Styled, joined
from runfold.cli.reading import open_store
from runfold.cli.stopping import stop_on_signal
from runfold.cli.text import say
from runfold.errors import InvalidInput, NotFound, Unavailable

if TYPE_CHECKING:
    from runfold.store.store import Store
    from runfold.views.changes import Change, ChangeFilter, ChangePage, ChangeValue


def watch(
    ctx: typer.Context,
    types: Annotated[
        list[str] | None,
        typer.Option("--type", metavar="TYPE", help="Only this type, such as run.outcome. Repeatable."),
    ] = None,
    namespace: Annotated[
        str | None, typer.Option(metavar="PATTERN", help="Only in this namespace; * stands for any text.")
    ] = None,
    name: Annotated[str | None, typer.Option(metavar="PATTERN", help="Only this name; * stands for any text.")] = None,
    states: Annotated[
        list[str] | None,
        typer.Option("--state", metavar="STATE", help="Only changes to this outcome, state or level. Repeatable."),
    ] = None,
    after: Annotated[str | None, typer.Option(metavar="CURSOR", help="Start after this change's cursor.")] = None,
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
    from runfold.store import feed, subscribers
    from runfold.views.changes import ChangeFilter, ChangeType

    if not set(types or ()) <= set(get_args(ChangeType)):
        raise InvalidInput(f"--type: expected one of {', '.join(get_args(ChangeType))}")
    if from_start and after is not None:
        raise InvalidInput("Give --after or --from-start, not both")
    if forget:
        _forget(ctx, subscriber)
        return
    wanted = ChangeFilter.model_validate(
        {"type": types or [], "namespace": namespace, "name": name, "state": states or []}
    )
    with stop_on_signal() as stop, open_store(ctx) as store, ExitStack() as stack:
        if after is None and not from_start:
            after = feed.head(store) if subscriber is None else subscribers.position(store, subscriber)
        if follow:
            from runfold.ops.upkeep import upkeep_for_a_follower

            stack.enter_context(upkeep_for_a_follower(store))
        if follow and sys.stdout.isatty():
            say("Watching for changes. Press Ctrl-C to stop.")
        for page in _pages(store, wanted, after, subscriber, follow, stop):
            for change in page.items:
                if json:
                    output.as_json(change, one_line=True)
                else:
                    show_change(change)
            sys.stdout.flush()


def _forget(ctx: typer.Context, subscriber: str | None) -> None:
    from runfold.store import subscribers

    if subscriber is None:
        raise InvalidInput("--forget needs --subscriber NAME")
    with open_store(ctx) as store:
        if subscriber not in subscribers.positions(store):
            raise NotFound(f"There is no subscriber {subscriber!r}: `runfold status` lists them")
        subscribers.forget(store, subscriber)


def _pages(
    store: "Store",
    wanted: "ChangeFilter",
    after: str | None,
    subscriber: str | None,
    follow: bool,
    stop: threading.Event,
) -> Iterator["ChangePage"]:
    """A subscriber's position moves only once the caller is done with a page."""
    from runfold.queries import Queries
    from runfold.store import subscribers

    away = False
    while not stop.is_set():
        try:
            page = Queries(store).changes(wanted, after, 500, wait=0.5 if follow else 0)
            yield page
            moved, after, away = page.next != after, page.next, False
            if subscriber is not None and moved:
                subscribers.remember(store, subscriber, page.next)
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
        joined([subject.namespace and Styled(subject.namespace, "dim"), subject.name, subject.execution], " "),
        joined([before, _value(change.to)], ""),
        None if subject.run_id is None else Styled(subject.run_id, "dim"),
    ]
    output.line(joined(parts, "  "))


def _value(value: "ChangeValue") -> Cell:
    if isinstance(value, bool):
        return Styled("silent", "yellow") if value else "active"
    if isinstance(value, list):
        return cells.changes(value) or "none"
    if value is None:
        return "none"
    return cells.word(value if isinstance(value, str) else value.outcome or value.state)
