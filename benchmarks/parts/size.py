"""What ten times the datasets of one run, or the paths of one stream, costs."""

import gc
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor, wait
from statistics import median
from typing import NamedTuple

import psutil

from benchmarks.lab import redis_cpu, say
from benchmarks.report import Row, ratios
from benchmarks.shapes import STREAMS, WIDE_RUNS, play
from runfold.storage.redis.store import Store

_MB = 1_000_000
_WARM_UP = 10


class _Cost(NamedTuple):
    cpu: float
    redis: int
    process: int


def _timed(settings, payloads):
    gc.set_threshold(200_000, 20, 20)
    with Store.open(settings) as store:
        before = time.process_time() + redis_cpu(store)
        play(store, payloads)
        return time.process_time() + redis_cpu(store) - before


def _cost(lab, shape, size):
    """In a new process, which has freed no memory that it could use again."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
        meter = psutil.Process(child.submit(os.getpid).result())
        with lab.store() as store:
            child.submit(_timed, store.settings, shape.payloads(_WARM_UP)).result()
        with lab.store() as store:
            idle = peak = meter.memory_info().rss
            timing = child.submit(_timed, store.settings, shape.payloads(size))
            while wait([timing], timeout=0.02).not_done:
                peak = max(peak, meter.memory_info().rss)
            cpu = timing.result()
            shape.check(store, size)
            stored = sum(store.command("MEMORY USAGE", key, "SAMPLES", 0) or 0 for key in store.client.scan_iter())
            return _Cost(cpu, stored, max(peak - idle, _MB))


def _compare(lab, name, shape, few):
    say(f"{shape.title}: {few:,} and {10 * few:,}")
    pairs = [(_cost(lab, shape, few), _cost(lab, shape, 10 * few)) for _ in range(lab.repeats)]
    small, large = (_Cost(*zip(*costs, strict=True)) for costs in zip(*pairs, strict=True))
    cpu, redis, process = map(median, large)
    growth = _Cost(*map(median, map(ratios, large, small)))
    return Row(
        f"size_{name}_{few}",
        f"{shape.title}, n = {10 * few:,}",
        f"{cpu:.2f} s of CPU, {redis / _MB:.1f} MB in Redis, {process / _MB:.0f} MB in the process",
        f"{growth.cpu:.1f}, {growth.redis:.1f} and {growth.process:.1f} times those with {few:,}",
        max(growth),
        at_most=15,
        samples={"small": small._asdict(), "large": large._asdict()},
    )


def size(lab):
    for shapes, sizes in ((WIDE_RUNS, (100, 1_000)), (STREAMS, (100, 300))):
        for name, shape in shapes.items():
            for few in sorted({lab.sized(full, least=10) for full in sizes}):
                yield _compare(lab, name, shape, few)
