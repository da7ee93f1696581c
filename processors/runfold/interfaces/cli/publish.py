"""The `publish` command, which sends files of events in batches."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from runfold.errors import InvalidInput, RunfoldError, Unavailable
from runfold.interfaces.cli import dbt, output
from runfold.interfaces.cli.flags import settings_of
from runfold.interfaces.cli.framework import ExitCode
from runfold.interfaces.cli.output import counted, say
from runfold.interfaces.cli.reading import heal_store, open_client, point_out_unused_url, uses_server

if TYPE_CHECKING:
    from runfold.pipeline.batch import Incoming
    from runfold.settings import Settings

_BATCH_EVENTS = 2_000
_BATCH_BYTES = 8 << 20
_BATCH_SECONDS = 0.2
_REJECTS_NAMED = 100


def publish(
    ctx: typer.Context,
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE]...", help="Files or folders of events. With none, or -, standard input."),
    ] = None,
    dbt_sources: Annotated[
        Path | None, typer.Option(metavar="FILE", help="dbt's sources.json: report each source's last load as a write.")
    ] = None,
    dbt_manifest: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Its manifest.json.", show_default="beside sources.json")
    ] = None,
    dbt_namespace: Annotated[
        str | None,
        typer.Option(metavar="NAMESPACE", help="The sources' namespace.", show_default="the one they are known in"),
    ] = None,
) -> None:
    """Send files of OpenLineage events to a server, to Kafka, or with neither to the store.

    A bad event costs only itself: it is named by file and line, and the exit code is 1.

    Example: runfold publish monday.jsonl tuesday.jsonl.gz
    """
    from runfold.events.files import STANDARD_INPUT, files_in

    if dbt_sources is None and (dbt_manifest, dbt_namespace) != (None, None):
        raise InvalidInput("--dbt-manifest and --dbt-namespace go with --dbt-sources")
    if not files and not dbt_sources and sys.stdin.isatty():
        raise InvalidInput("Name a file of events, or pipe one in: runfold publish events.jsonl")
    named = list(map(str, files or ())) or ([] if dbt_sources else [STANDARD_INPUT])
    paths = [file for path in named for file in files_in(path)]
    loads, refused = dbt.source_events(ctx, dbt_sources, dbt_manifest, dbt_namespace) if dbt_sources else ([], {})
    with ExitStack() as stack:
        try:
            publisher = _open_publisher(ctx, stack)
        except Unavailable as error:
            raise Unavailable(f"{error}. Nothing was delivered") from None
        with _progress(paths, publisher) as on_read:
            for path in paths:
                publisher.send_file(path, on_read)
            for load in loads:
                publisher.add(load)
            publisher.catch_up()
    for source, reason in refused.items():
        say(f"{source}: {reason}", "red")
    if publisher.rejected > _REJECTS_NAMED:
        say(f"... and {publisher.rejected - _REJECTS_NAMED:,} more: see `runfold rejects`", "red")
    if paths == [STANDARD_INPUT] and not (publisher.accepted or publisher.rejected or publisher.unread_files):
        say("Standard input was empty: check the command that feeds it.")
    rejected = f", rejected {publisher.rejected:,}" if publisher.rejected else ""
    left_out = f", left out {counted(len(refused), 'source')}" if refused else ""
    output.line(f"Published {counted(publisher.accepted, 'event')}{rejected}{left_out}.")
    if publisher.unread_files or publisher.rejected or refused:
        raise typer.Exit(int(ExitCode.WRONG_INPUT if publisher.unread_files else ExitCode.PROBLEMS))


def _open_publisher(ctx: typer.Context, stack: ExitStack) -> "_Publisher":
    if uses_server(ctx):
        client = stack.enter_context(open_client(ctx))
        client.submit([])  # A wrong address or token shows before anything is read.
        return _Publisher(lambda events: client.submit([event.payload or b"" for event in events]), lambda: None)
    from runfold.services.intake import open_intake

    settings = settings_of(ctx)
    if settings.kafka_bootstrap_servers:
        return _Publisher(stack.enter_context(open_intake(settings)).submit, lambda: None)
    point_out_unused_url(settings)
    return _publisher_to_store(settings, stack)


def _publisher_to_store(settings: "Settings", stack: ExitStack) -> "_Publisher":
    """Make a publisher that writes straight to the store.

    There may be no other process, so the publisher also derives the views, writes the SQL views, and moves old runs to
    the archive.
    """
    from runfold.maintenance.ageing.passes import age_if_due, make_room
    from runfold.maintenance.history.writer import write_history
    from runfold.maintenance.migrations import upgrade_if_unused
    from runfold.pipeline.derive import settle
    from runfold.services.intake import open_intake
    from runfold.storage.redis.store import Store
    from runfold.storage.sql import open_archive

    store = stack.enter_context(Store.open(settings, upgrade_if_unused))
    heal_store(store)
    intake = stack.enter_context(open_intake(settings, store))

    def submit(events: "list[Incoming]") -> list[str | None]:
        with suppress(Unavailable):  # `status` reports the failure.
            make_room(store)
        return intake.submit(events)

    def catch_up() -> None:
        settle(store)
        with open_archive(settings) as database:
            if database is not None:
                write_history(store, database)
        age_if_due(store)

    return _Publisher(submit, catch_up)


class _Publisher:
    def __init__(self, submit: "Callable[[list[Incoming]], list[str | None]]", settle: Callable[[], None]) -> None:
        self._submit, self._settle = submit, settle
        self._batch: list[Incoming] = []
        self._size = 0
        self._send_by = 0.0
        self.accepted = self.rejected = self.unread_files = 0

    def send_file(self, path: str, on_read: Callable[[int], None]) -> None:
        from runfold.events.files import read_events
        from runfold.pipeline.batch import Incoming

        try:
            for payload, origin in read_events(path, self.catch_up, on_read):
                self.add(Incoming(payload, origin))
        except InvalidInput as error:
            self._flush()
            self.unread_files += 1
            say(f"error: {error}", "red")

    def catch_up(self) -> None:
        self._flush()
        # The events are safe, and the next reader derives what is left.
        with suppress(Unavailable):
            self._settle()

    def add(self, event: "Incoming") -> None:
        if not self._batch:
            self._send_by = time.monotonic() + _BATCH_SECONDS
        self._batch.append(event)
        self._size += len(event.payload or b"")
        if len(self._batch) >= _BATCH_EVENTS or self._size >= _BATCH_BYTES:
            self._flush()
        elif time.monotonic() > self._send_by:
            self.catch_up()

    def _flush(self) -> None:
        batch, self._batch, self._size = self._batch, [], 0
        try:
            reasons = self._submit(batch) if batch else []
        except RunfoldError as error:
            # Only an outage may have the exit code that tells a script to try again.
            kind = next((one for one in (Unavailable, InvalidInput) if isinstance(error, one)), RunfoldError)
            raise kind(
                f"{error}. The events from {batch[0].origin} on were not delivered; publishing them all again is safe"
            ) from None
        for event, reason in zip(batch, reasons, strict=True):
            self.accepted += reason is None
            self.rejected += reason is not None
            if reason is not None and self.rejected <= _REJECTS_NAMED:
                say(f"{event.origin}: {reason}", "red")


@contextmanager
def _progress(paths: list[str], publisher: _Publisher) -> Iterator[Callable[[int], None]]:
    if not sys.stderr.isatty():
        yield lambda _: None
        return

    files = list(map(Path, paths))
    total = sum(file.stat().st_size for file in files) if all(file.is_file() for file in files) else None
    with output.progress_bar() as bar:
        task = bar.add_task("Publishing", total=total)
        yield lambda size: bar.update(task, advance=size, description=counted(publisher.accepted, "event"))
