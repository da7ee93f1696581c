"""Lineage queries in graphs of two sizes, and one write that changes the status of a thousand datasets."""

import itertools
import random
import time
from contextlib import ExitStack
from statistics import median
from unittest.mock import patch

from msgspec.json import encode

from benchmarks.any_release import fold_all
from benchmarks.checking import batches, expect
from benchmarks.lab import say
from benchmarks.report import Row, ratios
from benchmarks.templates import timestamp
from runfold.engine.context import LARGEST_PAGE
from runfold.pipeline.derive import settle
from runfold.services.queries import Queries

_LAYERS, _WIDTH = 12, 10
_NAMESPACE = "graph"
_DEPTHS = (1, 3, 6, 12)
_QUERIES_A_SAMPLE = 20


def _completed(job, inputs, output, at):
    def named(name):
        return {"namespace": _NAMESPACE, "name": name}

    event = {"eventType": "COMPLETE", "eventTime": timestamp(at), "run": {"runId": f"{job}@{at}"}, "job": named(job)}
    return encode(event | {"inputs": [named(name) for name in inputs], "outputs": [named(output)]})


def _mesh(number, at):
    """Layers of jobs. Each reads three datasets of the layer before."""
    for layer, column in itertools.product(range(_LAYERS), range(_WIDTH)):
        inputs = [f"{number}.{layer}.{(column + step) % _WIDTH}" for step in (0, 1, 5)]
        yield _completed(f"job.{number}.{layer}.{column}", inputs, f"{number}.{layer + 1}.{column}", at + layer)


def _fill(store, payloads):
    for batch in batches(payloads, 2000):
        fold_all(store, batch)
    settle(store)


def _upstream(store, mesh, depth=_LAYERS):
    return Queries(store).lineage("dataset", _NAMESPACE, f"{mesh}.{_LAYERS}.0", direction="upstream", depth=depth)


def _round_trips(store, depth):
    with patch.object(store, "command", wraps=store.command) as command:
        nodes = len(_upstream(store, 0, depth).nodes)
    return f"{command.call_count} at depth {depth} ({nodes} nodes)"


def lineage(lab):
    meshes = lab.sized(84), lab.sized(840, least=10)
    jobs = [count * _LAYERS * _WIDTH for count in meshes]
    at, draw, seconds = time.time() - 600, random.Random(lab.seed), ([], [])
    with ExitStack() as stack:
        stores = [stack.enter_context(lab.store()) for _ in meshes]
        for store, count, total in zip(stores, meshes, jobs, strict=True):
            say(f"Folding a graph of {total:,} jobs")
            _fill(store, itertools.chain.from_iterable(_mesh(number, at) for number in range(count)))
        nodes = len(_upstream(stores[0], 0).nodes)
        for _ in range(_QUERIES_A_SAMPLE * lab.repeats):
            for store, count, taken in zip(stores, meshes, seconds, strict=True):
                began = time.perf_counter()
                found = _upstream(store, draw.randrange(count))
                taken.append(time.perf_counter() - began)
                expect("nodes", len(found.nodes), nodes)
        trips = [", ".join(_round_trips(store, depth) for depth in _DEPTHS) for store in stores]
    yield Row(
        "lineage",
        f"A lineage query of {nodes} nodes among {jobs[1]:,} jobs",
        f"{1000 * median(seconds[1]):.1f} ms",
        f"{1000 * median(seconds[0]):.1f} ms among {jobs[0]:,}",
        ratios(seconds[1], seconds[0]),
        at_most=1.5,
        samples={"small": seconds[0], "large": seconds[1]},
        note=f"Redis round trips: {trips[1]}. In the small graph: {'the same' if trips[0] == trips[1] else trips[0]}.",
    )


def incidents(lab):
    """The same jobs have failed in both stores, and every dataset has a policy."""
    meshes, at, seconds = (lab.sized(25, least=5), lab.sized(250, least=50)), time.time() - 600, ([], [])
    failed = {"eventType": "FAIL", "eventTime": timestamp(at + 60)}
    failures = [
        encode(failed | {"run": {"runId": job}, "job": {"namespace": _NAMESPACE, "name": job}})
        for job in (f"job.{number}.{layer}.0" for number in range(5) for layer in (2, 6, 8, 10))
    ]
    with ExitStack() as stack:
        stores = [stack.enter_context(lab.store()) for _ in meshes]
        for store, count in zip(stores, meshes, strict=True):
            store.save_policies('[[dataset]]\nmax_age = "1d"')
            _fill(store, itertools.chain(*(_mesh(number, at) for number in range(count)), failures))
        for _ in range(_QUERIES_A_SAMPLE * lab.repeats):
            for store, taken in zip(stores, seconds, strict=True):
                began = time.perf_counter()
                found = Queries(store).incidents(order="worst").items
                taken.append(time.perf_counter() - began)
                expect("incidents", len(found), len(failures))
    small, large = (count * _LAYERS * _WIDTH for count in meshes)
    yield Row(
        "incidents",
        f"Listing {len(found)} incidents that hold up {sum(one.holds_up_total for one in found)} among {large:,} jobs",
        f"{1000 * median(seconds[1]):.1f} ms",
        f"{1000 * median(seconds[0]):.1f} ms among {small:,}",
        ratios(seconds[1], seconds[0]),
        at_most=1.3,
        samples={"small": seconds[0], "large": seconds[1]},
    )


def fan_out(lab):
    size = lab.sized(1000, least=20)
    for name, measure, source_of in (
        ("readers", f"A write that flags a table's {size:,} readers", lambda _: 0),
        ("chain", f"A write that flags a chain {size:,} deep", lambda number: number - 1),
    ):
        flagging, walking = zip(*(_flag_all(lab, size, source_of) for _ in range(lab.repeats)), strict=True)
        yield Row(
            name,
            measure,
            f"{1000 * median(flagging):,.0f} ms",
            samples={"flagging": flagging, "walking": walking},
            note=f"The lineage query over all of them takes {1000 * median(walking):,.0f} ms.",
        )


def _flag_all(lab, size, source_of):
    with lab.store() as store:
        queries, now = Queries(store), time.time()

        def flagged():
            return len(queries.datasets(change="any", limit=LARGEST_PAGE).items)

        readers = (_completed(f"job{n}", [f"t{source_of(n)}"], f"t{n}", now - size - 1 + n) for n in range(1, size + 1))
        _fill(store, [_completed("job0", [], "t0", now - size - 1), *readers])
        expect("datasets with changes before the write", flagged(), 0)
        began = time.perf_counter()
        _fill(store, [_completed("job0", [], "t0", now)])
        written = time.perf_counter()
        walk = queries.lineage("dataset", _NAMESPACE, "t0", direction="downstream", depth=size)
        walked = time.perf_counter()
        expect("datasets with changes after the write", flagged(), size)
        expect("nodes downstream", len(walk.nodes), 2 * size + 1)
        return written - began, walked - written
