"""The benchmark's events: every workflow of a generated estate runs once an hour, and some things go wrong.

`python -m benchmarks.workload COUNT` writes them as JSON Lines.
"""

import heapq
import itertools
import random
import sys
import time
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from benchmarks.estate import AIRFLOW, SPARK, Estate
from benchmarks.templates import Run, event, job_name

JOBS = 10_000
DUPLICATED, DELAYED, FAILING, REDEPLOYED = 0.05, 0.10, 0.03, 0.01
STATES = ("NEW", "RUNNING", "COMPLETED", "ABORTED", "FAILED")
STATE_AFTER = {"START": "RUNNING", "RUNNING": "RUNNING", "COMPLETE": "COMPLETED", "FAIL": "FAILED"}
POLICIES = """
[[dataset]]
namespace = "snowflake://*"
cron = "30 * * * *"
timezone = "Europe/Paris"
levels = [{ after = "4h", level = "warning" }, { after = "12h", level = "critical" }]

[[dataset]]
max_age = "6h"

[[job]]
silent_after = "12h"
"""
_HOUR = 3600
_FURTHEST_DELAY = 2000


class Step(NamedTuple):
    """An event that has not been encoded yet."""

    at: float
    event_type: str
    run: Run

    def message(self):
        """Its Kafka key, which names the root job as OpenLineage's clients do, and its payload."""
        workflow = self.run.workflow
        return f"run:{workflow.producer}/{job_name(workflow)}".encode(), event(self.run, self.event_type, self.at)


def events(count, seed=0, *, jobs=JOBS, now=None) -> Iterator[tuple[bytes, bytes]]:
    """`count` keys and payloads, dated in the hours before `now`. With the same `now`, a seed gives the same bytes."""
    return map(Step.message, steps(count, seed, jobs=jobs, now=now))


def steps(count, seed=0, *, jobs=JOBS, now=None) -> Iterator[Step]:
    estate = Estate(jobs, seed)
    draw = random.Random(seed)
    # A low estimate of the rate, so that no event is dated after `now`.
    hours = count / _events_an_hour(estate) + 0.5
    history = _history(estate, draw, (now or time.time()) - hours * _HOUR)
    return itertools.islice(_as_delivered(history, draw), count)


def steps_from(start, every, seed, jobs) -> Iterator[Step]:
    """Without end, with each workflow running `every` so many seconds."""
    draw = random.Random(seed)
    return _as_delivered(_history(Estate(jobs, seed), draw, start, every), draw)


def run_states(sent):
    """The state in which these steps leave each run. A parent exists as soon as it is named."""
    states = {}
    for _, event_type, run in sent:
        states[run.id] = max(states.get(run.id, "NEW"), STATE_AFTER[event_type], key=STATES.index)
        if run.parent:
            states.setdefault(run.parent.id, "NEW")
    return states


def count_states(sent):
    return dict(Counter(run_states(sent).values()))


def uuid7(seconds, draw):
    digits = f"{int(seconds * 1000):012x}7{draw.getrandbits(12):03x}{draw.getrandbits(62) | 1 << 63:016x}"
    return f"{digits[:8]}-{digits[8:12]}-{digits[12:16]}-{digits[16:20]}-{digits[20:]}"


def _events_an_hour(estate):
    """Retries and duplicates aside."""
    return sum(
        2 + (3 if workflow.producer == SPARK else 2) * sum(task.mapped or 1 for task in workflow.tasks)
        for workflow in estate.workflows
    )


def _history(estate, draw, start, every=_HOUR):
    """Steps in the order of their times, without end."""
    offsets = sorted(((draw.uniform(0, every), flow) for flow in estate.workflows), key=lambda pair: pair[0])
    revisions = Counter()
    pending, order = [], itertools.count()
    for turn in itertools.count():
        for offset, workflow in offsets:
            began = start + turn * every + offset
            while pending and pending[0][0] < began:
                yield heapq.heappop(pending)[2]
            for step in _workflow_run(workflow, began, draw, revisions):
                heapq.heappush(pending, (step.at, next(order), step))


def _workflow_run(workflow, began, draw, revisions):
    root = Run(uuid7(began, draw), workflow, began)
    yield Step(began, "START", root)
    at, failed = began, False
    pace = min(1, 20 / (len(workflow.tasks) or 1))
    for task in workflow.tasks:
        revisions[task] += draw.random() < REDEPLOYED
        launch = at
        for map_index in range(task.mapped) or (-1,):
            ended = launch
            for attempt in (1, 2) if workflow.producer == AIRFLOW else (1,):
                started = ended + pace * draw.uniform(0.5, 5)
                ended = started + pace * draw.uniform(5, 120)
                run = Run(uuid7(started, draw), workflow, started, task, root, attempt, map_index, revisions[task])
                fails = draw.random() < (FAILING if attempt == 1 else 0.3)
                yield Step(started, "START", run)
                for _ in range(draw.randint(0, 2) if workflow.producer == SPARK else 0):
                    yield Step(draw.uniform(started, ended), "RUNNING", run)
                yield Step(ended, "FAIL" if fails else "COMPLETE", run)
                if not fails:
                    break
            at, failed = max(at, ended), failed or fails
    yield Step(at + 1, "FAIL" if failed else "COMPLETE", root)


def _as_delivered(history, draw):
    """Hold some steps back, and send some again later."""
    held, order = [], itertools.count()
    for position, step in enumerate(history):
        while held and held[0][0] <= position:
            yield heapq.heappop(held)[2]
        delayed, repeated = draw.random() < DELAYED, draw.random() < DUPLICATED / (1 - DUPLICATED)
        for _ in range(delayed + repeated):
            heapq.heappush(held, (position + draw.randint(2, _FURTHEST_DELAY), next(order), step))
        if not delayed:
            yield step


if __name__ == "__main__":
    sys.stdout.buffer.writelines(payload + b"\n" for _, payload in events(int(sys.argv[1])))
