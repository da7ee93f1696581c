"""The commands that keep running: `serve`, `worker`, `notify` and `mcp`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from runfold.errors import InvalidInput
from runfold.interfaces.cli.flags import flags_given, settings_of
from runfold.interfaces.cli.framework import stop_on_signal
from runfold.interfaces.cli.output import say
from runfold.interfaces.cli.reading import answer, open_store, store_settings

if TYPE_CHECKING:
    from runfold.settings import Settings

Host = Annotated[str, typer.Option("--host", metavar="HOST", help="The address to listen on.")]


def _start(settings: "Settings") -> "Settings":
    from runfold.services.logs import configure_logging

    configure_logging(settings)
    return settings


def serve(
    ctx: typer.Context,
    host: Host = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65_535, metavar="N", help="The port to listen on.")] = 8080,
) -> None:
    """Serve the page and the HTTP API, which also takes events.

    Anywhere but on loopback, it needs named tokens, sign-in, or a read token and a write token.

    Example: runfold serve --port 8080
    """
    from runfold.interfaces.http import server

    # RUNFOLD_URL may well name this very server.
    server.serve(_start(store_settings(ctx) if "url" in flags_given(ctx) else settings_of(ctx)), host, port)


def worker(
    ctx: typer.Context,
    host: Host = "127.0.0.1",
    port: Annotated[
        int | None, typer.Option(min=0, max=65_535, metavar="N", help="Serve health checks and metrics on this port.")
    ] = None,
    role: Annotated[
        Literal["fold", "derive", "archive"] | None, typer.Option(help="Run this role alone, and not all three.")
    ] = None,
) -> None:
    """Process events from Kafka, update the views, and archive the events.

    Example: runfold worker --kafka-bootstrap-servers localhost:9092
    """
    with stop_on_signal() as stop:
        from runfold.services.worker import run_worker

        run_worker(_start(store_settings(ctx)), stop, None if port is None else (host, port), role=role)


def _test_alerts(ctx: typer.Context, file: Path) -> bool:
    """Say how each destination took a test message. Return whether all did."""
    from runfold.interfaces.alerts.config import read_rules
    from runfold.interfaces.alerts.trial import send_tests
    from runfold.interfaces.alerts.unmatched import unmatched_rules

    store_settings(ctx)  # A wrong setting should stop the command before it pages anyone.
    rules, all_took_it = read_rules(file), True
    for name, problem in send_tests(rules):
        say(f"{name} did not take the test. {problem}" if problem else f"{name} took the test", problem and "red")
        all_took_it &= problem is None
    with open_store(ctx, create=True) as store:
        for line in unmatched_rules(store, rules):
            say(f"note: {line}", "yellow")
    return all_took_it


def notify(
    ctx: typer.Context,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Rules, in TOML.")],
    test: Annotated[bool, typer.Option("--test", help="Send each destination a test message, and stop.")] = False,
) -> None:
    """Send incidents and changes to pagers, chat, e-mail and webhooks.

    With --test it also points out rules that match nothing, and exits with 1 if a destination fails.

    Example: runfold notify alerts.toml
    """
    if test:
        raise typer.Exit(0 if _test_alerts(ctx, file) else 1)
    with stop_on_signal() as stop:
        from runfold.interfaces.alerts.notify import run_notify

        run_notify(_start(store_settings(ctx)), file, stop)


def mcp(ctx: typer.Context) -> None:
    """Serve the reading queries to an assistant, as MCP tools on standard input and output. It changes nothing.

    Example: runfold mcp --url https://runfold.example.com
    """
    try:
        from runfold.interfaces.mcp import serve
    except ImportError:
        raise InvalidInput("`runfold mcp` needs the mcp extra: pip install 'runfold[mcp]'") from None
    settings_of(ctx)  # A wrong setting should stop the command, and not fail each call.
    serve(lambda query, asked: answer(ctx, query, asked, reads_views=query.rule is not None))
