"""Which later writes make a table stale, and which bring it up to date."""

import pytest

from runfold.services.queries import Queries
from tests.oracle import compare, expected
from tests.stages.test_any_order import deliver_at_once, deliver_chaotically, empty_store, export
from tests.support.folding import NAMESPACE, deliver, minute, named, run_event, under

LAST_MONTH = -40_000
ERASE = "DELETE FROM mart WHERE id IN (SELECT id FROM raw WHERE erased)"


def ran(job, at, inputs, outputs, period=None, sql=None, workflow=None, ending="COMPLETE"):
    facets = {} if period is None else {"nominalTime": {"nominalStartTime": minute(period).isoformat()}}
    facets |= under(workflow, "dag") if workflow else {}
    return run_event(f"{job}@{at}", ending, at, job, inputs, outputs, facets, sql and {"sql": {"query": sql}})


@pytest.fixture
def faults(store, settings):
    """Give a table's faults after these events. Any order of them must give the oracle's views."""

    def after(name, *events):
        for event in events:
            deliver(store, event)
        for seed in range(2):
            with empty_store(settings) as other:
                deliver_chaotically(other, list(events), seed) if seed else deliver_at_once(other, events)
                assert compare(export(other), expected(list(events))) == []
        return [fault.kind for fault in Queries(store, minute(500)).check(NAMESPACE, name).faults]

    return after


def planned(store, name):
    return [step.job.name for step in Queries(store, minute(500)).plan(NAMESPACE, name).steps]


BUILT = ran("load", 10, [], ["raw"], period=0), ran("build", 20, ["raw"], ["mart"], period=0)
NO_DELIVERIES = {
    "backfill": ran("build", 200, ["raw"], ["mart"], period=LAST_MONTH),
    "another job's delete": ran("erase", 200, ["raw"], ["mart"], sql=ERASE),
    "its own job's delete": ran("build", 200, ["raw"], ["mart"], sql=ERASE),
}


@pytest.mark.parametrize("later", NO_DELIVERIES)
def test_only_a_delivery_clears_staleness(store, faults, later):
    events = *BUILT, ran("load", 110, [], ["raw"], period=100), NO_DELIVERIES[later]
    assert faults("mart", *events) == ["changes"]
    assert planned(store, "mart") == ["build"]
    assert faults("mart", *events, ran("build", 300, ["raw"], ["mart"], period=100)) == []


@pytest.mark.parametrize("later", NO_DELIVERIES)
def test_only_a_delivery_lifts_a_hold(faults, later):
    events = *BUILT, ran("load", 110, [], ["raw"], period=100, ending="FAIL"), NO_DELIVERIES[later]
    assert faults("mart", *events) == ["held_up"]
    assert faults("mart", *events, ran("build", 300, ["raw"], ["mart"], period=100)) == []


def test_a_backfill_answers_for_a_backfill_of_its_source(store, faults):
    events = *BUILT, ran("load", 110, [], ["raw"], period=LAST_MONTH)
    assert faults("mart", *events) == ["changes"]
    assert faults("mart", *events, NO_DELIVERIES["backfill"]) == []
    assert planned(store, "mart") == []


@pytest.mark.parametrize(("day", "found"), [("day=2", []), ("day=1", ["changes"])])
def test_a_backfill_answers_for_the_partition_that_it_names(faults, day, found):
    def build(at, period, partition):
        condition = {"type": "partition", "partitions": [{"identifier": partition}]}
        return ran(
            "build", at, ["raw"], [named("mart", outputFacets={"subset": {"outputCondition": condition}})], period
        )

    assert faults("mart", build(20, 0, "day=2"), ran("load", 110, [], ["raw"]), build(200, LAST_MONTH, day)) == found


def test_a_backfill_answers_for_the_one_changed_partition_of_a_source(faults):
    def days(side, *numbers):
        condition = {"type": "partition", "partitions": [{"identifier": f"dt=2026-02-0{day}"} for day in numbers]}
        return [named("raw", **{f"{side}Facets": {"subset": {f"{side}Condition": condition}}})]

    events = (
        ran("load", 10, [], days("output", 4, 5)),
        ran("build", 20, days("input", 4, 5), ["mart"], period=0),
        ran("load", 110, [], days("output", 4)),
    )
    assert faults("mart", *events) == ["changes"]
    assert faults("mart", *events, ran("build", 200, days("input", 4), ["mart"], period=LAST_MONTH)) == []


TIDYING = {
    "watermark": (["mart"], None),
    "staging": ([], "DELETE FROM raw WHERE batch = 7"),
}


@pytest.mark.parametrize("kind", TIDYING)
@pytest.mark.parametrize(("workflow", "found"), [("today", []), ("another", ["changes"])])
def test_a_workflow_may_tidy_up_a_source_that_it_has_read(faults, kind, workflow, found):
    inputs, sql = TIDYING[kind]
    build = ran("build", 20, ["raw"], ["mart"], workflow="today")
    assert faults("mart", build, ran("tidy", 30, inputs, ["raw"], sql=sql, workflow=workflow)) == found


@pytest.mark.parametrize("kind", TIDYING)
def test_tidying_up_hides_no_load_before_it(faults, kind):
    inputs, sql = TIDYING[kind]
    events = (
        ran("build", 20, ["raw"], ["mart"], workflow="today"),
        ran("load", 25, ["feed"], ["raw"], workflow="today"),
        ran("tidy", 30, inputs, ["raw"], sql=sql, workflow="today"),
    )
    assert faults("mart", *events) == ["changes"]


def defined(view, at, source, sql=None, revision=None):
    output = named(view, facets={"datasetType": {"datasetType": "VIEW"}})
    code = {"sql": sql and {"query": sql}, "sourceCodeLocation": revision and {"version": revision}}
    known = {name: facet for name, facet in code.items() if facet}
    return run_event(f"{view}@{at}", "COMPLETE", at, f"define_{view}", [source], [output], job_facets=known)


@pytest.mark.parametrize("read", ["inner", "outer"])
@pytest.mark.parametrize(
    ("definitions", "found"),
    [
        ([("SELECT 1", None), ("SELECT 2", None)], ["changes"]),
        ([("SELECT 1", None), ("SELECT 2", None), ("SELECT 2", None)], ["changes"]),
        ([("SELECT 1", None), ("SELECT 2", None), ("SELECT 1", None)], []),
        ([("SELECT 1", "a"), ("SELECT 1", "b")], []),
        ([(None, "a"), (None, "b")], ["changes"]),
        ([(None, None), ("SELECT 1", "a")], []),
    ],
)
def test_a_reader_is_stale_if_its_view_is_defined_otherwise(faults, read, definitions, found):
    views = [defined("inner", 15 + 100 * number, "raw", *one) for number, one in enumerate(definitions)]
    events = ran("load", 10, [], ["raw"]), defined("outer", 16, "inner"), ran("build", 20, [read], ["mart"]), *views
    assert faults("mart", *events) == found
    assert faults("mart", *events, ran("build", 400, [read], ["mart"])) == []


def checked(at, passed):
    facets = {"dataQualityAssertions": {"assertions": [{"assertion": "unique", "success": passed}]}}
    return ran("test", at, [named("raw", inputFacets=facets)], [])


REBUILT_FROM_BAD_ROWS = (
    *BUILT,
    checked(30, passed=False),
    ran("build", 120, ["raw"], ["mart"], period=100),
    ran("report", 130, ["mart"], ["report"]),
)


def test_a_table_that_is_rebuilt_from_failing_rows_is_held_up_until_they_pass(faults):
    assert faults("report", *REBUILT_FROM_BAD_ROWS) == ["held_up"]
    assert faults("report", *REBUILT_FROM_BAD_ROWS, checked(200, passed=True)) == []


def test_failing_rows_do_not_explain_why_a_rebuilt_table_is_late(store):
    store.save_policies('[[dataset]]\nname = "mart"\nmax_age = "2h"')
    deliver(store, *REBUILT_FROM_BAD_ROWS)
    queries = Queries(store, minute(500))
    found = [(one.kind, one.level, [held.name for held in one.holds_up]) for one in queries.incidents().items]
    assert found == [("late", "critical", ["report"]), ("quality", None, ["mart", "report"])]
    assert {cause.kind for cause in queries.why(NAMESPACE, "mart").causes} == {"quality", "not_run"}
