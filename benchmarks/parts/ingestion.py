"""Events posted singly and in batches to `runfold serve`, with and without a broker behind it."""

import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import httpx
import psutil

from benchmarks import workload
from benchmarks.checking import batches, expect
from benchmarks.lab import PATIENCE_SECONDS, check_views, running, say, wait_for
from benchmarks.posting import post_each
from benchmarks.report import Row, ratios
from runfold.pipeline.derive import backlog
from runfold.settings import Settings
from runfold.storage.redis.store import Store
from runfold.storage.sql import events, open_archive
from tests.support.ports import free_port
from tests.support.processes import Runfold

_BATCH, _CONNECTIONS = 200, 2
_POSTERS = (8, 64)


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


def _in_batches(lab):
    for name, destination, post, count in (
        ("http_to_store", "into the views, with no broker", _into_the_store, 6_000),
        ("http_to_kafka", "onto the topic", _onto_the_topic, 20_000),
    ):
        steps = list(workload.steps(lab.sized(count, least=400), lab.seed, jobs=lab.jobs))
        bodies = [b"[%b]" % b",".join(step.message()[1] for step in batch) for batch in batches(steps, _BATCH)]
        say(f"Posting {len(steps):,} events in batches, {destination}")
        rates = [post(lab, steps, bodies) for _ in range(lab.repeats)]
        yield Row(
            name,
            f"Events a second over HTTP, {destination}",
            f"{median(rates):,.0f}",
            samples={"rates": rates},
            note=f"{len(steps):,} events in batches of {_BATCH}, on {_CONNECTIONS} connections.",
        )


@contextmanager
def _behind_kafka(lab, steps):
    """Yield the server's settings, and what tells that it has done its work. Then check that it did it all."""
    with lab.topic() as topic, lab.store_behind_kafka(topic) as store:
        yield store.settings, lambda: True
        expect("events on the topic", lab.messages_in(topic), len(steps))


@contextmanager
def _with_no_settings(lab, steps):
    """Likewise for the private Redis and SQLite, which both sync each commit."""
    with tempfile.TemporaryDirectory() as folder, Store.open(Settings(data_dir=Path(folder))) as store:
        store.save_policies(workload.POLICIES)
        yield store.settings, lambda: backlog(store).dirty_keys == 0
        check_views(store, workload.count_states(steps))
        with open_archive(store.settings) as archive:
            expect("archived events", events.count(archive), len({step.message()[1] for step in steps}))


@contextmanager
def _timed_posts(settings, is_done):
    """Start a server. Yield what posts to it, and gives the posts a second and the server's CPU µs for each."""
    port = free_port()
    with running("-m", "benchmarks.contenders.server", "--port", port, settings=settings) as server:
        ready = f"http://127.0.0.1:{port}/readyz"
        server.wait_until(lambda: httpx.get(ready, trust_env=False).is_success, ignoring=(httpx.TransportError,))
        cpu_times = psutil.Process(server.pid).cpu_times

        def timed(route, bodies, connections):
            began, used = time.perf_counter(), sum(cpu_times()[:2])
            post_each(port, route, bodies, connections)
            wait_for(is_done, [server], interval=0.005)
            return len(bodies) / (time.perf_counter() - began), 1e6 * (sum(cpu_times()[:2]) - used) / len(bodies)

        yield timed


def _singly(lab, name, destination, prepared, target):
    """The two routes take turns on one server. Each turn has new events, and the first only warms up."""
    count = lab.sized(1_500, least=100)
    steps = list(workload.steps(count * (1 + lab.repeats * len(_POSTERS)), lab.seed, jobs=lab.jobs))
    turns = batches((step.message()[1] for step in steps), count)
    taken = {connections: [] for connections in _POSTERS}
    say(f"Posting {len(steps):,} events singly, {destination}")
    with prepared(lab, steps) as (settings, is_done), _timed_posts(settings, is_done) as timed:
        timed("lineage", next(turns), max(_POSTERS))
        for connections, bodies in zip(_POSTERS * lab.repeats, turns, strict=True):
            taken[connections].append((*timed("bare", bodies, connections), *timed("lineage", bodies, connections)))
    for connections, figures in taken.items():
        bare_rates, bare_cpu, rates, cpu = zip(*figures, strict=True)
        yield Row(
            f"{name}_{connections}",
            f"One event a POST on {connections} connections, {destination}",
            f"{median(rates):,.0f} a second",
            f"A route that only reads the body: {median(bare_rates):,.0f}",
            ratios(rates, bare_rates),
            at_least=target,
            samples={"rates": rates, "bare rates": bare_rates, "cpu µs": cpu, "bare cpu µs": bare_cpu},
            note=f"In turns of {count:,} events. "
            f"The server's CPU for each: {median(cpu):,.0f} µs, beside {median(bare_cpu):,.0f}.",
        )


def ingestion(lab):
    yield from _singly(lab, "post_to_kafka", "onto the topic", _behind_kafka, 0.4)
    yield from _singly(lab, "post_to_store", "into the views and the archive, with no broker", _with_no_settings, 0.2)
    yield from _in_batches(lab)
