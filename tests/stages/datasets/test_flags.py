"""Flags travel down any graph, round cycles, and away again, as a walk from scratch would say."""

import random

import pytest

from runfold.services.queries import Queries
from tests.support.folding import NAMESPACE, deliver, minute, named, run_event


def code(version):
    return {"sourceCodeLocation": {"version": version}}


def upstream_of(dataset, inputs):
    found, pending = set(), [dataset]
    while pending:
        new = set(inputs.get(pending.pop(), ())) - found
        found |= new
        pending += new
    return found - {dataset}


@pytest.mark.parametrize("seed", range(8))
def test_flags_follow_every_rewiring(store, seed):
    rng, names = random.Random(seed), [f"d{number}" for number in range(9)]
    inputs, written_at, deployed = {}, {}, set()
    for step in range(0, 240, 4):
        events = []
        for at, name in enumerate(rng.sample(names, rng.randint(1, 3)), step):
            if name in inputs and rng.random() < 0.3:
                deployed.add(name)
                events.append({"eventTime": minute(at).isoformat(), "job": named(name, facets=code(f"new{at}"))})
            else:
                deployed.discard(name)
                inputs[name], written_at[name] = rng.sample(names, rng.choice([0, 1, 1, 2])), at
                events.append(run_event(f"r{at}", "COMPLETE", at, name, inputs[name], [name], job_facets=code("v")))
        deliver(store, *events)

        stale = {name for name in inputs if any(written_at.get(one, -1) > written_at[name] for one in inputs[name])}
        for dataset in Queries(store).datasets().items:
            above = upstream_of(dataset.name, inputs)
            holds = {
                "code_changed": dataset.name in deployed,
                "upstream_behind": above & stale,
                "upstream_code_changed": above & deployed,
                "upstream_data_changed": dataset.name in stale,
            }
            assert dataset.changes == [change for change in holds if holds[change]], (step, dataset.name)


def test_a_chain_a_thousand_deep_and_a_table_with_a_thousand_readers(store):
    chain = [run_event(f"c{n}", "COMPLETE", n + 1, f"c{n}", [f"t{n}"], [f"t{n + 1}"]) for n in range(1_000)]
    readers = [run_event(f"r{n}", "COMPLETE", 1, f"r{n}", ["t0"], [f"o{n}"]) for n in range(1_000)]
    queries = Queries(store)
    deliver(store, *chain, *readers)
    assert queries.datasets(change="any").items == []

    deliver(store, run_event("w", "COMPLETE", 2_000, "w", outputs=["t0"]))
    assert len(queries.datasets(change="any", limit=5_000).items) == 2_000
    assert [node.name for node in queries.dataset(NAMESPACE, "t1000").causes["upstream_behind"]] == ["t1"]
    assert [step.dataset.name for step in queries.plan(NAMESPACE, "t1000").steps] == [f"t{n + 1}" for n in range(1_000)]
    assert len(queries.lineage("dataset", NAMESPACE, "t1000", direction="upstream", depth=1_000).nodes) == 2_001

    deliver(store, run_event("w", "FAIL", 2_000, "w"))
    assert queries.datasets(change="any").items == []


def test_a_walk_past_the_node_limit_says_so(store):
    deliver(store, *(run_event(f"r{n}", "COMPLETE", 1, f"r{n}", ["hot"], [f"o{n}"]) for n in range(2_600)))
    lineage = Queries(store).lineage("dataset", NAMESPACE, "hot")
    assert (lineage.truncated, len(lineage.nodes)) == (True, 5_000)
