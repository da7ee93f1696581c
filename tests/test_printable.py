"""Whatever a person reads is free of the characters that could hide or reorder part of it."""

import csv
import io
import json
import logging
import unicodedata

import pytest

from runfold.interfaces.alerts.text import body_of, title_of
from runfold.interfaces.cli import output
from runfold.interfaces.cli.graphs import Drawing, Link, Vertex, draw
from runfold.interfaces.cli.spreadsheet import write_csv
from runfold.services.logs import _Lines
from runfold.settings import Settings
from runfold.views import Name

EXPLICIT = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}
MARKS = "\N{LEFT-TO-RIGHT MARK}\N{RIGHT-TO-LEFT MARK}\N{ARABIC LETTER MARK}"
UNSAFE = MARKS + "".join(
    one
    for one in map(chr, range(0x3000))
    if unicodedata.bidirectional(one) in EXPLICIT or (unicodedata.category(one) in ("Cc", "Zl", "Zp"))
).translate(dict.fromkeys(b"\t\r\n"))
TEXT = f"שלום{UNSAFE}end"
DRAWING = Drawing(0, [Vertex(TEXT, [TEXT])] * 2, [Link(0, 1, TEXT)], False)

WRITERS = {
    "csv": lambda: write_csv([TEXT], [[TEXT], [{TEXT: [TEXT]}]]),
    "table": lambda: output.table(["name"], [[TEXT]]),
    "json": lambda: output.as_json(Name(namespace=TEXT, name=TEXT)),
    **{form: lambda form=form: draw(DRAWING, form, "both") for form in ("tree", "mermaid", "dot")},
    "alert": lambda: print(title_of(TEXT), body_of([TEXT])),
    "log": lambda: print(_Lines(Settings()).format(logging.makeLogRecord({"msg": TEXT, "name": "", "levelname": ""}))),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_no_control_or_mark_of_direction_is_written_raw(capsys, writer):
    WRITERS[writer]()
    written = capsys.readouterr().out
    assert "שלום" in written
    assert "end" in written
    assert set(written).isdisjoint(UNSAFE)


def test_a_cell_keeps_its_line_breaks_and_a_nested_value_is_the_same_json(capsys):
    write_csv(["a\tb\nc\u202ed"], [[{"key": TEXT}]])
    [header], [nested] = csv.reader(io.StringIO(capsys.readouterr().out))
    assert header == "a\tb\nc\\u202ed"
    assert json.loads(nested) == {"key": TEXT}
