"""No answer turns into an all-clear because its cause lies far back in time, or far away in the graph."""

from runfold.services.queries import Queries
from tests.support.folding import NAMESPACE, deliver, named, run_event, under
from tests.support.tracing import made


def test_a_dropped_partition_fails_its_check_after_any_amount_of_upkeep(store):
    def table(partition=None, lifecycle=None):
        subset = {"outputCondition": {"type": "partition", "partitions": [{"identifier": partition}]}}
        change = lifecycle and {"lifecycleStateChange": {"lifecycleStateChange": lifecycle}}
        return named("t", facets=change, outputFacets=partition and {"subset": subset})

    deliver(
        store,
        run_event("load", "COMPLETE", 0, "load", ["source"], [table("day=1")]),
        run_event("drop", "COMPLETE", 1, "janitor", outputs=[table("day=1", "DROP")]),
        *(run_event(f"tidy{n}", "COMPLETE", 2 + n, "janitor", outputs=[table(lifecycle="ALTER")]) for n in range(150)),
    )
    assert [fault.kind for fault in Queries(store).check(NAMESPACE, "t", partition="day=1").faults] == ["dropped"]


def test_a_workflows_impact_has_the_tasks_that_its_recent_runs_left_out(store):
    for at, task in enumerate(["monthly", "daily", "daily"]):
        deliver(
            store,
            run_event(f"dag{at}", "COMPLETE", at, "dag"),
            run_event(f"task{at}", "COMPLETE", at, task, outputs=[f"{task}_table"], facets=under(f"dag{at}", "dag")),
        )
    found = [one.name for one in Queries(store).impact("job", NAMESPACE, "dag").items]
    assert found == ["daily", "monthly", "daily_table", "monthly_table"]


def test_a_comparison_finds_new_code_at_the_top_of_a_long_chain(store):
    for start, code in ((0, "v1"), (100, "v2")):
        chain = (made(f"job{n}", start + n, [f"t{n - 1}"], f"t{n}") for n in range(1, 30))
        deliver(store, made("job0", start, [], "t0", code=code), *chain)
    assert [(one.job.name, one.after) for one in Queries(store).diff("job29@129").upstream] == [("job0", "v2")]
