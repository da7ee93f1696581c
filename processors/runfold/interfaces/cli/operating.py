"""`export`, `rebuild` and `rejects`."""

import sys
from codecs import iterdecode
from typing import TYPE_CHECKING

import typer

from runfold.interfaces.cli import cells, output
from runfold.interfaces.cli.asking import asks, shows
from runfold.interfaces.cli.output import counted, visible_json
from runfold.interfaces.cli.reading import open_source, open_store, store_settings

if TYPE_CHECKING:
    from runfold.features.parameters import Judged
    from runfold.views import Page, Reject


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
