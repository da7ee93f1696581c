import csv
import io

import pytest

from tests.interfaces.cli.events import named, run_event


def rows_of(result):
    return list(csv.reader(io.StringIO(result.stdout)))


def capture(run_id, records, at="2026-01-01T00:00:00Z"):
    captures = [{"kind": "tables", "snapshotId": run_id, "records": records}]
    return run_event(run_id, facets={"runfold_inventory": {"captures": captures}}, at=at)


def test_runs_gives_a_row_for_every_workflow_run_and_none_for_tasks(cli):
    parent = {"parent": {"run": {"runId": "run-0"}, "job": named("job")}}
    user = {"tags": {"tags": [{"key": "run_as", "value": "@etl"}]}}
    cli.publish(*(run_event(f"run-{n}", facets=user) for n in range(1_100)), run_event("task", "task", facets=parent))
    header, *rows = rows_of(cli("runs", "--csv"))
    assert header == ["started_at", "ended_at", "namespace", "workflow", "id", "run_as", "state", "outcome", "period"]
    assert sorted(rows) == sorted(
        ["", "2026-01-01T00:00:00Z", "ns", "job", f"run-{n}", "'@etl", "COMPLETED", "succeeded", ""]
        for n in range(1_100)
    )


def test_an_inventory_gives_every_record_with_a_column_for_each_key(cli):
    records = [{"id": f"{n:05}", "data": {"size": n}} for n in range(10_050)]
    records[-1]["data"] = {"size": -1, "tags": ["é"], "moved": True}
    cli.publish(capture("a", records))
    header, *rows = rows_of(cli("inventory", "ns", "job", "tables", "--csv"))
    assert header == ["id", "data.moved", "data.size", "data.tags"]
    assert [row[0] for row in rows] == [record["id"] for record in records]
    assert rows[-1] == ["10049", "true", "-1", '["é"]']


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        *((start + "1+1", f"'{start}1+1") for start in ("=", "+", "-", "@", "\t", " =", "\uff1d")),
        ("a;=1+1", "a;'=1+1"),
        ("a\n=1+1", "a\n'=1+1"),
        ('a-b, "c" = d', 'a-b, "c" = d'),
    ],
)
def test_no_cell_is_a_formula(cli, text, cell):
    cli.publish(capture("a", [{"id": text, "data": text}]))
    assert rows_of(cli("inventory", "ns", "job", "tables", "--csv")) == [["id", "data"], [cell, cell]]


def test_a_pipe_gets_line_breaks_but_no_terminal_escapes(cli):
    cli.publish(capture("a", [{"id": "one\ntwo\x1b[2J"}]))
    assert rows_of(cli("inventory", "ns", "job", "tables", "--csv")) == [["id"], ["one\ntwo\\x1b[2J"]]


def test_empty_earlier_and_never_captured_inventories_differ(cli):
    cli.publish(capture("a", [{"id": "old"}]), capture("b", [], at="2026-01-02T00:00:00Z"))
    assert rows_of(cli("inventory", "ns", "job", "tables", "--csv")) == [["id"]]
    assert rows_of(cli("inventory", "ns", "job", "tables", "--csv", "--run", "a")) == [["id"], ["old"]]
    assert "captures: tables" in cli("inventory", "ns", "job", "table", "--csv", code=3).stderr
