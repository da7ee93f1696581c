"""Each kind of incident, as a list gives it and as the feed announces it."""

import random
from collections import Counter
from itertools import permutations

import pytest

from runfold.pipeline.derive import derive
from runfold.pipeline.fold import fold
from runfold.services.rebuild import rebuild
from runfold.settings import Settings
from runfold.stages.incidents.kinds import lasting_kind
from runfold.stages.incidents.lineage import components
from runfold.storage.redis.store import Store
from tests.queries.test_cost_of_answers import calls
from tests.stages.incidents.scenes import HOURLY, Scene, brief, wrote
from tests.support.estate import dbt_test, saying, with_result
from tests.support.folding import incoming, minute, named, run_event, under


def test_a_task_whose_event_comes_late_is_held_up_by_its_workflows_incident(scene):
    def task(name, at):
        return wrote(name, at, [], [name], facets=under("good", "flow"))

    good = run_event("good", "COMPLETE", 10, "flow"), task("first", 1), task("last", 9)
    assert brief(scene.at(30, *good, run_event("bad", "FAIL", 30, "flow"))) == [("failed", "flow", ["first", "last"])]
    assert brief(scene.at(31, task("middle", 5))) == [("failed", "flow", ["first", "last", "middle"])]


def test_a_load_that_fails_three_times_is_one_incident_that_escalates_once_a_level(scene):
    scene.policies(HOURLY)
    marts = [f"m{number:03}" for number in range(120)]
    assert scene.at(2, wrote("load", 0, [], ["raw"]), *(wrote(name, 1, ["raw"], [name]) for name in marts)) == []
    ids = set()
    for now in (30, 70, 130):
        [incident] = scene.at(now, run_event(f"bad{now}", "FAIL", now, "load"))
        ids.add(incident.id)
    assert scene.news() == [("opened", "failed", "load"), *[("escalated", "failed", "load")] * 2]
    assert (len(ids), incident.level, incident.run_id, incident.since) == (1, "critical", "bad130", minute(30))
    assert (len(incident.holds_up), incident.holds_up_total, incident.late_total) == (100, 121, 121)
    held = scene.queries.each(scene.queries.held_up, incident.id, limit=50)
    assert [(one.name, one.level) for one in held] == [(name, "critical") for name in (*marts, "raw")]

    assert scene.at(142, wrote("load", 140, [], ["raw"]), *(wrote(name, 141, ["raw"], [name]) for name in marts)) == []
    assert scene.news() == [("resolved", "failed", "load")]


def test_a_workflow_that_never_starts_holds_up_its_tasks_tables(scene):
    scene.policies(HOURLY + '[[job]]\nname = "dag"\ncron = "0 * * * *"\ngrace = "5m"')
    task = wrote("dag.load", 1, [], ["raw"], facets=under("d", "dag"))
    assert scene.at(59, run_event("d", "START", 0, "dag"), task, run_event("d", "COMPLETE", 2, "dag")) == []
    [incident] = scene.at(65)
    assert (brief([incident]), incident.since) == ([("missed", "dag", ["raw"])], minute(65))
    assert brief(scene.at(66, run_event("next", "START", 66, "dag"))) == [("late", "raw", [])]


@pytest.mark.parametrize("selector", ['owner = "finance"', 'name = "dag*"'])
def test_a_cron_that_selects_a_workflow_does_not_hurry_its_tasks(scene, selector):
    scene.policies(f'[[job]]\n{selector}\ncron = "0 * * * *"')
    owned = {"ownership": {"owners": [{"name": "finance"}]}}
    task = wrote("dag.load", 30, [], ["raw"], facets=under("d", "dag"))
    first = [task, run_event("d", "START", 0, "dag", job_facets=owned), run_event("d", "COMPLETE", 31, "dag")]
    assert scene.at(80, *first, run_event("next", "START", 60, "dag")) == []
    assert scene.queries.incidents(since=minute(0)).items == []
    assert [(one.kind, one.subject.name) for one in scene.at(130)] == [("missed", "dag")]


def test_a_task_keeps_a_cron_of_its_own(scene):
    scene.policies("".join(f'[[job]]\nname = "{name}"\ncron = "0 * * * *"\n' for name in ("dag.load", "dag")))
    task = wrote("dag.load", 1, [], ["raw"], facets=under("d", "dag"))
    found = scene.at(70, task, run_event("next", "START", 60, "dag"))
    assert [(one.kind, one.subject.name) for one in found] == [("missed", "dag.load")]


def dag_run(run_type, period, at):
    facets = {
        "airflowDagRun": {"dagRun": {"run_id": f"{run_type}__{period}"}},
        "nominalTime": {"nominalStartTime": minute(period).isoformat()},
    }
    return run_event(f"{run_type} {period}", "COMPLETE", at, "dag", facets=facets)


@pytest.mark.parametrize("length", [1, 25])
def test_a_backfill_ends_a_missed_start_only_if_it_is_for_the_last_tick(scene, length):
    scene.policies('[[job]]\ncron = "0 * * * *"')
    [missed] = scene.at(130, dag_run("scheduled", -60, -60), dag_run("scheduled", 0, 0))
    backfill = [dag_run("backfill", -6_000 + 60 * number, 131 + number) for number in range(length)]
    assert scene.at(160, *backfill) == [missed]
    assert [(one.id, one.ending) for one in scene.queries.incidents(since=minute(0)).items] == [(missed.id, None)]
    assert scene.at(161, dag_run("backfill", 120, 161)) == []
    assert scene.news() == [("opened", "missed", "dag"), ("resolved", "missed", "dag")]


def test_a_workflow_that_begins_with_a_backfill_has_missed_nothing(scene):
    scene.policies('[[job]]\ncron = "0 * * * *"')
    assert scene.at(30, dag_run("backfill", -6_000, 20)) == []


def test_a_slow_run_counts_until_it_ends_or_falls_silent_behind_a_later_one(scene):
    scene.policies('[[job]]\nmax_duration = "10m"\nsilent_after = "1h"')
    assert scene.at(9, run_event("a", "START", 0)) == []
    assert [(one.kind, one.since) for one in scene.at(10)] == [("slow", minute(10))]
    assert [one.kind for one in scene.at(21, wrote("job", 20, [], []))] == ["slow"]
    assert scene.at(60) == []
    assert [one.kind for one in scene.at(61, run_event("job@20", "START", -1))] == ["slow", "silent"]


def test_a_hung_shard_is_the_incident_though_a_later_shard_ended(scene):
    scene.policies('[[job]]\nsilent_after = "30m"')
    shard = under("d", "dag")
    events = run_event("hung", "START", 1, "dag.t", facets=shard), wrote("dag.t", 2, [], [], facets=shard)
    assert brief(scene.at(40, run_event("d", "START", 0, "dag"), *events)) == [("silent", "dag.t", [])]


def reported(at, success, event_type="COMPLETE", severity="error"):
    facet = {"assertions": [{"assertion": "unique", "success": success, "severity": severity}]}
    return run_event(f"t{at}", event_type, at, "test", [named("a", inputFacets={"dataQualityAssertions": facet})])


def test_an_assertion_fails_since_its_first_failure_after_a_pass_in_any_order(scene):
    for events in permutations(
        [reported(1, False), reported(2, True), reported(3, False, "FAIL"), reported(4, False, "FAIL")]
    ):
        scene.store.client.flushall()
        for event in (wrote("report", 0, ["a"], ["b"]), *events):
            found = scene.at(10, event)
        assert (brief(found), found[0].since, found[0].run_id) == ([("quality", "a", ["b"])], minute(3), "t4")
    assert scene.at(11, reported(5, False, severity="WARN")) == []


def test_a_failed_audit_stays_an_incident_when_its_staging_table_is_dropped(scene):
    failing = named("stage", facets={"dataQualityAssertions": {"assertions": [{"name": "rows", "success": False}]}})
    audit = run_event("audit", "FAIL", 5, "publish", [failing], ["orders"])

    def open_after(at, *events):
        return [(one.kind, one.subject.name, [held.name for held in one.holds_up]) for one in scene.at(at, *events)]

    assert open_after(5, wrote("publish", 1, ["stage"], ["orders"]), audit) == [("quality", "stage", ["orders"])]
    assert open_after(6, wrote("tidy", 6, [], [saying("stage", "DROP")])) == [("failed", "publish", ["orders"])]
    assert open_after(7, wrote("load", 7, [], ["stage"])) == [("quality", "stage", ["orders"])]
    retirement = {"eventTime": minute(8).isoformat(), "dataset": named("stage", facets={"runfold_retired": {}})}
    assert open_after(8, retirement) == [("failed", "publish", ["orders"])]


def test_a_singular_dbt_test_is_one_incident_and_a_skipped_one_is_none(scene):
    own_run = {"test": {"tests": [{"status": "fail"}]}}
    found = scene.at(
        9,
        dbt_test("orders.test", 1, [with_result("orders", False, "2")]),
        dbt_test("test.balances", 1, ["orders"], **own_run),
        dbt_test("revenue.test", 2, [with_result("revenue", False)]),
        dbt_test("test.skipped", 2, ["revenue"], **own_run),
        dbt_test("test.of_no_table", 3, [], **own_run),
    )
    assert [(one.kind, one.subject.name) for one in found] == [("failed", "test.of_no_table"), ("quality", "orders")]


def test_a_view_is_held_up_though_another_of_its_sources_is_fresh(scene):
    view = named("v", facets={"datasetType": {"datasetType": "VIEW"}})
    events = wrote("p", 0, [], ["a"]), wrote("define", 1, ["a", "other"], [view]), wrote("q", 9, [], ["other"])
    assert brief(scene.at(10, *events, run_event("bad", "FAIL", 5, "p"))) == [("failed", "p", ["a", "v"])]


def test_a_journal_diverges_at_its_entrys_time(scene):
    def attempt(number, activity):
        entries = [{"seq": 0, "step": "requested", "activity": activity}]
        facet = {"runfold_journal": {"execution": "order-1", "attempt": number, "entries": entries}}
        return run_event(f"r{number}", "COMPLETE", number, facets=facet)

    [incident] = scene.at(5, attempt(1, "charge"), attempt(2, "ship"))
    assert (incident.kind, incident.subject.execution, incident.since) == ("diverged", "order-1", minute(2))


def test_a_task_that_is_mended_outside_its_workflow_does_not_bring_back_the_workflow(scene):
    failed = run_event("task", "FAIL", 1, "dag.load", facets=under("one", "dag")), run_event("one", "FAIL", 2, "dag")
    steps = [failed, [run_event("by hand", "COMPLETE", 3, "dag.load")], [run_event("two", "START", 4, "dag")]]
    assert [[one.subject.name for one in scene.at(5, *events)] for events in steps] == [["dag.load"], [], []]


def test_worst_goes_by_level_then_by_what_is_held_up_across_pages(scene):
    scene.policies(HOURLY)
    events = [wrote("oldest", 0, [], ["a"]), wrote("old", 100, [], ["b"]), wrote("wide", 160, [], ["c", "d"])]
    events += [run_event("w", "FAIL", 161, "wide"), run_event("n", "FAIL", 162, "narrow")]
    assert [one.subject.name for one in scene.at(170, *events)] == ["narrow", "wide", "b", "a"]
    worst = scene.queries.each(scene.queries.incidents, order="worst", limit=1)
    assert [one.subject.name for one in worst] == ["a", "wide", "narrow", "b"]
    assert brief(scene.queries.incidents(at=minute(70), kind="late").items) == [("late", "a", [])]


def test_during_a_backlog_a_new_failure_opens_at_once_and_a_resolution_waits(scene):
    scene.at(1, run_event("old", "FAIL", 1, "fixed"))
    scene.news()
    backlog = [wrote(f"busy{n}", 2, [], [f"t{n}"]) for n in range(100)]
    fold(scene.store, incoming([*backlog, wrote("fixed", 2, [], []), run_event("new", "FAIL", 2, "broken")]))
    derive(scene.store, most=50)
    assert scene.news() == [("opened", "failed", "broken")]
    scene.at(3)
    assert scene.news() == [("resolved", "failed", "fixed")]


def test_a_rebuild_announces_no_incident_again(monkeypatch, tmp_path):
    with Store.open(Settings(data_dir=tmp_path)) as store:
        scene = Scene(store, monkeypatch)
        scene.policies(HOURLY + '[[job]]\nname = "job"\ncron = "0 * * * *"\nmax_duration = "5m"\nsilent_after = "9m"')
        before = scene.at(200, run_event("a", "START", 0), wrote("other", 0, [], ["t"]))
        assert sorted(kind for _, kind, _ in scene.news()) == ["late", "missed", "silent", "slow"]
        rebuild(store, lambda *_: None)
        assert (scene.at(201), scene.news()) == (before, [])


@pytest.mark.parametrize("seed", range(4))
def test_the_feed_follows_every_rewiring_and_each_late_dataset_has_a_cause(scene, seed):
    rng, names, open_now = random.Random(seed), [f"d{number}" for number in range(9)], Counter()
    scene.policies(HOURLY)
    for now in range(0, 600, 15):
        name, at = rng.choice(names), now - rng.randrange(40)
        kind = "FAIL" if rng.random() < 0.15 else "COMPLETE"
        found = scene.at(now, run_event(f"r{now}", kind, at, name, rng.sample(names, rng.choice([0, 1, 2])), [name]))
        late = {one.name for one in scene.queries.datasets(late="any").items}
        assert {one.name for incident in found for one in incident.late} == late
        for what, kind, subject in scene.news():
            open_now[lasting_kind(kind), subject] += {"opened": 1, "escalated": 0, "resolved": -1}[what]
        assert open_now == Counter((lasting_kind(one.kind), one.subject.name) for one in found)


@pytest.mark.parametrize("seed", range(50))
def test_components_are_those_that_reach_one_another_upstream_first(seed):
    rng = random.Random(seed)
    graph = {node: rng.sample(range(12), rng.choice([0, 1, 1, 2])) for node in range(12)}
    reach = {node: {node, *graph[node]} for node in graph}
    for _ in graph:
        reach = {node: set().union(*(reach[other] for other in reach[node])) for node in graph}
    place = {node: number for number, group in enumerate(components(graph, graph.get)) for node in group}
    for a, b in permutations(graph, 2):
        assert (place[a] == place[b]) == (b in reach[a] and a in reach[b])
        assert b not in reach[a] or place[a] <= place[b]


def test_a_list_costs_what_is_open(scene):
    def cost(healthy, late):
        scene.store.client.flushall()
        scene.policies(HOURLY)
        fine = (wrote(f"j{n}", 99, [], [f"f{n}"]) for n in range(healthy))
        running = (run_event(f"r{n}", "START", 99, f"j{n}") for n in range(healthy))
        chain = (wrote(f"c{n}", n / late, [f"t{n - 1}"], [f"t{n}"]) for n in range(late))
        scene.at(100, *fine, *running, *chain)
        count, page = calls(scene.queries.incidents)
        assert [one.late_total for one in page.items] == [late]
        return count

    small = cost(30, 20)
    assert cost(300, 20) <= 1.05 * small
    assert cost(30, 200) <= 12 * small
