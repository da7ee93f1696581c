"""Orders of events and of rounds in which a view could be left behind."""

from runfold.pipeline.derive import derive, derived_watermark, passes, settle
from runfold.pipeline.fold import fold
from runfold.services.queries import Queries
from tests.oracle import compare, expected
from tests.stages.test_any_order import export
from tests.support.folding import NAMESPACE, deliver, incoming, minute, named, run_event, under

STALE = ["upstream_data_changed"]


def changes(store, dataset):
    return Queries(store).dataset(NAMESPACE, dataset).changes


def linked(name, table):
    return named(name, facets={"symlinks": {"identifiers": [named(table, type="TABLE")]}})


def settle_in_small_rounds(store, most):
    assert any(derive(store, most=most) == 0 for _ in range(500))


def job_type(integration, kind):
    return {"jobType": {"processingType": "BATCH", "integration": integration, "jobType": kind}}


def test_a_late_sibling_stands_though_another_workflow_run_wrote_after_it(store):
    def task(run_id, at, workflow_run, index):
        facets = under(workflow_run, "dag") | {"airflow": {"taskInstance": {"map_index": index}}}
        return run_event(run_id, "COMPLETE", at, "dag.load", [f"in{index}"], ["t"], facets)

    refresh = run_event("refresh", "COMPLETE", 20, "source", outputs=["in1"])
    deliver(store, task("other", 7, "monday", 0), task("last", 10, "tuesday", 0), refresh)
    deliver(store, task("late", 5, "tuesday", 1))
    assert changes(store, "t") == STALE


def test_every_name_that_joins_a_large_group_in_a_backlog_loses_its_own_status(store):
    events = [run_event(f"r{n}", "COMPLETE", n, outputs=[f"path{n}"]) for n in range(12)]
    deliver(store, *events)
    links = [{"eventTime": minute(20).isoformat(), "dataset": linked(f"path{n}", "table")} for n in range(12)]
    fold(store, incoming(links))
    settle_in_small_rounds(store, 3)
    assert compare(export(store), expected(events + links)) == []


def test_a_source_that_is_renamed_between_two_turns_of_a_backlog_is_followed(store):
    fold(store, incoming(run_event(f"r{n}", "COMPLETE", 1, f"j{n}", ["path"], [f"t{n}"]) for n in range(4)))
    while derive(store, more_to_come=True):
        pass
    while not any(
        key.startswith(b"staleness:") and key.endswith(b"t0") for key in store.read(("ZRANGE", "later", 0, -1))[0]
    ):
        assert derive(store, most=1)
    fold(store, incoming([run_event("refresh", "COMPLETE", 2, "source", outputs=[linked("path", "a")])]))
    while derive(store, more_to_come=True):
        pass
    settle(store)
    assert [changes(store, f"t{n}") for n in range(4)] == [STALE] * 4


def test_a_backlog_ends_though_it_has_many_shared_sources_to_clear(store):
    def wide(job, at):
        inputs, outputs = ([f"{job}{side}{n}" for n in range(9)] for side in ("in", "out"))
        return run_event(f"{job}{at}", "COMPLETE", at, job, inputs, outputs)

    deliver(store, *(wide(job, 1) for job in "abcde"))
    fold(store, incoming(wide(job, 2) for job in "abcde"))
    derive(store)
    settle_in_small_rounds(store, 2)


def test_a_late_drop_is_seen_by_each_partition(store):
    def day(name, side):
        condition = {"type": "partition", "partitions": [{"identifier": "day=1"}]}
        return named(name, **{f"{side}Facets": {"subset": {f"{side}Condition": condition}}})

    dropped = named("t", facets={"lifecycleStateChange": {"lifecycleStateChange": "DROP"}})
    events = [
        run_event("first", "COMPLETE", 1, "a", [day("source", "input")], [day("t", "output")]),
        run_event("second", "COMPLETE", 3, "b", [], [day("t", "output")]),
        run_event("refresh", "COMPLETE", 4, "source", [], [day("source", "output")]),
    ]
    deliver(store, *events)
    assert changes(store, "t") == STALE
    deliver(store, run_event("drop", "COMPLETE", 2, "drop", [], [dropped]))
    assert changes(store, "t") == []
    deliver(store, run_event("drop", "FAIL", 2, "drop"))
    assert changes(store, "t") == STALE


def test_a_workflow_that_names_its_parent_late_is_not_behind_that_parents_write(store):
    workflow = job_type("AIRFLOW", "DAG")
    deliver(
        store,
        run_event("task", "COMPLETE", 0, "outer.task", facets=under("outer", "outer")),
        run_event("inner", "COMPLETE", 1, "inner", ["source"], ["t"], job_facets=workflow),
        run_event("outer", "COMPLETE", 2, "outer", [], ["source"]),
    )
    assert changes(store, "t") == STALE
    deliver(store, run_event("inner", "OTHER", 1, "inner", facets=under("outer", "outer"), job_facets=workflow))
    assert changes(store, "t") == []


def test_a_query_is_not_cut_short_once_its_parent_says_that_it_is_no_spark_application(store):
    events = [
        run_event(
            "query", "START", 1, "app.query", facets=under("app", "app"), job_facets=job_type("SPARK", "SQL_JOB")
        ),
        run_event("app", "COMPLETE", 2, "app"),
        run_event("app", "START", 0, "app", job_facets=job_type("OWN", "JOB")),
    ]
    for event in events:
        deliver(store, event)
    assert compare(export(store), expected(events)) == []


def test_nothing_counts_as_derived_while_its_later_turns_wait_for_more_of_a_backlog(store):
    for number in (1, 2, 3):
        fold(store, incoming([run_event(f"r{number}", "COMPLETE", number, outputs=["t"])]))
        while derive(store, watermark=number, more_to_come=True):
            pass
    assert (derived_watermark(store), passes(store).begun) == (None, 1)
    fold(store, incoming([run_event("r4", "COMPLETE", 4, outputs=["t"])]))
    settle(store, watermark=4)
    assert derived_watermark(store) in (3, 4)
