"""`incidents` and `held-up`."""

from typing import TYPE_CHECKING, Any

import typer

from runfold.errors import Unavailable
from runfold.interfaces.cli import cells, output
from runfold.interfaces.cli.asking import Json, asks, shows
from runfold.interfaces.cli.output import Cell, Styled, counted, joined
from runfold.interfaces.cli.reading import Source, open_source, uses_server

if TYPE_CHECKING:
    from runfold.queries.incidents.queries import IncidentFilter
    from runfold.views import HeldDataset, ListedIncident, Page


_ERROR_WIDTH = 100


def _harm(incident: "ListedIncident") -> Cell:
    held = counted(incident.holds_up_total, "dataset") if incident.holds_up_total else None
    level: Cell = [" (", cells.word(incident.level, "red"), ")"] if incident.level else ""
    late: Cell = [f"{incident.late_total:,} late", level] if incident.late_total else None
    at_risk: Cell = [f"{len(incident.at_risk):,} at risk for ", cells.time(incident.deadline)]
    return joined([held, late, at_risk if incident.at_risk else None])


def state_of(one: "ListedIncident") -> Cell:
    """Say how an incident ended or that it is open, who has it, and whether it is muted."""
    ending = {None: "open", "by_hand": "resolved by hand", "unknown": "ended"}.get(one.ending, one.ending or "")
    acknowledged = f"acknowledged by {one.acknowledged_by}" if one.acknowledged_by else "acknowledged"
    return joined(
        [
            Styled(ending.replace("_", " "), "green" if one.ending in ("recovered", "by_hand") else ""),
            acknowledged if one.acknowledged_at else None,
            f"assigned to {one.assignee}" if one.assignee else None,
            ["muted until ", cells.time(one.mute.until)] if one.mute else None,
        ]
    )


def show_incidents(page: "Page[ListedIncident]", if_empty: str = "No open incident matches.") -> None:
    items = page.items
    columns: dict[str, list[Cell]] = {
        "kind": [cells.word(one.kind, "yellow") for one in items],
        "subject": [cells.subject(one.subject) for one in items],
        "owner": [joined(one.owners) for one in items],
        "since": [cells.age(one.since) for one in items],
        "holds up": list(map(_harm, items)),
        "id": [Styled(one.id, "dim") for one in items],
    }
    # These columns are shown only if they have something to say.
    if any(one.ended_at for one in items):
        columns["ended"] = [cells.age(one.ended_at) for one in items]
    if any(one.ending or one.acknowledged_at or one.assignee or one.mute for one in items):
        columns["state"] = list(map(state_of, items))
    if any(one.error for one in items):
        columns["error"] = [
            one.error and one.error[:_ERROR_WIDTH] + "…" * (len(one.error) > _ERROR_WIDTH) for one in items
        ]
    output.page(list(columns), list(zip(*columns.values(), strict=True)), page.next, if_empty)


def _point_out_doubts(source: Source, asked: "IncidentFilter") -> None:
    """Say why an empty list may be no all-clear, as the page does."""
    from runfold.queries.rows.queries import job_rows

    scope: dict[str, Any] = {"owner": asked.owner, "tag": asked.tag, "namespace": asked.namespace}
    if any(one is not None for one in scope.values()) and job_rows(source, **scope, limit=1).nothing_in_scope:
        output.say("note: No job or dataset fits this filter. Check its spelling.", "yellow")
    for doubt in source.status().doubts:
        output.say(f"note: {doubt}", "yellow")


@asks("incidents.incidents")
def incidents(ctx: typer.Context, asked: "IncidentFilter", json: Json = False) -> None:
    """List what is wrong now, one line a cause, worst first. It exits with 4 if the list may be incomplete.

    With --since or --until it lists past incidents too, newest first, with when and how each ended.

    Example: runfold incidents --owner payments
    """
    has_period = asked.since is not None or asked.until is not None
    asked.order = asked.order or ("newest" if has_period else "worst")
    try:
        with open_source(ctx) as source:
            page = source.incidents(**vars(asked))
            if not (page.items or page.incomplete):
                _point_out_doubts(source, asked)
    except Unavailable as error:
        if uses_server(ctx):
            raise
        # Redis may lack what only the archive has, but the incidents that it does hold are worth showing.
        with open_source(ctx, reads_views=False) as source:
            page = source.incidents(**vars(asked))
        page.incomplete = str(error)
    if json and (page.items or not page.incomplete):
        output.as_json(page)
    elif page.items or not page.incomplete:
        show_incidents(page, "No incident in that period matches." if has_period else "No open incident matches.")
    if page.incomplete:
        raise Unavailable(page.incomplete)


@shows("incidents.held_up")
def held_up(page: "Page[HeldDataset]") -> None:
    """List the datasets that an incident holds up.

    Example: runfold held-up 5c1f0a9be3d27a41 --late
    """
    rows = [[cells.name(one), one.level and cells.word(one.level, "red")] for one in page.items]
    output.page(["dataset", "late"], rows, page.next, "None.")
