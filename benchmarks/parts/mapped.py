"""An Airflow task that is mapped ten thousand times, arriving a few events at a time."""

import random
import time
from statistics import median

from benchmarks.estate import AIRFLOW, NAMESPACES, Table, Task, Workflow
from benchmarks.lab import check_views, expect, say, seconds_an_event
from benchmarks.report import Row, ratios
from benchmarks.templates import Run
from benchmarks.workload import FAILING, Step, count_states, uuid7
from runfold.services.queries import Queries

_BATCH = 20
_AT_ONCE = 32


def _steps(size, draw):
    """The tasks run `_AT_ONCE` at a time and write one table. Some fail, and succeed on their second try."""
    source, target = (Table(NAMESPACES[AIRFLOW], f"analytics.sales.{name}", 6) for name in ("files", "rows"))
    task = Task("load", [source], [target], mapped=size)
    workflow = Workflow(AIRFLOW, "wide", "sales", [task])
    began = time.time() - size - 3 * _AT_ONCE
    root = Run(uuid7(began, draw), workflow, began)
    steps = [Step(began, "START", root), Step(began + size + 3 * _AT_ONCE, "COMPLETE", root)]
    for index in range(size):
        for attempt, ending in enumerate(("FAIL", "COMPLETE") if draw.random() < FAILING else ("COMPLETE",), 1):
            at = began + 1 + index + (attempt - 1) * _AT_ONCE
            run = Run(uuid7(at, draw), workflow, at, task, root, attempt, index)
            steps += [Step(at, "START", run), Step(at + _AT_ONCE, ending, run)]
    return sorted(steps, key=lambda step: step.at)


def _cost(lab, size):
    steps = _steps(size, random.Random(lab.seed))
    with lab.store() as store:
        cost = seconds_an_event(store, steps, _BATCH)
        check_views(store, count_states(steps))
        expect("the snapshot's counts", Queries(store).workflow(AIRFLOW, "wide").snapshot.counts, {"COMPLETED": size})
    return cost


def mapped(lab):
    few = lab.sized(1000, least=20)
    say(f"Folding {few:,} and {10 * few:,} mapped tasks")
    narrow, wide = zip(*((_cost(lab, few), _cost(lab, 10 * few)) for _ in range(lab.repeats)), strict=True)
    yield Row(
        "mapped",
        f"Cost an event with {10 * few:,} mapped tasks",
        f"{1e6 * median(wide):.0f} µs",
        f"{1e6 * median(narrow):.0f} µs with {few:,}",
        ratios(wide, narrow),
        at_most=2,
        samples={"narrow": narrow, "wide": wide},
        note=f"Batches of {_BATCH} events, with every view derived after each.",
    )
