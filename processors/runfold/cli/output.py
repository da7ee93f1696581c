"""Tables, lists of fields, lines and JSON. A terminal gets colour and wrapping; a pipe gets every character."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from runfold.cli.text import say, visible, visible_json

if TYPE_CHECKING:
    from pydantic import BaseModel
    from rich.console import Console
    from rich.text import Text


class Styled(NamedTuple):
    text: str
    style: str


Cell = str | int | Styled | list["Cell"] | None
"""A list is its parts run together. None is shown as a dash."""


def joined(cells: Iterable[Cell], separator: str = ", ") -> Cell:
    parts: list[Cell] = [part for cell in cells if cell is not None for part in (separator, cell)]
    return parts[1:] or None


def _spans(cell: Cell) -> list[Styled]:
    if isinstance(cell, list):
        return [span for part in cell for span in _spans(part)]
    if isinstance(cell, Styled):
        return [Styled(visible(cell.text), cell.style)]
    if cell is None:
        return [Styled("-", "dim")]
    return [Styled(f"{cell:,}" if isinstance(cell, int) else visible(cell), "")]


def _plain(cell: Cell) -> str:
    return "".join(span.text for span in _spans(cell))


def _rich(cell: Cell) -> "Text":
    from rich.text import Text

    return Text.assemble(*_spans(cell))


def _console() -> "Console":
    from rich.console import Console

    return Console(markup=False, emoji=False, highlight=False)


def line(*cells: Cell) -> None:
    if sys.stdout.isatty():
        _console().print(_rich(list(cells)), soft_wrap=True)
    else:
        print(_plain(list(cells)))


def heading(title: str) -> None:
    line()
    line(Styled(title, "bold"))


def table(headers: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    _grid([[Styled(header.upper(), "dim") for header in headers], *rows])


def fields(values: Mapping[str, Cell | tuple[Cell, ...]]) -> None:
    """Empty fields are left out. A plain tuple takes a line for each item."""
    rows: list[Sequence[Cell]] = []
    for label, value in values.items():
        lines = value if isinstance(value, tuple) and not isinstance(value, Styled) else (value,)
        shown = (cell for cell in lines if cell is not None)
        rows += ([Styled("" if number else label, "dim"), cell] for number, cell in enumerate(shown))
    _grid(rows)


def _grid(rows: Sequence[Sequence[Cell]]) -> None:
    texts = [list(map(_plain, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    if not sys.stdout.isatty():
        for row_texts in texts:
            print("  ".join(map(str.ljust, row_texts, widths)).rstrip())
        return
    from rich.table import Table

    grid = Table.grid(padding=(0, 2))
    for _ in widths:
        grid.add_column(overflow="fold")
    for row in rows:
        grid.add_row(*map(_rich, row))
    _console().print(grid)


def page(headers: Sequence[str], rows: Sequence[Sequence[Cell]], following: str | None, if_empty: str) -> None:
    if rows:
        table(headers, rows)
    elif following is None:
        say(if_empty)
    more(following)


def more(cursor: str | None) -> None:
    if cursor is not None:
        say(f"There is more: add --cursor {cursor}")


def as_json(view: "BaseModel", one_line: bool = False) -> None:
    indent = 2 if sys.stdout.isatty() and not one_line else None
    sys.stdout.buffer.write(visible_json(view.model_dump_json(indent=indent)).encode() + b"\n")
