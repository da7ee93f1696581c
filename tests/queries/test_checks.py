from typing import get_args

import pytest

from runfold.errors import InvalidInput, NotFound
from runfold.services.queries import Queries
from runfold.views import Allowance
from tests.support.estate import asserted, chain, dbt_test, due_hourly, part, ran, saying, view, with_result
from tests.support.folding import NAMESPACE, deliver, minute, named, run_event, under


@pytest.fixture
def queries(store):
    return Queries(store, at=minute(30))


@pytest.fixture
def faults(queries):
    def faults(name="orders", namespace=NAMESPACE, **options):
        check = queries.check(namespace, name, **options)
        assert bool(check) == check.passed == (not check.faults)
        return [fault.kind for fault in check.faults]

    return faults


def siblings():
    return [
        run_event("bad", "FAIL", 5, "clean", ["raw"], ["orders"], under("dag@1", "dag")),
        run_event("good", "COMPLETE", 6, "clean", ["raw"], ["orders"], under("dag@1", "dag")),
        run_event("mends", "COMPLETE", 7, "clean"),
    ]


RETIRED = {"eventTime": minute(5).isoformat(), "dataset": named("orders", facets={"runfold_retired": {}})}
CASES = {
    "unwritten": [ran("clean", 0, ["raw"], ["orders"], end="START")],
    "late": chain(-100),
    "changes": [*chain(), ran("load", 5, [], ["raw"])],
    "partial": [*chain(), *siblings()],
    "dropped": [*chain(), ran("tidy", 5, [], [saying("orders", "DROP")])],
    "truncated": [*chain(), ran("tidy", 5, [], [saying("orders", "TRUNCATE")])],
    "retired": [*chain(), RETIRED],
    "ignored": chain(),
    "failing": [*chain(), asserted("orders", 5, False)],
    "warnings": [*chain(), asserted("orders", 5, False, "WARN")],
    "untested": [*chain(), asserted("orders", 5, None)],
    "rejected": [*chain(), ran("clean", 5, ["raw"], ["orders"], end="FAILED")],
    "held_up": [*chain(), ran("load", 5, end="FAIL")],
    "unheard": [
        *chain(),
        run_event("s", "START", -2_000, "copy", [], ["orders"], None, {"jobType": {"processingType": "STREAMING"}}),
    ],
}


@pytest.mark.parametrize("kind", get_args(Allowance))
def test_each_fault_fails_alone_and_only_its_own_allowance_lets_it_through(store, queries, faults, kind):
    policies = {"unwritten": "", "unheard": "", "ignored": '[[ignore]]\nname = "orders"'}
    store.save_policies(policies.get(kind, due_hourly("orders")))
    deliver(store, *CASES[kind])
    assert faults() == [kind]
    assert faults(allow=[other for other in get_args(Allowance) if other != kind]) == [kind]
    allowed = queries.check(NAMESPACE, "orders", allow=kind)
    assert allowed.passed and [fault.kind for fault in allowed.allowed] == [kind]


def test_a_good_dataset_passes_and_an_unknown_one_does_not(store, faults):
    store.save_policies(due_hourly("*"))
    deliver(store, *chain(), asserted("orders", 5, True))
    assert faults() == faults("revenue", upstream=True) == []
    with pytest.raises(NotFound):
        faults("order", allow=list(get_args(Allowance)))


def test_a_pass_does_not_answer_for_newer_rows_that_the_test_could_not_run_on(store, faults):
    passed, broke = [with_result("orders", True, "0")], [with_result("orders", False)]
    deliver(store, *chain(), dbt_test("test", 2, passed, "COMPLETE"), dbt_test("test", 3, broke))
    assert faults() == []
    deliver(store, ran("clean", 4, ["raw"], ["orders"]), dbt_test("test", 5, broke))
    assert faults() == ["untested"]
    deliver(store, dbt_test("test", 6, passed, "COMPLETE"))
    assert faults() == []


def test_a_level_of_unknown_is_late(store, queries, faults):
    store.save_policies(due_hourly("orders", more="min_rows = 1"))
    deliver(store, ran("clean", 0, [], [named("orders", outputFacets={"outputStatistics": {"rowCount": 0}})]))
    assert queries.dataset(NAMESPACE, "orders").late.level == "unknown"
    assert faults() == ["late"]


def test_upstream_finds_a_fault_that_holds_nothing_up(store, queries, faults):
    deliver(store, ran("load", 0, ["outside"], ["raw"]), asserted("raw", 0, False, "WARN"), *chain()[1:])
    assert faults("revenue") == []
    [fault] = queries.check(NAMESPACE, "revenue", upstream=True).faults
    assert (fault.kind, fault.dataset.name) == ("warnings", "raw")
    assert faults("revenue", upstream=True, allow="warnings") == []
    store.save_policies(due_hourly("outside"))
    assert faults("revenue", upstream=True, allow="warnings") == ["late"]


@pytest.mark.parametrize(("lifecycle", "fault"), [("DROP", "dropped"), ("TRUNCATE", "truncated")])
@pytest.mark.parametrize(
    ("workflow_run", "at", "passes"), [("dag@1", 3, True), ("dag@2", 3, False), ("dag@1", 1, False)]
)
def test_upstream_passes_over_a_staging_table_that_its_reader_has_used_up(
    store, faults, lifecycle, fault, workflow_run, at, passes
):
    deliver(
        store,
        run_event("stage", "COMPLETE", 0, "stage", [], ["staging"], under("dag@1", "dag")),
        run_event("load", "COMPLETE", 2, "load", ["staging"], ["orders"], under("dag@1", "dag")),
        run_event("tidy", "COMPLETE", at, "tidy", [], [saying("staging", lifecycle)], under(workflow_run, "dag")),
    )
    assert faults(upstream=True, allow="changes") == ([] if passes else [fault])


@pytest.mark.parametrize("kind", ["unwritten", "partial", "dropped", "truncated"])
def test_a_view_is_no_better_than_the_tables_under_it(store, queries, faults, kind):
    deliver(store, ran("a", 3, ["orders", "outside"], [view("inner")]), ran("b", 4, ["inner"], [view("outer")]))
    assert faults("outer") == []
    deliver(store, *CASES[kind])
    for upstream in (False, True):
        check = queries.check(NAMESPACE, "outer", upstream=upstream, allow="changes")
        assert [one.kind for one in check.faults if one.dataset.name != "raw"] == [kind]
        assert check.faults[0].dataset.name == "orders" and check.faults[0].dataset in check.awaits


def test_each_partition_answers_for_itself(store, faults):
    deliver(
        store,
        ran("create", 0, [], ["orders"]),
        *(ran("load", day, [], [part("raw", f"d{day}")]) for day in (1, 2, 3)),
        *(ran("clean", 3 + day, [part("raw", f"d{day}", "input")], [part("orders", f"d{day}")]) for day in (1, 2, 3)),
        ran("load", 10, [], [part("raw", "d2")]),
        ran("tidy", 11, [], [part("orders", "d3") | saying("orders", "DROP")]),
        ran("clean", 12, [], [part("orders", "d4")], end="START"),
    )
    found = [faults(partition=f"d{day}") for day in (1, 2, 3, 4)]
    assert found == [[], ["changes"], ["dropped"], ["unwritten"]]
    assert faults(partition="d", allow=list(get_args(Allowance))) == ["unknown_partition"]
    with pytest.raises(InvalidInput, match="partition"):
        faults(partition="")


def test_a_write_that_names_no_partition_does_not_refill_one_after_a_truncation(store, faults):
    deliver(store, ran("load", 0, [], [part("orders", "d1")]), ran("other", 6, [], ["orders"]))
    assert faults(partition="d1") == []
    deliver(store, ran("tidy", 5, [], [saying("orders", "TRUNCATE")]))
    assert (faults(), faults(partition="d1")) == ([], ["truncated"])
    deliver(store, ran("load", 7, [], [part("orders", "d1")]))
    assert faults(partition="d1") == []


def test_a_path_that_names_a_partition_is_not_answered_by_its_dataset(store, faults):
    deliver(store, ran("load", 0, [], [{"namespace": "s3://lake", "name": "events/day=1"}]))
    assert faults("events/day=1", "s3://lake") == []
    assert faults("events/day=2", "s3://lake") == ["unknown_partition"]
    for name, partition in (("events/day=*", None), ("events/day=2", "day=1")):
        with pytest.raises(InvalidInput, match="one partition"):
            faults(name, "s3://lake", partition=partition)


def test_a_run_passes_by_its_outcome(store, queries):
    deliver(
        store,
        *(ran(end, 0, end=end) for end in ("COMPLETE", "FAIL", "ABORT", "START")),
        ran("dag", 2),
        ran("task", 1, end="FAIL", facets=under("dag@2", "dag")),
    )
    checks = [queries.check_run(run_id) for run_id in ("COMPLETE@0", "FAIL@0", "ABORT@0", "START@0", "dag@2")]
    assert [(bool(one), one.ended) for one in checks] == [(1, 1), (0, 1), (0, 1), (0, 0), (0, 1)]
