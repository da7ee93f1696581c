"""`datasets`, `dataset`, `lineage` and `plan`."""

from collections.abc import Callable
from datetime import datetime
from typing import TYPE_CHECKING, Annotated, Literal, get_args

import typer

from runfold.cli import cells, graphs, output
from runfold.cli.options import PAGE, At, Cursor, InNamespace, Json, Limit, Name, Namespace
from runfold.cli.output import Cell, Styled, joined
from runfold.cli.reading import open_queries, suggesting
from runfold.cli.text import counted, say
from runfold.errors import InvalidInput

if TYPE_CHECKING:
    from runfold.views.datasets import Dataset, DatasetBrief, LastWrite

_RESULTS = {True: Styled("passed", "green"), False: Styled("failed", "bold red"), None: Styled("not run", "dim")}


def datasets(
    ctx: typer.Context,
    namespace: InNamespace = None,
    late: Annotated[
        str | None, typer.Option("--late", metavar="LEVEL", help="Only at this level, or `any` for all that are late.")
    ] = None,
    change: Annotated[
        str | None,
        typer.Option("--change", metavar="CHANGE", help="Only with this change, such as code_changed, or `any`."),
    ] = None,
    failing: Annotated[bool, typer.Option("--failing", help="Only with a failing quality assertion.")] = False,
    json: Json = False,
    at: At = None,
    limit: Limit = PAGE,
    cursor: Cursor = None,
) -> None:
    """List datasets, with their lateness, changes and quality.

    Example: runfold datasets --late any
    """
    from runfold.queries import DatasetFilter
    from runfold.views.datasets import DatasetChange

    if change not in (None, "any", *get_args(DatasetChange)):
        raise InvalidInput(f"--change: expected any, or one of {', '.join(get_args(DatasetChange))}")
    with open_queries(ctx, at) as queries:
        page = queries.datasets(DatasetFilter(namespace, late, change, failing), limit, cursor)
    if json:
        output.as_json(page)
        return
    rows = [
        [one.namespace, one.name, _written(one.last_write), cells.late(one.late), _notes(one)] for one in page.items
    ]
    output.page(["namespace", "dataset", "last write", "late", "notes"], rows, page.next, "No datasets match.")


def _written(write: "LastWrite | None", shown: Callable[[datetime], Cell] = cells.age) -> Cell:
    if write is None:
        return None
    return [shown(write.at), Styled(" (partial)" if write.partial else "", "yellow")]


def _notes(view: "DatasetBrief") -> Cell:
    failing = sum(result.success is False for result in view.quality)
    failures = Styled(counted(failing, "failing test"), "bold red") if failing else None
    return joined(["dropped" if view.dropped else None, failures, cells.changes(view.changes)])


def dataset(
    ctx: typer.Context,
    namespace: Namespace,
    name: Name,
    json: Json = False,
    at: At = None,
    limit: Limit = PAGE,
    cursor: Cursor = None,
) -> None:
    """Show a dataset: its last write, whether it is late, and what has changed.

    Example: runfold dataset postgres://db:5432 public.orders
    """
    with open_queries(ctx, at) as queries, suggesting(queries, "dataset", namespace, name):
        view = queries.dataset(namespace, name, limit, cursor)
    if json:
        output.as_json(view)
    else:
        _show_dataset(view)


def _show_dataset(view: "Dataset") -> None:
    write, late = view.last_write, view.late
    output.fields(
        {
            "dataset": [cells.name(view), Styled(" (dropped)" if view.dropped else "", "yellow")],
            "also named": tuple(map(cells.name, view.aliases)),
            "description": cells.lines(view.description),
            "owners": joined(view.owners),
            "last write": joined([_written(write, cells.time), cells.rows(write.row_count)], "  ")
            if write
            else "never",
            "written by": (cells.name(write.job), write.run_id) if write else None,
            "version": write.version if write else None,
            "late": joined([cells.late(late), late.message], ": ") if late else None,
            "due": cells.time(late.due_at) if late else None,
        }
    )
    if view.changes:
        output.heading("Changes")
        output.fields({change: tuple(map(cells.name, view.causes.get(change, []))) or "" for change in view.changes})
    if view.quality:
        output.heading("Quality")
        results = [
            [one.name, _RESULTS[one.success], one.column, one.severity, cells.time(one.at)] for one in view.quality
        ]
        output.table(["assertion", "result", "column", "severity", "at"], results)
    if view.fields:
        output.heading("Fields")
        output.table(["name", "type"], [[one.name, one.type] for one in view.fields])
    if view.partitions:
        output.heading("Partitions")
        rows = [[one.id, _written(one.last_write), cells.changes(one.changes)] for one in view.partitions]
        output.table(["partition", "last write", "changes"], rows)
    output.more(view.partitions_next)


def lineage(
    ctx: typer.Context,
    kind: Annotated[Literal["job", "dataset"], typer.Argument(metavar="job|dataset", help="What to start from.")],
    namespace: Namespace,
    name: Name,
    direction: Annotated[Literal["upstream", "downstream", "both"], typer.Option(help="Which way to walk.")] = "both",
    depth: Annotated[int, typer.Option(metavar="N", help="How many jobs to walk through.")] = 20,
    form: Annotated[Literal["tree", "mermaid", "dot"], typer.Option("--format", help="How to draw it.")] = "tree",
    json: Json = False,
    at: At = None,
) -> None:
    """Draw what feeds a job or dataset, and what it feeds.

    Example: runfold lineage dataset postgres://db:5432 public.orders --direction upstream
    """
    with open_queries(ctx, at) as queries, suggesting(queries, kind, namespace, name):
        view = queries.lineage(kind, namespace, name, direction, depth)
    if json:
        output.as_json(view)
    elif form == "tree":
        graphs.show_tree(view, direction)
    else:
        print(*(graphs.mermaid if form == "mermaid" else graphs.dot)(view), sep="\n")
    if view.truncated:
        say(f"The graph was cut at {len(view.nodes):,} nodes: lower --depth, or choose a --direction.", "yellow")


def plan(ctx: typer.Context, namespace: Namespace, name: Name, json: Json = False) -> None:
    """List what to run again to bring a dataset up to date, upstream first.

    Example: runfold plan postgres://db:5432 public.orders
    """
    with open_queries(ctx) as queries, suggesting(queries, "dataset", namespace, name):
        view = queries.plan(namespace, name)
    if json:
        output.as_json(view)
        return
    rows: list[list[Cell]] = [
        [
            number,
            cells.name(step.job),
            joined([cells.name(step.dataset), step.partition], " "),
            cells.changes(step.reasons),
        ]
        for number, step in enumerate(view.steps, 1)
    ]
    output.page(["step", "run", "to write", "because"], rows, None, "Up to date: nothing needs to run.")
