"""Incidents share what they hold up. Work is counted in Python's calls and in stored bytes, so no clock is involved."""

import cProfile
import random

import pytest
from msgspec import msgpack

from runfold.engine.context import Context
from runfold.pipeline import wall_clock
from runfold.stages.datasets.keys import DATASETS
from runfold.stages.incidents import holdings
from runfold.stages.incidents.current import incidents_covering, open_incidents
from runfold.stages.incidents.status import HELD_PATHS, STOPPED_RUNS, SUBJECTS
from runfold.storage.redis.generations import scan
from runfold.storage.redis.reads import reader
from runfold.times import micros
from tests.oracle import AT, POLICIES, history
from tests.queries.test_cost_of_answers import calls
from tests.stages.incidents.scenes import HOURLY, wrote
from tests.stages.test_any_order import deliver_at_once
from tests.support.folding import NAMESPACE, minute, run_event, under


def estate(size):
    """`size` loaders each feed a staging table, those feed one mart, and `size` reports read it at different times."""
    for n in range(size):
        yield wrote(f"dag.load{n}", 0, [], [f"raw{n}"])
        yield wrote(f"dag.stage{n}", 1, [f"raw{n}"], [f"stage{n}"])
        yield wrote(f"dag.report{n}", 10 + n / size, ["mart"], [f"report{n}"])
    yield wrote("dag.mart", 2, [f"stage{n}" for n in range(size)], ["mart"])


def failing_one_by_one(size):
    """Each loader fails just after another report was built, so no two hold up the same reports."""
    return [run_event(f"bad{n}", "FAIL", 10 + n / size, f"dag.load{n}") for n in range(size)]


def failing_in_one_workflow(size):
    states = {f"report{n}": "upstream_failed" for n in range(size)}
    tasks = (run_event(f"bad{n}", "FAIL", 9, f"dag.load{n}", facets=under("run", "dag")) for n in range(size))
    return [*tasks, run_event("run", "FAIL", 9, "dag", facets={"airflowState": {"tasksState": states}})]


def never_running_again(size):
    return []


def calls_in_the_stage(function, *args, **kwargs):
    profile = cProfile.Profile()
    result = profile.runcall(function, *args, **kwargs)
    entries = (entry for entry in profile.getstats() if "/incidents/" in getattr(entry.code, "co_filename", ""))
    return sum(entry.callcount for entry in entries), result


@pytest.mark.parametrize("trouble", [failing_one_by_one, failing_in_one_workflow, never_running_again])
def test_ten_times_the_loaders_and_reports_cost_at_most_15_times_as_much(scene, trouble):
    def costs(size):
        scene.store.client.flushall()
        scene.policies(HOURLY)
        scene.at(11, *estate(size))
        in_rounds, _ = calls_in_the_stage(scene.go_to, 200, *trouble(size), wrote("apart", 199, [], ["unrelated"]))
        in_a_page, page = calls_in_the_stage(scene.queries.incidents, order="worst", limit=5)
        assert (page.items[0].level, page.items[0].late_total) == ("critical", size + 3)
        tables = SUBJECTS, STOPPED_RUNS, HELD_PATHS
        stored = sum(len(msgpack.encode(records)) for table in tables for records in scan(scene.store, table))
        in_a_check, check = calls(scene.queries.check, NAMESPACE, "unrelated")
        assert check.passed
        return {"rounds": in_rounds, "page": in_a_page, "bytes": stored}, in_a_check

    (small, small_check), (large, large_check) = costs(10), costs(100)
    assert all(large[part] <= 15 * small[part] for part in small), (small, large)
    assert large_check <= 1.05 * small_check


def test_a_routine_run_costs_the_same_however_many_incidents_are_open_elsewhere(scene):
    def cost(size):
        scene.store.client.flushall()
        scene.policies(HOURLY)
        scene.at(200, *estate(size), *failing_one_by_one(size), wrote("apart", 199, [], ["unrelated"]))
        events = run_event("apart@201", "START", 200, "apart"), wrote("apart", 201, [], ["unrelated"])
        return calls_in_the_stage(scene.go_to, 201, *events)[0]

    assert cost(20) == cost(2)


def test_a_running_task_costs_the_same_however_many_of_its_siblings_have_failed(scene):
    def cost(size):
        scene.store.client.flushall()
        scene.at(5, *(run_event(f"bad{n}", "FAIL", 1, f"dag.t{n}", facets=under("run", "dag")) for n in range(size)))
        return calls_in_the_stage(scene.go_to, 6, run_event("r", "START", 6, "dag.other", facets=under("run", "dag")))[
            0
        ]

    assert cost(20) <= 1.1 * cost(2)


def assert_covering_agrees_with_the_list(store, at):
    def ask(rule, *args):
        context = Context(reader(store), store.policies(), at)
        return context.read.run(rule(context, *args))

    read, listed = reader(store), ask(open_incidents)
    datasets = read.run(read.members(DATASETS))
    at_once = ask(incidents_covering, datasets)
    for name in datasets:
        expected = sorted(one.id for one in listed if name in (one.cause.own_dataset, *one.holds_up()))
        assert sorted(one.id for one in ask(incidents_covering, [name])[name]) == expected, name
        assert sorted(one.id for one in at_once[name]) == expected, name
    assert [one.holds_up_total for one in listed] == [len(one.holds_up()) for one in listed]


@pytest.mark.parametrize("seed", range(4))
def test_the_incidents_found_from_one_dataset_are_those_in_the_list(store, seed):
    store.save_policies(POLICIES)
    deliver_at_once(store, history(seed))
    for at in (micros(AT), wall_clock.now()):
        assert_covering_agrees_with_the_list(store, at)


@pytest.mark.parametrize("seed", range(3))
def test_walks_of_any_size_agree_through_cycles_stalls_and_rewiring(scene, monkeypatch, seed):
    rng, names = random.Random(seed), [f"d{number}" for number in range(7)]
    scene.policies(HOURLY + '[[job]]\nmax_duration = "20m"\nsilent_after = "45m"')
    for now in range(0, 400, 20):
        name, kind = rng.choice(names), rng.choice(["COMPLETE"] * 4 + ["FAIL", "START"])
        inputs, outputs = rng.sample(names, rng.choice([0, 1, 2])), [name, *rng.sample(names, rng.choice([0, 0, 1]))]
        found = scene.at(now, run_event(f"r{now}", kind, now - rng.randrange(40), name, inputs, outputs))
        with monkeypatch.context() as patch:
            patch.setattr(holdings, "_CAUSES_A_WALK", 2)
            assert scene.queries.incidents().items == found
            assert_covering_agrees_with_the_list(scene.store, micros(minute(now + rng.choice([-50, 0, 50]))))
