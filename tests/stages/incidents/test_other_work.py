"""One job may serve several customers or environments. Its success for one does not end its failure for another."""

import pytest

from runfold.services.queries import Queries
from tests import oracle
from tests.stages.incidents.scenes import brief, told, typed, wrote
from tests.stages.incidents.test_recovery import dag_run, day, failed, task
from tests.support.folding import NAMESPACE, minute, named, run_event


def load(at, region, make=wrote):
    return make("load", at, [region], [f"t_{region}"])


def append(at, source, make=wrote):
    return make("load", at, [source], ["t_eu"])


def partition(at, region, make=wrote):
    return make("load", at, ["a"], [day("t_eu", region)])


def with_log(at, region, make=wrote):
    return make("load", at, [region], [f"t_{region}", "log"])


def in_a_dag(at, region, make=wrote):
    kind, state = ("COMPLETE", "success") if make is wrote else ("FAIL", "failed")
    ending = dag_run(f"d{at}", kind, at + 0.5, load=state)
    ending["run"]["facets"]["airflowDagRun"]["dagRun"]["run_id"] = f"d{at}"
    return [task("load", kind, at, [region], [f"t_{region}"], of=f"d{at}"), ending]


def flat(*events):
    return [one for event in events for one in (event if isinstance(event, list) else [event])]


def agrees_with_the_oracle(scene, events):
    scene.policies(oracle.POLICIES)
    scene.go_to(100)
    views = list(Queries(scene.store, oracle.AT).export())
    return oracle.compare(views, oracle.expected(events)) == []


@pytest.mark.parametrize("go", [load, append, with_log, in_a_dag])
def test_a_success_for_another_customer_leaves_the_failure_open(scene, go):
    def ask():
        return scene.queries.check(NAMESPACE, "t_eu").passed, len(scene.queries.incidents().items)

    events = flat(go(0, "eu"), go(1, "us"), go(2, "eu", failed), go(3, "us"))
    answer, news = told(scene, events, ask)
    assert (answer, [what for what, *_ in news]) == ((False, 1), ["opened"])
    assert scene.at(6, *flat(go(5, "eu"))) == []
    assert [one.ended_at for one in scene.queries.incidents(since=minute(0)).items] == [minute(5)]


def test_the_other_customers_table_is_neither_held_up_nor_planned(scene):
    events = [load(0, "eu"), load(1, "us"), load(2, "eu", failed), load(3, "us")]
    assert brief(scene.at(4, *events)) == [("failed", "load", ["t_eu"])]
    assert scene.queries.check(NAMESPACE, "t_us").passed
    assert [len(scene.queries.plan(NAMESPACE, name).steps) for name in ("t_eu", "t_us")] == [1, 0]
    assert agrees_with_the_oracle(scene, events)


def test_each_of_two_failed_customers_is_held_up_until_its_own_success(scene):
    events = [load(0, "eu"), load(1, "us"), load(2, "eu", failed), load(3, "us", failed)]
    assert brief(scene.at(4, *events)) == [("failed", "load", ["t_eu", "t_us"])]
    assert brief(scene.at(5, load(5, "us"))) == [("failed", "load", ["t_eu"])]


def test_a_model_built_on_a_laptop_does_not_end_productions_failure(scene):
    as_model, local = typed("DBT", "MODEL"), named("t") | {"namespace": "localhost"}
    events = [
        wrote("model", 0, ["a"], ["t"], job_facets=as_model),
        failed("model", 1, ["a"], ["t"], job_facets=as_model),
        wrote("model", 2, ["a"], [local], job_facets=as_model),
    ]
    assert told(scene, events, lambda: scene.queries.check(NAMESPACE, "t").passed)[0] is False


def test_an_earlier_write_that_arrives_late_brings_the_failure_back(scene):
    assert scene.at(4, load(2, "eu", failed), load(3, "us")) == []
    assert brief(scene.at(4, load(0, "eu"))) == [("failed", "load", ["t_eu"])]


MENDED = {
    "a misspelt table": [load(0, "eu"), load(1, "ue", failed), load(2, "eu")],
    "a dated table": [load(0, "20260301"), load(1, "20260301", failed), load(2, "20260302")],
    "a temporary table": [with_log(0, "x7f"), with_log(1, "a91", failed), with_log(2, "c3d")],
    "a source that is replaced": [append(0, "old"), append(1, "old", failed), append(2, "new")],
    "a source that is taken back": [append(0, "old"), append(1, "new"), append(2, "new", failed), append(3, "old")],
    "a success that reports no source": [
        append(0, "eu"),
        wrote("load", 1, [], ["t_eu"]),
        append(2, "eu", failed),
        wrote("load", 3, [], ["t_eu"]),
    ],
    "the next day's partition": [partition(0, 1), partition(1, 1, failed), partition(2, 2)],
    "a success that names nothing": [load(0, "eu"), load(1, "eu", failed), wrote("load", 2, [], []), load(3, "us")],
    "two runs between them": [
        wrote("load", 0, [], ["b", "c"]),
        failed("load", 1, [], ["b", "c"]),
        run_event("b", "COMPLETE", 2, "load", [], ["b"]),
        run_event("c", "COMPLETE", 3, "load", [], ["c"]),
    ],
}


@pytest.mark.parametrize("events", MENDED.values(), ids=MENDED)
def test_a_failure_still_ends_with(scene, events):
    found, news = told(scene, events, lambda: scene.queries.incidents().items)
    assert (found, [what for what, *_ in news]) == ([], ["opened", "resolved"])
    assert [one.ending for one in scene.queries.incidents(since=minute(0)).items] == ["recovered"]


LOST = [load(0, "eu"), load(1, "us"), run_event("lost", "START", 2, "load", ["eu"], ["t_eu"])]
AFTER_A_SILENCE = {
    "an aborted run": ([run_event("next", "ABORT", 2_000, "load", ["eu"], ["t_eu"])], ["silent"]),
    "a success for another customer": ([load(2_000, "us")], ["silent"]),
    "a failure for another customer": ([load(1_999, "us", failed), load(2_000, "us")], ["silent"]),
    "a failure": ([load(2_000, "eu", failed)], ["failed"]),
    "a success": ([load(2_000, "eu")], []),
}


@pytest.mark.parametrize(("later", "expected"), AFTER_A_SILENCE.values(), ids=AFTER_A_SILENCE)
def test_the_incidents_of_a_silent_run_after(scene, later, expected):
    def ask():
        return [one.kind for one in scene.queries.incidents().items], scene.queries.check(NAMESPACE, "t_eu").passed

    assert told(scene, [*LOST, *later], ask)[0] == (expected, not expected)
    past = [one.ended_at for one in scene.queries.incidents(since=minute(0)).items if one.kind == "silent"]
    assert past == [None if expected == ["silent"] else minute(2_000)]


def test_a_silence_comes_back_when_a_late_event_shows_that_its_table_is_a_usual_one(scene):
    assert scene.at(2_001, *LOST[1:], load(2_000, "us")) == []
    assert [one.kind for one in scene.at(2_001, LOST[0])] == ["silent"]


def test_a_silence_ends_with_the_next_dates_table(scene):
    lost = run_event("lost", "START", 2, "load", [], ["t_20260301"])
    assert scene.at(2_001, load(0, "20260301"), lost, load(2_000, "20260302")) == []


def test_a_silent_job_holds_up_the_table_of_each_silent_run(scene):
    also_lost = run_event("also lost", "START", 3, "load", ["us"], ["t_us"])
    assert brief(scene.at(2_001, *LOST, also_lost, load(2_000, "za"))) == [("silent", "load", ["t_eu", "t_us", "t_za"])]
