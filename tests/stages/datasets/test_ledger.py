"""A dataset's ledger gives the answers that its whole history would, and keeps a new run's cost flat."""

import json
import random

import pytest

from runfold.services.queries import Queries
from tests.oracle import compare, expected
from tests.queries.test_cost_of_answers import calls
from tests.stages.test_any_order import deliver_chaotically, empty_store, export
from tests.support.folding import NAMESPACE, deliver, minute, named, run_event, under

TWO_HOURS = '[[dataset]]\nname = "t"\nmax_age = "2h"'


def for_period(at):
    return {"nominalTime": {"nominalStartTime": minute(at).isoformat()}}


def changed(kind):
    return named("t", facets={"lifecycleStateChange": {"lifecycleStateChange": kind}})


def backfills(size):
    """The table is five hours old, however many of last year's hours are loaded since."""
    yield run_event("real", "COMPLETE", 0, "load", outputs=["t"], facets=for_period(0))
    for n in range(size):
        yield run_event(f"old{n}", "COMPLETE", 290 + n / size, "load", outputs=["t"], facets=for_period(60 * n - 2e6))


def mapped_tasks(size):
    """Each task loads the table from an input of its own, and the first input has been rewritten since."""
    for n in range(size):
        facets = under("flow", "dag") | {"airflow": {"taskInstance": {"map_index": n}}}
        yield run_event(f"part{n}", "COMPLETE", 200 + n / size, "dag.load", [f"in{n}"], ["t"], facets)
    yield run_event("refresh", "COMPLETE", 250, "source", outputs=["in0"])


def stale_write():
    yield run_event("load", "COMPLETE", 200, "load", ["source"], ["t"])
    yield run_event("refresh", "COMPLETE", 201, "source", outputs=["source"])


def upkeep(size):
    yield from stale_write()
    yield from (run_event(f"alter{n}", "COMPLETE", 210 + n / size, "load", [], [changed("ALTER")]) for n in range(size))


def compactions(size):
    """The loader has read nothing for a long time. It did once, so compaction is still no write."""
    yield run_event("load", "COMPLETE", 0, "load", ["source"], ["t"])
    yield from (run_event(f"bare{n}", "COMPLETE", 1 + n / size, "load", [], ["t"]) for n in range(size))
    yield run_event("compact", "COMPLETE", 299, "compact", ["t"], ["t"])


def other_loaders(size):
    yield from stale_write()
    yield from (run_event(f"other{n}", "COMPLETE", 210 + n / size, f"other{n}", [], ["t"]) for n in range(size))


def dataset_events(size):
    def event(at, facets):
        return {"eventTime": minute(at).isoformat(), "dataset": named("t", facets=facets)}

    yield event(0, {"version": {"datasetVersion": "1"}})
    yield from (event(290 + n / size, changed("ALTER")["facets"]) for n in range(size))


def old_version(size):
    def version(name, number):
        return named(name, facets={"version": {"datasetVersion": str(number)}})

    yield from (run_event(f"v{n}", "COMPLETE", n / size, "source", [], [version("source", n)]) for n in range(size))
    yield run_event("load", "COMPLETE", 200, "load", [version("source", 0)], ["t"])


@pytest.mark.parametrize(
    ("history", "size", "fault"),
    [
        (backfills, 20_200, "late"),
        (mapped_tasks, 2_020, "changes"),
        (upkeep, 1_100, "changes"),
        (compactions, 1_100, "late"),
        (other_loaders, 1_100, "changes"),
        (dataset_events, 150, "late"),
        (old_version, 1_100, "changes"),
    ],
)
def test_no_length_of_history_gives_an_all_clear(store, history, size, fault):
    store.save_policies(TWO_HOURS)
    deliver(store, *history(size))
    assert [one.kind for one in Queries(store, minute(300)).check(NAMESPACE, "t").faults] == [fault]


@pytest.mark.parametrize("history", [backfills, upkeep, compactions])
def test_one_more_run_takes_no_more_work_after_a_longer_history(store, history):
    def cost(size):
        store.client.flushall()
        store.save_policies(TWO_HOURS)
        *earlier, last = history(size)
        deliver(store, *earlier)
        deliver(store, last)
        again = {**last, "eventTime": minute(299.5).isoformat(), "run": {**last["run"], "runId": "again"}}
        return calls(deliver, store, again)[0]

    assert cost(300) <= 1.1 * cost(30)


def untidy_history(seed):
    """A few jobs load, backfill, wrap, compact, truncate and replace one table, which a report reads."""
    chance, events = random.Random(seed), []
    for number, at in enumerate(sorted(chance.sample(range(0, 4_000, 10), 45))):
        job, run_id = chance.choice("aab"), f"r{number}"
        output = (
            changed(chance.choice(["ALTER", "TRUNCATE", "CREATE", "DROP"])) if chance.random() < 0.2 else named("t")
        )
        if chance.random() < 0.2:
            day = {"type": "partition", "partitions": [{"identifier": f"day={chance.randrange(2)}"}]}
            output["outputFacets"] = {"subset": {"outputCondition": day}}
        output.setdefault("outputFacets", {})["outputStatistics"] = {"rowCount": chance.choice([0, 5, 5])}
        facets = for_period(chance.randrange(at + 10)) if chance.random() < 0.6 else {}
        if chance.random() < 0.4:
            facets |= under(f"flow{chance.randrange(3)}", "dag")
        inputs = chance.choice([[], ["t"], ["source"], ["source", "other"], ["other"]])
        events += [
            run_event(run_id, kind, at + took, job, inputs, [output], facets)
            for kind, took in [("START", 0), ("COMPLETE", 4)]
        ]
        if chance.random() < 0.1:
            events.append(
                run_event(f"inner{number}", "COMPLETE", at + 2, "inner", ["other"], ["t"], under(run_id, job))
            )
    events += [
        run_event(f"s{at}", "COMPLETE", at + 5, "feed", [], [name])
        for name, at in [("source", 3_000), ("other", 3_800)]
    ]
    return [*events, run_event("report", "COMPLETE", 3_905, "report", ["t"], ["report"])]


@pytest.mark.parametrize("seed", range(6))
def test_a_ledger_gives_the_oracles_views_in_any_order(settings, seed):
    # The oracle's policies give both these names a deadline, and t1 must bring two rows.
    text = json.dumps(untidy_history(seed)).replace('"shop"', '"a-lake"').replace('"t"', f'"t{1 + seed % 2}"')
    events = json.loads(text)
    with empty_store(settings) as store:
        deliver_chaotically(store, events, seed)
        assert compare(export(store), expected(events)) == []
