"""Folding and reading with a million runs stored, beside a hundred thousand."""

import itertools
import random
import time
from contextlib import ExitStack
from statistics import median

from msgspec.json import encode

from benchmarks import workload
from benchmarks.checking import batches, expect
from benchmarks.lab import fold_payloads, say, seconds_an_event
from benchmarks.report import Row, ratios
from benchmarks.templates import dataset_name, job_name, timestamp
from runfold.pipeline.derive import settle
from runfold.services.queries import Queries

_EVENTS_A_RUN = 2.28
_BATCH = 1000
_READS_A_SAMPLE = 10
_READS = {
    "run": lambda queries, run, _: queries.run(run.id),
    "runs": lambda queries, *_: queries.runs(),
    "failed runs": lambda queries, *_: queries.runs(state="FAILED"),
    # A short page is full in both stores.
    "a job's runs": lambda queries, run, _: queries.runs(*_job(run), limit=5),
    "workflow": lambda queries, run, _: queries.workflow(*_job(run.parent)),
    "workflows": lambda queries, *_: queries.workflows(),
    "job": lambda queries, run, _: queries.job(*_job(run)),
    "jobs": lambda queries, *_: queries.jobs(),
    "dataset": lambda queries, _, table: queries.dataset(table.namespace, table.name),
    "datasets": lambda queries, *_: queries.datasets(),
    "changed datasets": lambda queries, *_: queries.datasets(change="any"),
    "lineage": lambda queries, _, table: queries.lineage("dataset", table.namespace, table.name, direction="upstream"),
    "plan": lambda queries, _, table: queries.plan(table.namespace, table.name),
    "changes": lambda queries, *_: queries.changes(),
}


def _job(run):
    return run.workflow.producer, job_name(run.workflow, run.task)


def _outline(step):
    """The step's event with its parent and datasets alone."""
    run, producer = step.run, step.run.workflow.producer
    event = {
        "eventTime": timestamp(step.at),
        "eventType": step.event_type,
        "run": {"runId": run.id},
        "job": {"namespace": producer, "name": job_name(run.workflow, run.task)},
    }
    if run.task:
        parent = {"run": {"runId": run.parent.id}, "job": {"namespace": producer, "name": job_name(run.workflow)}}
        event["run"]["facets"] = {"parent": parent}
        event["inputs"] = [dataset_name(producer, table) for table in run.task.inputs]
        event["outputs"] = [dataset_name(producer, table) for table in run.task.outputs]
    return encode(event)


class _Grown:
    """A store that holds about `runs` runs: an outline of the last event of each, then an hour of whole events."""

    def __init__(self, lab, store, runs, sample):
        say(f"Filling a store with {runs:,} runs")
        history, recent = round(runs * _EVENTS_A_RUN), 3 * lab.jobs
        self.store = store
        self.coming = workload.steps(history + sample * lab.repeats, lab.seed, jobs=lab.jobs)
        endings = (step for step in itertools.islice(self.coming, max(0, history - recent)) if _ends(step))
        for batch in batches(map(_outline, endings), 10_000):
            expect("rejects", fold_payloads(store, batch).rejects, [])
        whole = list(itertools.islice(self.coming, min(history, recent)))
        for batch in batches(whole, _BATCH):
            fold_payloads(store, [step.message()[1] for step in batch])
        settle(store)
        self.runs = sum(Queries(store).overview().totals.runs.values())
        self.writers = {_job(step.run): step.run for step in whole if _wrote(step)}


def _ends(step):
    return step.event_type in ("COMPLETE", "FAIL")


def _wrote(step):
    return step.event_type == "COMPLETE" and step.run.task and step.run.task.outputs


def _time_reads(lab, pair):
    """Each read asks both stores about the same job."""
    jobs = sorted(pair[0].writers.keys() & pair[1].writers.keys())
    seconds = {name: ([], []) for name in _READS}
    for number, job in enumerate(random.Random(lab.seed).choices(jobs, k=_READS_A_SAMPLE * lab.repeats)):
        for name, read in _READS.items():
            turns = list(zip(pair, seconds[name], strict=True))
            # The second to be asked finds the code warm, so they swap places.
            for grown, taken in reversed(turns) if number % 2 else turns:
                run, queries = grown.writers[job], Queries(grown.store)
                began = time.perf_counter()
                read(queries, run, run.task.outputs[0])
                taken.append(time.perf_counter() - began)
    return seconds


def growth(lab):
    sample, costs = lab.sized(10_000, least=200), ([], [])
    with ExitStack() as stack:
        sizes = lab.sized(100_000, least=500), lab.sized(1_000_000, least=5000)
        small, large = pair = [_Grown(lab, stack.enter_context(lab.store()), runs, sample) for runs in sizes]
        for _ in range(lab.repeats):
            for grown, cost in zip(pair, costs, strict=True):
                cost.append(seconds_an_event(grown.store, list(itertools.islice(grown.coming, sample)), _BATCH))
        reads = _time_reads(lab, pair)

    yield Row(
        "growth_cost",
        f"Cost an event with {large.runs:,} runs stored",
        f"{1e6 * median(costs[1]):.0f} µs",
        f"{1e6 * median(costs[0]):.0f} µs with {small.runs:,}",
        ratios(costs[1], costs[0]),
        at_most=1.3,
        samples={"small": costs[0], "large": costs[1]},
        note=f"Batches of {_BATCH:,} whole events, with every view derived after each, and no broker. "
        "The older runs were stored from one small event each.",
    )
    slowing = {name: median(ratios(many, few)) for name, (few, many) in reads.items()}
    millis = {name: [1000 * median(taken) for taken in both] for name, both in reads.items()}
    worst = max(slowing, key=slowing.get)
    yield Row(
        "growth_reads",
        f"The read that slows most with {large.runs:,} runs stored ({worst})",
        f"{millis[worst][1]:.2f} ms",
        f"{millis[worst][0]:.2f} ms with {small.runs:,}",
        slowing[worst],
        at_most=1.3,
        samples=reads,
        note="; ".join(
            f"{name} {few:.2f} to {many:.2f} ms ({slowing[name]:.2f}x)" for name, (few, many) in millis.items()
        ),
    )
