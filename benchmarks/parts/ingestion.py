"""Batches posted to `runfold serve`, with and without a broker behind it."""

import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import httpx

from benchmarks import workload
from benchmarks.lab import PATIENCE_SECONDS, batches, check_views, expect, say, wait_for
from benchmarks.report import Row
from runfold.pipeline.derive import backlog
from tests.support.processes import Runfold

_BATCH, _CONNECTIONS = 200, 2


def _post_all(store, bodies, is_done):
    """Seconds until every batch is accepted and `is_done()`."""
    with Runfold(store.settings) as runfold, httpx.Client(trust_env=False, timeout=PATIENCE_SECONDS) as client:
        server = runfold.serve()
        url, headers = f"{server.url}/api/v1/lineage/batch", {"Content-Type": "application/json"}
        began = time.perf_counter()
        with ThreadPoolExecutor(_CONNECTIONS) as pool:
            list(pool.map(lambda body: client.post(url, content=body, headers=headers).raise_for_status(), bodies))
        wait_for(is_done, [server])
        return time.perf_counter() - began


def _into_the_store(lab, steps, bodies):
    with lab.store() as store:
        seconds = _post_all(store, bodies, lambda: backlog(store).dirty_keys == 0)
        check_views(store, workload.count_states(steps))
    return len(steps) / seconds


def _onto_the_topic(lab, steps, bodies):
    with lab.topic() as topic, lab.store_behind_kafka(topic) as store:
        seconds = _post_all(store, bodies, lambda: True)
        expect("events on the topic", lab.messages_in(topic), len(steps))
    return len(steps) / seconds


def ingestion(lab):
    steps = list(workload.steps(lab.sized(20_000, least=400), lab.seed, jobs=lab.jobs))
    bodies = [b"[%b]" % b",".join(step.message()[1] for step in batch) for batch in batches(steps, _BATCH)]
    say(f"Posting {len(steps):,} events")
    for name, destination, post in (
        ("http_to_store", "into the views, with no broker", _into_the_store),
        ("http_to_kafka", "onto the topic", _onto_the_topic),
    ):
        rates = [post(lab, steps, bodies) for _ in range(lab.repeats)]
        yield Row(
            name,
            f"Events a second over HTTP, {destination}",
            f"{median(rates):,.0f}",
            samples={"rates": rates},
            note=f"{len(steps):,} events in batches of {_BATCH}, on {_CONNECTIONS} connections.",
        )
