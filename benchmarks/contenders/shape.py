"""Play one shape at one size into the empty store that the settings name, and print what it cost as JSON.

python -m benchmarks.contenders.shape NAME SIZE cost|wait
"""

import gc
import itertools
import json
import sys
from concurrent import futures
from datetime import UTC, datetime

import psutil

from benchmarks.contenders.any_release import Queries, cpu_seconds, fold_all, play
from benchmarks.shapes import SHAPES
from runfold.pipeline import wall_clock
from runfold.pipeline.derive import derive
from runfold.settings import Settings
from runfold.storage.redis.store import Store

_WARM_UP_SIZE = 10
_ELSEWHERE = "elsewhere"


def _commands(store):
    return store.client.info("stats")["total_commands_processed"]


def _work(store, action, *arguments):
    commands, cpu = _commands(store), cpu_seconds(store)
    action(*arguments)
    return {"cpu": cpu_seconds(store) - cpu, "commands": _commands(store) - commands}


def _with_peak_memory(action, *arguments):
    """Return what the action returns, and the most that this process grew by while it ran."""
    meter = psutil.Process()
    idle = peak = meter.memory_info().rss
    with futures.ThreadPoolExecutor(1) as thread:
        running = thread.submit(action, *arguments)
        while futures.wait([running], timeout=0.02).not_done:
            peak = max(peak, meter.memory_info().rss)
    return running.result(), peak - idle


def cost(store, shape, size):
    figures, figures["process"] = _with_peak_memory(_work, store, play, store, shape.payloads(size))
    figures["redis"] = sum(store.client.memory_usage(key, samples=0) or 0 for key in store.client.scan_iter())
    figures["reads"] = {name: _work(store, read, Queries(store), size) for name, read in shape.reads.items()}
    shape.check(Queries(store), size)
    return figures


class _Bystanders:
    """Unrelated jobs that fail one after another, each as soon as the last one's incident has been announced.

    Each failure is taken to have arrived just as a round began, which is the worst moment.
    """

    def __init__(self, store):
        self._store, self._queries, self._numbers = store, Queries(store), itertools.count()
        self._cursor = None
        self._waited = None
        self.longest_wait = 0.0

    def derive_all(self):
        while True:
            before = cpu_seconds(self._store)
            taken = derive(self._store, wall_clock.now())
            spent = cpu_seconds(self._store) - before
            if self._waited is not None:
                self._waited += spent
                if self._is_announced():
                    self.longest_wait, self._waited = max(self.longest_wait, self._waited), None
                elif taken == 0:
                    sys.exit("An unrelated failure got no incident")
            elif taken == 0:
                return
            else:
                self._fail()
                self._waited = spent

    def _fail(self):
        name, now = f"bystander{next(self._numbers)}", datetime.now(UTC).isoformat()
        job = {"namespace": _ELSEWHERE, "name": name}
        failure = {"eventType": "FAIL", "eventTime": now, "run": {"runId": name}, "job": job}
        self._cursor = self._queries.head().cursor
        fold_all(self._store, [json.dumps(failure).encode()])

    def _is_announced(self):
        while True:
            page = self._queries.changes(after=self._cursor, type="incident.opened", namespace=_ELSEWHERE)
            self._cursor = page.next
            if page.items or not page.more:
                return bool(page.items)


def wait(store, shape, size):
    """Measure, in CPU seconds of derivation, the longest that an unrelated job's failure waits for its incident."""
    bystanders = _Bystanders(store)
    for burst in shape.payloads(size):
        fold_all(store, burst)
        bystanders.derive_all()
    return {"wait": bystanders.longest_wait}


def main(name, size, measure):
    gc.set_threshold(200_000, 20, 20)  # As in a worker.
    shape, measure = SHAPES[name], {"cost": cost, "wait": wait}[measure]
    with Store.open(Settings(redis_prefix="warm-up")) as store:
        store.save_policies(shape.policies)
        measure(store, shape, _WARM_UP_SIZE)
        store.client.flushall()
    with Store.open(Settings()) as store:
        store.save_policies(shape.policies)
        print(json.dumps(measure(store, shape, int(size))))


if __name__ == "__main__":
    main(*sys.argv[1:])
