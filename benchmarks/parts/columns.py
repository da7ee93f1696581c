"""A walk over 200 columns, in graphs of two sizes."""

import itertools
import random
import time
from contextlib import ExitStack
from statistics import median

from msgspec.json import encode

from benchmarks.checking import batches, expect
from benchmarks.lab import fold_payloads, say
from benchmarks.report import Row, ratios
from benchmarks.templates import timestamp
from runfold.pipeline.derive import settle
from runfold.services.queries import Queries

_LAYERS, _WIDTH = 10, 20
_QUERIES_A_SAMPLE = 20


def _named(name):
    return {"namespace": "columns", "name": name}


def _chain(number, at):
    """Each column of a table comes from three of the table before, and all of the last one's feed a total."""
    for layer in range(_LAYERS):
        source, job = _named(f"{number}.{layer}"), f"job.{number}.{layer}"
        feeds = {f"c{n}": [(n + step) % _WIDTH for step in (0, 1, 5)] for n in range(_WIDTH)}
        fields = {
            column: {"inputFields": [source | {"field": f"c{n}"} for n in inputs]}
            for column, inputs in (feeds if layer < _LAYERS - 1 else {"total": range(_WIDTH)}).items()
        }
        output = _named(f"{number}.{layer + 1}") | {"facets": {"columnLineage": {"fields": fields}}}
        event = {"eventType": "COMPLETE", "eventTime": timestamp(at + layer), "run": {"runId": job}, "job": _named(job)}
        yield encode(event | {"inputs": [source], "outputs": [output]})


def columns(lab):
    chains = lab.sized(300), lab.sized(3_000, least=10)
    at, draw, seconds = time.time() - 600, random.Random(lab.seed), ([], [])
    with ExitStack() as stack:
        stores = [stack.enter_context(lab.store()) for _ in chains]
        for store, count in zip(stores, chains, strict=True):
            say(f"Folding the columns of {count * _LAYERS:,} jobs")
            for batch in batches(itertools.chain.from_iterable(_chain(number, at) for number in range(count)), 2000):
                fold_payloads(store, batch)
            settle(store)
        for _ in range(_QUERIES_A_SAMPLE * lab.repeats):
            for store, count, taken in zip(stores, chains, seconds, strict=True):
                began = time.perf_counter()
                found = Queries(store).columns("columns", f"{draw.randrange(count)}.{_LAYERS}", "total")
                taken.append(time.perf_counter() - began)
                expect("columns", len(found.nodes), _LAYERS * _WIDTH + 1)
    yield Row(
        "columns",
        f"A walk over {_LAYERS * _WIDTH} columns among {chains[1] * _LAYERS:,} jobs",
        f"{1000 * median(seconds[1]):.1f} ms",
        f"{1000 * median(seconds[0]):.1f} ms among {chains[0] * _LAYERS:,}",
        ratios(seconds[1], seconds[0]),
        at_most=1.3,
        samples={"small": seconds[0], "large": seconds[1]},
    )
