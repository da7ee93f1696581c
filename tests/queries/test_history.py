"""Runs and writes over time, and one run against another."""

import pytest

from runfold.errors import NotFound
from runfold.services.queries import Queries
from tests.support.folding import NAMESPACE, deliver, minute, run_event, under
from tests.support.tracing import made, table


def loads(counts, job="load", start=0):
    return [made(job, at, [], table("t", rows=rows)) for at, rows in enumerate(counts, start)]


def odd(store, kind="dataset", name="t", **options):
    queries = Queries(store)
    return {
        one.at.minute: one.oddities
        for one in queries.each(queries.history, kind, NAMESPACE, name, **options)
        if one.oddities
    }


@pytest.mark.parametrize("limit", [1, 100])
def test_what_is_far_from_the_usual_is_pointed_out_on_any_page(store, limit):
    deliver(store, *loads([100, 90, 110, 95, 105, 100, 99, 101, 0, 0, 100, None, 900, 100, 100, 100, 20]))
    wanted = {8: ["zero_rows"], 9: ["zero_rows"], 11: ["no_row_count"], 12: ["many_rows"], 16: ["few_rows"]}
    assert odd(store, limit=limit) == odd(store, "job", "load", limit=limit) == wanted
    assert odd(store, since=minute(9), until=minute(12), limit=limit) == {9: ["zero_rows"], 11: ["no_row_count"]}


def test_another_loader_a_failure_and_a_table_that_is_often_empty_are_not_odd(store):
    deliver(
        store, *loads([1_000] * 4), *loads([0, 5, 0, 0, 6, 0, 0], "other", 4), made("load", 11, [], "t", end="FAIL")
    )
    assert odd(store) == odd(store, "job", "load") == {}
    assert len(Queries(store).history("dataset", NAMESPACE, "t").items) == 11


def test_a_row_has_the_period_duration_and_size_and_a_slow_run_is_odd(store):
    period = {"nominalTime": {"nominalStartTime": "2026-02-01T00:00:00Z"}}
    for at, took in [(0, 1), (5, 1), (10, 1), (15, 9)]:
        end = run_event(f"r{at}", "COMPLETE", at + took, outputs=[table("t", rows=2, size=64)])
        deliver(store, run_event(f"r{at}", "START", at, facets=period), end)
    last = Queries(store).history("job", NAMESPACE, "job").items[0]
    assert (last.period.month, last.duration_ms, last.rows, last.bytes, last.oddities) == (2, 540_000, 2, 64, ["slow"])
    assert last.usual.duration_ms == 60_000
    assert [one.id for one in Queries(store).runs(since=minute(5), until=minute(15)).items] == ["r10", "r5"]


def night(at, upstream_code, raw, sql, out, end="COMPLETE"):
    return [
        made("ingest", at, [], raw, code=upstream_code),
        made("steady", at, [], "dim", code="v1"),
        made("unrelated", at, [], "other", code=upstream_code),
        run_event(f"dag{at}", "START", at + 1, "dag"),
        made("dag.build", at + 2, ["raw", "dim"], out, sql=sql, end=end, facets=under(f"dag{at}", "dag")),
        run_event(f"dag{at}", "COMPLETE", at + 3, "dag"),
    ]


def test_a_run_is_held_against_the_last_that_truly_succeeded(store):
    deliver(
        store, *night(0, "v1", table("raw", "a:int b:int", rows=9), "select a,\nb 'x'", table("t", "a:int", rows=9))
    )
    deliver(store, *night(10, "v1", "raw", "select", "t", end="FAIL"))
    deliver(store, *night(20, "v2", table("raw", "a:text", rows=2), "select a,\nc 'y'", table("t", "a:text", rows=0)))
    deliver(store, made("ingest", 30, [], "raw", code="v3"))
    diff = Queries(store).diff("dag20")
    assert (diff.before.id, diff.sql, diff.truncated) == ("dag0", None, False)
    [dim, raw], [written], [task] = diff.inputs, diff.outputs, diff.tasks
    assert (dim.fields, raw.before.rows, raw.after.rows, written.after.rows) == (None, 9, 2, 0)
    assert (
        raw.fields.in_words()
        == ["removed b", *written.fields.in_words()]
        == ["removed b", "retyped a from int to text"]
    )
    assert task.sql.splitlines()[1:] == [" select a,", "-b '***'", "+c '***'"]
    assert [(one.job.name, one.before, one.after) for one in diff.upstream] == [("ingest", "v1", "v2")]
    [failed] = Queries(store).diff("dag20", against="dag10").tasks
    assert (failed.before.outcome, failed.after.outcome) == ("failed", "succeeded")
    with pytest.raises(NotFound, match="no success before"):
        Queries(store).diff("dag0")


def test_rows_that_a_wrapper_repeats_count_once(store):
    for at in (0, 10):
        written = table("t", rows=5)
        deliver(
            store,
            made("task", at + 1, [], written),
            made("query", at, [], written, facets=under(f"task@{at + 1}", "task")),
        )
    assert Queries(store).diff("task@11").outputs[0].after.rows == 5


def test_a_change_late_among_many_statements_shows(store):
    for at, last in [(0, "old"), (30, "new")]:
        texts = [*(f"select {number}" for number in range(25)), f"select {last}"]
        steps = (
            made("step", at + n, [], "t", sql=sql, facets=under(f"app@{at + 26}", "app")) for n, sql in enumerate(texts)
        )
        deliver(store, run_event(f"app@{at + 26}", "START", at, "app"), *steps, made("app", at + 26, []))
    assert Queries(store).diff("app@56").tasks[0].sql.splitlines()[1:] == ["-select old", "+select new"]
