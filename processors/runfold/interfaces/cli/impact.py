"""`impact`."""

from typing import TYPE_CHECKING

from runfold.interfaces.cli import cells, output
from runfold.interfaces.cli.asking import shows
from runfold.interfaces.cli.output import Cell, Styled, joined

if TYPE_CHECKING:
    from runfold.views import Dependent, Page


@shows("impact")
def impact(page: "Page[Dependent]") -> None:
    """List what depends on a job or dataset, nearest first.

    Example: runfold impact dataset postgres://db:5432 public.orders
    """
    rows: list[list[Cell]] = [
        [
            one.distance,
            one.type,
            one.namespace or None,
            one.name,
            joined(one.owners),
            cells.time(one.due_at),
            _notes(one),
        ]
        for one in page.items
    ]
    headers = ["distance", "type", "namespace", "name", "owners", "due", "notes"]
    output.page(headers, rows, page.next, "Nothing is known to depend on it.")


def _notes(one: "Dependent") -> Cell:
    if one.exposure is not None:
        return joined([one.exposure.type, one.exposure.url and Styled(one.exposure.url, "dim")], "  ")
    return None if one.level in (None, "ok") else ["late: ", cells.word(one.level or "", "red")]
