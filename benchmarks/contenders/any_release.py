"""What contenders need from Runfold, under the same names in this checkout and in the previous release."""

import time

from benchmarks.checking import expect
from runfold.pipeline import wall_clock
from runfold.pipeline.batch import Incoming
from runfold.pipeline.derive import backlog, settle
from runfold.pipeline.fold import fold

try:
    from runfold.services.queries import Queries
except ModuleNotFoundError:
    from runfold.operations.queries import Queries

__all__ = ["Queries", "cpu_seconds", "fold_all", "play", "redis_cpu"]


def redis_cpu(store):
    used = store.client.info("cpu")
    return used["used_cpu_user"] + used["used_cpu_sys"]


def cpu_seconds(store):
    """Return the CPU that this process and Redis have used between them."""
    return time.process_time() + redis_cpu(store)


def fold_all(store, payloads):
    expect("rejects", fold(store, [Incoming(payload, "benchmark") for payload in payloads]).rejects, [])


def play(store, bursts):
    """Fold each burst of payloads, and derive every view before the next."""
    for burst in bursts:
        fold_all(store, burst)
        settle(store, wall_clock.now())
    expect("dirty keys left or set aside", tuple(backlog(store)), (0, 0))
