"""What ten times the datasets of one run, or the paths of one stream, costs."""

import time
import tracemalloc
from statistics import median

from benchmarks.lab import redis_cpu, say
from benchmarks.report import Row, median_ratio
from benchmarks.shapes import STREAMS, WIDE_RUNS, play

_MB = 1_000_000
_WARM_UP = 10


def _stored_bytes(store):
    return sum(store.command("MEMORY USAGE", key, "SAMPLES", 0) or 0 for key in store.client.scan_iter())


def _cpu(lab, shape, size):
    payloads = shape.payloads(size)
    with lab.store() as store:
        before = time.process_time() + redis_cpu(store)
        play(store, payloads)
        return time.process_time() + redis_cpu(store) - before


def _memory(lab, shape, size):
    """Redis's bytes at the end, and this process's at their peak. Tracing is slow, so it is not timed."""
    payloads = shape.payloads(size)
    with lab.store() as store:
        tracemalloc.start()
        try:
            play(store, payloads)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        shape.check(store, size)
        return _stored_bytes(store), peak


def _compare(lab, name, shape, few):
    sizes = few, 10 * few
    say(f"{shape.title}: {few:,} and {10 * few:,}")
    _cpu(lab, shape, _WARM_UP)
    small, large = zip(*([_cpu(lab, shape, size) for size in sizes] for _ in range(lab.repeats)), strict=True)
    redis, process = zip(*(_memory(lab, shape, size) for size in sizes), strict=True)
    ratios = {"CPU": median_ratio(large, small), "Redis": redis[1] / redis[0], "process": process[1] / process[0]}
    return Row(
        f"size_{name}_{few}",
        f"{shape.title}, n = {10 * few:,}",
        f"{median(large):.2f} s of CPU, {redis[1] / _MB:.1f} MB in Redis, {process[1] / _MB:.1f} MB in the process",
        ", ".join(f"{what} {ratio:.1f}x" for what, ratio in ratios.items()) + f" that of {few:,}",
        max(ratios.values()),
        at_most=15,
        samples={"small": small, "large": large, "redis": redis, "process": process},
    )


def size(lab):
    for shapes, sizes in ((WIDE_RUNS, (100, 1_000)), (STREAMS, (100, 300))):
        for name, shape in shapes.items():
            for few in sorted({lab.sized(full, least=10) for full in sizes}):
                yield _compare(lab, name, shape, few)
