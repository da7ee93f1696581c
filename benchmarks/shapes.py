"""Histories that grow along one dimension. Each gives batches of events, and checks what they should lead to."""

import json
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import NamedTuple

from benchmarks.lab import expect, fold_payloads
from runfold.pipeline.derive import backlog, settle
from runfold.services.queries import Queries
from tests.support.folding import MIDNIGHT, NAMESPACE, minute, named, run_event

_REWRITTEN_SINGLY = 5
_STREAMING = {"jobType": {"processingType": "STREAMING", "integration": "FLINK", "jobType": "JOB"}}


class Shape(NamedTuple):
    title: str
    events: Callable
    """From a size to the events, each of which is derived before the next."""
    check: Callable

    def payloads(self, size):
        return [json.dumps(event).encode() for event in self.events(size)]


def play(store, payloads):
    for payload in payloads:
        expect("rejects", fold_payloads(store, [payload]).rejects, [])
        settle(store)
    expect("dirty keys left or set aside", backlog(store), (0, 0))


def _tables(name, numbers, _side):
    return [f"{name}{number}" for number in numbers]


def _partitions(name, numbers, side):
    condition = {"type": "partition", "partitions": [{"identifier": f"day={number}"} for number in numbers]}
    return [named(name, **{f"{side}Facets": {"subset": {f"{side}Condition": condition}}})]


def _wide_run(datasets, singly, size):
    """The inputs are loaded, one run reads them all, and they are loaded again."""
    every = range(size)
    yield run_event("load", "COMPLETE", 0, "load", outputs=datasets("in", every, "output"))
    for kind, at in (("START", 1), ("COMPLETE", 2)):
        yield run_event("wide", kind, at, "wide", datasets("in", every, "input"), datasets("out", every, "output"))
    for turn, numbers in enumerate([[one] for one in range(_REWRITTEN_SINGLY)] if singly else [every]):
        yield run_event(f"reload{turn}", "COMPLETE", 3 + turn, "load", outputs=datasets("in", numbers, "output"))


def _last_output_is_behind(store, size):
    expect("changes", list(Queries(store).dataset(NAMESPACE, f"out{size - 1}").changes), ["upstream_data_changed"])


def _every_partition_is_stale(store, size):
    expect("stale partitions", Queries(store).dataset(NAMESPACE, "out").stale_partitions, size)


def _stream(side, size):
    for beat in range(size):
        ends = {"inputs": ["topic"], "outputs": ["table"]} | {side: [f"path{beat}"]}
        at = MIDNIGHT + timedelta(seconds=beat)
        yield run_event("stream", "RUNNING", at, "stream", job_facets=_STREAMING, **ends)


def _last_beat_wrote(side, store, size):
    write = Queries(store).dataset(NAMESPACE, f"path{size - 1}" if side == "outputs" else "table").last_write
    expect("the last write", write.at, minute((size - 1) / 60))


WIDE_RUNS = {
    "tables": Shape("n inputs and n outputs", partial(_wide_run, _tables, False), _last_output_is_behind),
    "tables-singly": Shape(
        "n inputs and n outputs, inputs rewritten singly", partial(_wide_run, _tables, True), _last_output_is_behind
    ),
    "partitions": Shape(
        "n input and n output partitions", partial(_wide_run, _partitions, False), _every_partition_is_stale
    ),
}
STREAMS = {
    f"stream-{side}": Shape(f"A stream of n new {side}", partial(_stream, side), partial(_last_beat_wrote, side))
    for side in ("outputs", "inputs")
}
