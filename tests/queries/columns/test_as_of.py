"""The graph as of a time is the one that a store had when it held only the events up to then."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from runfold.errors import InvalidInput
from runfold.services.queries import Queries
from tests.support.folding import NAMESPACE, deliver, minute, named, run_event, under
from tests.support.tracing import made, table

TABLES = "abcde"


def day(seed):
    rng, events = random.Random(seed), []
    for at in range(0, 120, 3):
        job, (output, *inputs) = rng.choice("pqr"), rng.sample(TABLES, rng.randint(2, 3))
        written = table(output, x=[f"{inputs[0]}.{rng.choice('xy')}"])
        if rng.random() < 0.2:
            declared = {"job": named(job), "inputs": list(map(named, inputs)), "outputs": [written]}
            events.append({"eventTime": minute(at).isoformat(), **declared})
        else:
            for offset, kind in enumerate(["START", rng.choice(["COMPLETE", "COMPLETE", "FAIL"])]):
                events.append(run_event(f"r{at}", kind, at + offset, job, inputs, [written]))
    return events


def graphs(queries, names, **options):
    def shape(view):
        return [(node.key, node.past) for node in view.nodes], view.edges

    return [
        (
            shape(queries.lineage("dataset", NAMESPACE, name, **options)),
            queries.columns(NAMESPACE, name, "x", **options),
        )
        for name in names
    ]


@pytest.mark.parametrize("seed", range(2))
def test_each_moment_comes_back(store, seed):
    queries, then = Queries(store), []
    for number, event in enumerate(day(seed)):
        deliver(store, event)
        if number % 3 == 0:
            names = [one.name for one in queries.datasets().items]
            then.append((event["eventTime"], names, graphs(queries, names)))
    for time, names, wanted in then:
        assert graphs(queries, names, as_of=minute(0).fromisoformat(time)) == wanted, time


def jobs(store, at):
    view = Queries(store).lineage("dataset", NAMESPACE, "a", direction="downstream", as_of=minute(at))
    return [node.name for node in view.nodes if node.type == "job"]


def test_a_job_is_there_until_it_was_renamed_retired_or_left_its_dag(store):
    def dag(at, *tasks):
        return run_event(f"dag{at}", "START", at, "dag", job_facets={"airflow": {"tasks": dict.fromkeys(tasks, 1)}})

    def said(at, job, **facets):
        return {"eventTime": minute(at).isoformat(), "job": named(job, facets=facets)}

    deliver(store, made("old", 1, ["a"]), made("gone", 1, ["a"]), made("dag.t", 1, ["a"], facets=under("dag0", "dag")))
    deliver(store, dag(0, "t"), said(3, "new", runfold_rename={"from": named("old")}))
    deliver(store, said(5, "gone", runfold_retired={}), dag(7, "other"))
    assert [jobs(store, at) for at in range(0, 10, 2)] == [
        [],
        ["dag.t", "gone", "old"],
        ["dag.t", "gone"],
        ["dag.t"],
        [],
    ]


def test_joined_names_are_one_job_in_the_past_too(store):
    deliver(store, made("p@1", 1, ["a"]), made("p@2", 3, ["b"]))
    store.save_policies('[[same]]\njob = { name = "*@*" }\nas = { name = "p" }')
    deliver(store)
    assert [jobs(store, at) for at in (2, 4)] == [["p"], []]


def test_a_time_that_has_not_come_is_refused(store):
    deliver(store, run_event("r", "COMPLETE", 1, outputs=[named("a", facets={"schema": {"fields": [{"name": "x"}]}})]))
    queries, tomorrow = Queries(store), datetime.now(UTC) + timedelta(days=1)
    with pytest.raises(InvalidInput, match="has not come yet"):
        queries.lineage("dataset", NAMESPACE, "a", as_of=tomorrow)
    with pytest.raises(InvalidInput, match="has not come yet"):
        queries.columns(NAMESPACE, "a", "x", as_of=tomorrow)
