import json
from datetime import UTC, datetime, timedelta

import pytest

from runfold.errors import NotFound
from runfold.maintenance.retention.expiry import expire_page, sweep
from runfold.pipeline import wall_clock
from runfold.pipeline.derive import settle
from runfold.pipeline.fold import fold
from runfold.services.queries import Queries
from runfold.storage.redis import feed
from runfold.storage.redis.store import Store
from tests.oracle import AT, POLICIES, history
from tests.oracle.compare import differences
from tests.support.folding import NAMESPACE, deliver, incoming, named, run_event, under


def expire_all(store):
    below = None
    while below := expire_page(store, wall_clock.now(), below):
        pass
    settle(store)


def views(store):
    """The export's run ids, and its other views less the parts that list old runs."""
    lines = [json.loads(line) for line in Queries(store, AT).export()]
    for line in lines:
        for history_of_runs in ("versions", "recent_runs", "inventory_kinds", "sql"):
            line["view"].pop(history_of_runs, None)
    return {line["view"]["id"] for line in lines if line["type"] == "run"}, [
        one for one in lines if one["type"] != "run"
    ]


def test_expiry_changes_no_current_view_and_announces_nothing(store):
    store.save_policies(POLICIES)
    deliver(store, *(event for seed in range(3, 23) for event in history(seed, size=12)))
    (runs_before, before), head = views(store), feed.head(store)
    expire_all(store)
    runs_after, after = views(store)
    assert len(runs_before - runs_after) > 50
    assert [line for pair in zip(after, before, strict=True) for line in differences(*pair, pair[0]["type"])] == []
    assert feed.head(store) == head


def days(count):
    for day in range(count):
        at = datetime.now(UTC) - timedelta(days=count - day)
        yield run_event(f"w{day}", "COMPLETE", at, "w")
        yield run_event(f"t{day}", "COMPLETE", at, "t", outputs=["table"], facets=under(f"w{day}", "w"))


def test_a_late_event_does_not_bring_an_expired_run_back(store):
    deliver(store, *days(3))
    expire_all(store)
    head = feed.head(store)
    deliver(store, run_event("t0", "START", datetime.now(UTC), "t", facets=under("w0", "w")))
    assert {run.id for run in Queries(store).runs().items} == {"w2", "t2"}
    assert feed.head(store) == head
    with pytest.raises(NotFound, match="expired"):
        Queries(store).run("t0")


def test_a_run_does_not_expire_before_the_views_that_cite_it_are_derived(store, settings):
    """As when Redis has just been filled from the archive."""
    fold(store, incoming(run_event(f"r{number}", "FAIL", number) for number in range(3)))
    with Store.open(settings.model_copy(update={"retention": timedelta(days=1)})) as limited:
        while sweep(limited):
            pass
    settle(store)
    assert len(Queries(store).runs().items) == 3


def test_nothing_expires_by_default_and_only_older_runs_with_retention(store, settings):
    deliver(store, *days(10))
    assert not sweep(store)
    assert len(Queries(store).runs().items) == 20
    with Store.open(settings.model_copy(update={"retention": timedelta(days=5.5)})) as limited:
        while sweep(limited):
            settle(limited)
    assert {run.id for run in Queries(store).runs().items} == {f"{kind}{day}" for kind in "wt" for day in range(5, 10)}


def test_expiry_brings_back_no_failure_whose_work_was_redone(store):
    for day in (1, 2):
        task = run_event(f"t{day}", "FAIL", day, "old.load", ["a"], ["b"], under(f"w{day}", "old"))
        deliver(store, task, run_event(f"w{day}", "FAIL", day, "old"))
    deliver(
        store, *(run_event(f"new{day}", "COMPLETE", day, "new", ["a" if day < 5 else "c"], ["b"]) for day in (3, 4, 5))
    )
    expire_all(store)
    assert Queries(store).incidents().items == []
    assert {run.id for run in Queries(store).runs().items} == {"t2", "w2", "new4", "new5"}


@pytest.mark.parametrize(("others_days", "failing"), [((0, 2, 6, 7), ["old"]), ((0, 4, 6, 7), [])])
def test_expiry_keeps_what_shows_whether_another_job_is_another_loader(store, others_days, failing):
    """It is one if it also ran between the failed job's last success and first failure."""
    own = {1: "COMPLETE", 3: "FAIL", 5: "FAIL"}
    deliver(store, *(run_event(f"old{day}", ending, day, "old", ["a"], ["b"]) for day, ending in own.items()))
    deliver(store, *(run_event(f"other{day}", "COMPLETE", day, "other", ["a"], ["b"]) for day in others_days))
    for _ in ("before", "after"):
        assert [one.subject.name for one in Queries(store).incidents().items] == failing
        expire_all(store)
    assert "other0" not in {run.id for run in Queries(store).runs().items}


def test_expiry_does_not_let_another_loader_end_a_failure(store):
    runs = [("us", "COMPLETE"), ("eu", "COMPLETE"), ("us", "COMPLETE"), ("eu", "FAIL"), ("us", "COMPLETE")]
    deliver(store, *(run_event(f"r{at}", kind, at, job, ["a"], ["b"]) for at, (job, kind) in enumerate(runs)))
    expire_all(store)
    deliver(store, run_event("next", "COMPLETE", 9, "us", ["a"], ["b"]))
    assert [one.subject.name for one in Queries(store).incidents().items] == ["eu"]


def test_expiry_keeps_the_definition_of_a_view_that_a_table_was_built_from(store):
    view = named("view", facets={"datasetType": {"datasetType": "VIEW"}})
    deliver(
        store,
        run_event("load", "COMPLETE", 0, "load", [], ["raw"]),
        run_event("build", "COMPLETE", 2, "build", ["view"], ["mart"]),
        *(
            run_event(f"v{at}", "COMPLETE", at, "define", ["raw"], [view], job_facets={"sql": {"query": sql}})
            for at, sql in [(1, "SELECT 1"), (3, "SELECT 2"), (4, "SELECT 2"), (5, "SELECT 2")]
        ),
    )
    expire_all(store)
    assert "v3" not in {run.id for run in Queries(store).runs().items}
    assert [step.job.name for step in Queries(store).plan(NAMESPACE, "mart").steps] == ["build"]
