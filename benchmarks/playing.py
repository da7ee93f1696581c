"""Playing one shape at one size into an empty store, and measuring what that takes.

Each measure is run as a trial, in a new process that has freed no memory which it could use again.
"""

import itertools
import json
from concurrent import futures
from contextlib import contextmanager
from datetime import UTC, datetime

import psutil

from benchmarks.any_release import Queries, cpu_seconds, fold_all, play
from benchmarks.checking import WrongResult
from benchmarks.shapes import SHAPES
from runfold.pipeline import wall_clock
from runfold.pipeline.derive import derive

_WARM_UP_SIZE = 10
_ENOUGH_SECONDS = 0.1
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


@contextmanager
def _store_for(lab, shape):
    """Give an empty store, after a small rehearsal has loaded all the code."""
    with lab.store(policies=shape.policies) as store:
        play(store, shape.payloads(_WARM_UP_SIZE))
        for read in shape.reads.values():
            read(Queries(store), _WARM_UP_SIZE)
    with lab.store(policies=shape.policies) as store:
        yield store


def cost(lab, name, size):
    shape = SHAPES[name]
    with _store_for(lab, shape) as store:
        figures, figures["process"] = _with_peak_memory(_work, store, play, store, shape.payloads(size))
        figures["redis"] = sum(store.client.memory_usage(key, samples=0) or 0 for key in store.client.scan_iter())
        figures["reads"] = {question: _read(store, read, size) for question, read in shape.reads.items()}
        shape.check(Queries(store), size)
    return figures


def _read(store, read, size):
    """A quick question is asked several times, and its least cost counts, since one reading would be mostly noise."""
    tries = [_work(store, read, Queries(store), size)]
    while sum(one["cpu"] for one in tries) < _ENOUGH_SECONDS:
        tries.append(_work(store, read, Queries(store), size))
    return min(tries, key=lambda one: one["cpu"])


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
                    raise WrongResult("An unrelated failure got no incident")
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


def wait(lab, name, size):
    """Measure, in CPU seconds of derivation, the longest that an unrelated job's failure waits for its incident."""
    with _store_for(lab, SHAPES[name]) as store:
        bystanders = _Bystanders(store)
        for burst in SHAPES[name].payloads(size):
            fold_all(store, burst)
            bystanders.derive_all()
    return bystanders.longest_wait
