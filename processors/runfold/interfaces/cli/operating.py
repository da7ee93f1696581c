"""`status`, `export`, `rebuild` and `rejects`."""

import sys
from codecs import iterdecode
from typing import TYPE_CHECKING

import typer

from runfold.interfaces.cli import cells, output
from runfold.interfaces.cli.asking import Json, asks, shows
from runfold.interfaces.cli.framework import ExitCode
from runfold.interfaces.cli.output import Cell, Styled, counted, joined, visible_json
from runfold.interfaces.cli.reading import open_source, open_store, store_settings

if TYPE_CHECKING:
    from runfold.features.parameters import Judged
    from runfold.views import KafkaStatus, Page, Reject, Status


@asks("status")
def status(ctx: typer.Context, _asked: object, json: Json = False) -> None:
    """Show the workers, their lag and the store.

    The exit code is 1 if anything needs attention.

    Example: runfold status
    """
    with open_source(ctx) as source:
        view = source.status()
    if json:
        output.as_json(view)
    else:
        _show_status(view)
    if view.problems:
        raise typer.Exit(int(ExitCode.PROBLEMS))


def _show_status(view: "Status") -> None:
    store = view.store
    memory = (f"{size / 2**20:,.1f} MiB" for size in (store.memory_bytes, store.max_memory_bytes) if size)
    output.fields(
        {
            "store": f"{store.address} (Redis {store.version})",
            "memory": joined(memory, " of "),
            "broker": view.kafka.servers if view.kafka else "none: events go straight to the store",
            "runs": _tally(view.runs),
            "late datasets": _tally(view.late_datasets),
            "rejects": view.rejects,
            "to derive": view.derivation.backlog,
            "feed": f"{counted(view.feed.length, 'change')}, up to cursor {view.feed.head}",
            "subscribers": tuple(f"{one.name}, {one.lag:,} behind" for one in view.feed.subscribers),
        }
    )
    if view.kafka:
        _show_kafka(view.kafka)
    output.line()
    for problem in view.problems:
        output.line(Styled(f"PROBLEM: {problem}", "bold red"))
    if not view.problems:
        output.line(Styled("Runfold is healthy.", "green"))


def _tally(counts: dict[str, int]) -> Cell:
    return joined([count, " ", cells.word(what)] for what, count in counts.items() if count) or "none"


def _show_kafka(kafka: "KafkaStatus") -> None:
    output.heading("Kafka")
    members = [f"{one.id} on {one.host}, partitions {one.partitions}" for one in kafka.members or ()]
    output.fields(
        {
            "topic": kafka.topic,
            "group": kafka.group,
            "members": tuple(members) or ("unknown" if kafka.members is None else "none"),
            "lag": "unknown" if kafka.lag is None else counted(kafka.lag, "record"),
            "relay lag": counted(kafka.relay_lag, "change"),
        }
    )
    if kafka.partitions:
        output.line()
        rows = [[one.partition, one.start, one.offset, one.end, one.lag] for one in kafka.partitions]
        output.table(["partition", "start", "folded to", "end", "lag"], rows)
    if kafka.gaps:
        output.heading(f"Gaps: {counted(kafka.expired, 'record')} expired unread")
        gaps = [[cells.time(one.at), f"{one.topic}[{one.partition}]", one.start, one.end] for one in kafka.gaps]
        output.table(["found", "partition", "from", "up to"], gaps)


@asks("export")
def export(ctx: typer.Context, asked: "Judged") -> None:
    """Print every view as JSON Lines. The same events give the same bytes.

    Example: runfold export --at 2026-03-01T06:00:00Z > views.jsonl
    """
    with open_source(ctx, patience=60) as source:
        pieces = source.export(at=asked.at)
        if sys.stdout.isatty():
            pieces = (visible_json(text).encode() for text in iterdecode(pieces, "utf-8"))
        sys.stdout.buffer.writelines(pieces)


def rebuild(ctx: typer.Context) -> None:
    """Fold the whole topic again beside the live views, then switch over.

    Example: runfold rebuild --kafka-bootstrap-servers localhost:9092
    """
    from runfold.operations.rebuild import rebuild as refold
    from runfold.storage.migrations import upgrade
    from runfold.storage.redis.store import Store

    with Store.open(store_settings(ctx), upgrade) as store, output.progress_bar() as bar:
        task = bar.add_task("Rebuilding", total=None)
        folded = refold(store, lambda done, total: bar.update(task, completed=done, total=total))
    output.line(f"Rebuilt the views from {counted(folded, 'event')}.")


@shows("rejects")
def rejects(page: "Page[Reject]") -> None:
    """List the events that were refused, newest first, or retry them.

    Example: runfold rejects --limit 10
    """
    rows = [[cells.age(one.at), one.origin, one.size, one.reason] for one in page.items]
    output.page(["when", "origin", "bytes", "reason"], rows, page.next, "Nothing has been rejected.")


def retry(ctx: typer.Context) -> None:
    """Publish again the rejects that are now valid, as after an upgrade.

    Example: runfold rejects retry
    """
    from runfold.operations.intake import open_intake
    from runfold.operations.retry import retry_rejects
    from runfold.pipeline.derive import settle

    with open_store(ctx) as store, open_intake(store.settings, store) as intake:
        report = retry_rejects(store, intake)
        if not store.settings.kafka_bootstrap_servers:
            settle(store)
    output.fields(
        {
            "accepted": report.accepted,
            "still invalid": report.still_invalid,
            "too large to have been kept": report.without_payload or None,
        }
    )
