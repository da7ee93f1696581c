"""Histories that grow along one dimension, each with a check of what it should lead to.

To measure one at n and at 10n:  python -m benchmarks.parts.shapes NAME [N] [--previous]

Nothing here imports Runfold, so the previous release can play the same histories.
"""

import json
import random
from collections.abc import Callable, Mapping
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import NamedTuple

from benchmarks.checking import batches, expect

NAMESPACE = "shop"
_MIDNIGHT = datetime(2026, 3, 1, tzinfo=UTC)
_REWRITTEN_SINGLY = 5
_PARTITIONS_A_RUN = 100
_MAPPED_AT_ONCE = 10
_HOURS_AT_ONCE = 25
_EVERY_TWO_HOURS = '[[dataset]]\nname = "table"\nmax_age = "2h"'
_THE_REST_HAVE_TIME = """
[[dataset]]
max_age = "30000d"
[[job]]
name = "job*"
silent_after = "30000d"
"""
_STREAMING = {"jobType": {"processingType": "STREAMING", "integration": "FLINK", "jobType": "JOB"}}


class Shape(NamedTuple):
    title: str
    size: int
    """The usual n."""
    bursts: Callable
    """Takes a size, and gives lists of events. Each list is folded at once, and derived before the next."""
    check: Callable
    """Takes `Queries` and the size, and raises `WrongResult` if the views are wrong."""
    reads: Mapping[str, Callable] = {}
    """Questions whose own cost is measured afterwards. Each is called as `check` is, and checks its answer."""
    policies: str = ""
    answers_grow: bool = False
    """Whether the answers to `reads` grow with n. If not, neither should their cost."""

    def payloads(self, size):
        return [[json.dumps(one).encode() for one in burst] for burst in self.bursts(size)]


def second(number):
    return _MIDNIGHT + timedelta(seconds=number)


def named(name, **fields):
    return {"namespace": NAMESPACE, "name": name, **fields}


def event(run_id, event_type, at, job, inputs=(), outputs=(), facets=None, job_facets=None):
    """Make a run event. `at` counts seconds, and a dataset is a name or an object."""
    return {
        "eventType": event_type,
        "eventTime": second(at).isoformat(),
        "run": {"runId": run_id, "facets": facets},
        "job": named(job, facets=job_facets),
        "inputs": [named(one) if isinstance(one, str) else one for one in inputs],
        "outputs": [named(one) if isinstance(one, str) else one for one in outputs],
    }


def under(run_id, job):
    return {"parent": {"run": {"runId": run_id}, "job": named(job)}}


def _tables(name, numbers, _side):
    return [f"{name}{number}" for number in numbers]


def _partitions(name, numbers, side):
    condition = {"type": "partition", "partitions": [{"identifier": f"day={number}"} for number in numbers]}
    return [named(name, **{f"{side}Facets": {"subset": {f"{side}Condition": condition}}})]


def _mapped_partitions(size):
    """One job loads partitions, another builds each from its namesake, and the first hundred are loaded again."""
    groups, history = list(batches(range(size), _PARTITIONS_A_RUN)), []
    for turn, numbers in enumerate(groups):
        source, target = _partitions("in", numbers, "input"), _partitions("out", numbers, "output")
        history += [
            event(f"load{turn}", "COMPLETE", 2 * turn, "load", outputs=_partitions("in", numbers, "output")),
            event(f"map{turn}", "COMPLETE", 2 * turn + 1, "map", source, target),
        ]
    yield history
    yield [event("reload", "COMPLETE", 2 * len(groups), "load", outputs=_partitions("in", groups[0], "output"))]


def _only_the_reloaded_are_stale(queries, size):
    expect("stale partitions", queries.dataset(NAMESPACE, "out").stale_partitions, min(size, _PARTITIONS_A_RUN))


def _backfill(size):
    """After today's load, Airflow backfills `size` past hours, a few at a time, and every tenth fails."""

    def run(name, hours_ago, at, ending):
        facets = {
            "nominalTime": {"nominalStartTime": second(-3600 * hours_ago).isoformat()},
            "airflowDagRun": {"dagRun": {"run_id": name}},
        }
        for event_type, when in (("START", at), (ending, at + 1)):
            yield event(name, event_type, when, "load", ["source"], ["table"], facets)

    yield list(run("scheduled__today", 0, 0, "COMPLETE"))
    for hours in batches(range(size), _HOURS_AT_ONCE):
        endings = ((hour, "COMPLETE" if hour % 10 else "FAIL") for hour in hours)
        yield [one for hour, end in endings for one in run(f"backfill__{hour}", size - hour, 2 + 2 * hour, end)]


def _a_tenth_failed(queries, size):
    failed = list(queries.each(queries.failed_periods, NAMESPACE, "load", limit=1000))
    expect("failed periods", len(failed), len(range(0, size, 10)))
    expect("incidents", [one.kind for one in queries.incidents().items], ["failed"])


def _failed_loaders(size):
    """`size` loaders feed one mart, which a quarter as many jobs read. All succeed, and then every loader fails."""
    raw = _tables("raw", range(size), "")
    yield [
        event("apart", "COMPLETE", 0, "apart", outputs=["unrelated"]),
        *(event(f"load-{table}", "COMPLETE", 0, f"load-{table}", outputs=[table]) for table in raw),
        event("mart", "COMPLETE", 1, "mart", raw, ["mart"]),
        *(event(f"read{n}", "COMPLETE", 2, f"read{n}", ["mart"], [f"report{n}"]) for n in range(size // 4)),
    ]
    yield [event(f"fail-{table}", "FAIL", 3, f"load-{table}", outputs=[table]) for table in raw]


def _every_loader_holds_up_the_reports(queries, size):
    expect("failed jobs", queries.overview().totals.failed_workflows, size)
    [first] = queries.incidents(limit=1).items
    expect("datasets that one loader holds up", first.holds_up_total, 2 + size // 4)
    expect("the check of a report", queries.check(NAMESPACE, "report0").passed, False)


def _check_an_unrelated_table(queries, _size):
    expect("the check of an unrelated table", queries.check(NAMESPACE, "unrelated").passed, True)


def _mapped_tasks(size):
    """An Airflow task is mapped `size` times, a few at a time. One in thirty succeeds only on its second try."""

    def attempt(index, number, ending):
        task = {"taskInstance": {"map_index": index, "try_number": number}, "task": {"task_id": "load"}}
        facets = under("dag", "dag") | {"airflow": task}
        for event_type, at in (("START", 4 * index + 2 * number), (ending, 4 * index + 2 * number + 1)):
            yield event(f"task{index}.{number}", event_type, at, "dag.load", ["source"], ["table"], facets)

    def task(index):
        for number, ending in enumerate(["COMPLETE"] if index % 30 else ["FAIL", "COMPLETE"], 1):
            yield from attempt(index, number, ending)

    yield [event("source", "COMPLETE", 0, "source", outputs=["source"]), event("dag", "START", 1, "dag")]
    for indexes in batches(range(size), _MAPPED_AT_ONCE):
        yield [one for index in indexes for one in task(index)]
    yield [event("dag", "COMPLETE", 4 * size + 2, "dag")]


def _every_task_completed(queries, size):
    expect("the snapshot's counts", queries.workflow(NAMESPACE, "dag").snapshot.counts, {"COMPLETED": size})
    expect("the check of the table", queries.check(NAMESPACE, "table").passed, True)


def _dbt_project(size):
    """One build of `size` models. Each reads the source or three earlier models, and the last one fails."""
    draw, build = random.Random(0), under("build", "project")
    history = [event("load", "COMPLETE", 0, "load", outputs=["source"]), event("build", "START", 1, "project")]
    for n in range(size):
        inputs = _tables("model", {draw.randrange(n // 2, n) for _ in range(3)}, "") if n > 2 else ["source"]
        ending = "COMPLETE" if n < size - 1 else "FAIL"
        history.append(event(f"model{n}", ending, 2 + n, f"project.model{n}", inputs, [f"model{n}"], build))
    yield [*history, event("build", "FAIL", 2 + size, "project")]


def _one_model_failed(queries, size):
    expect("tasks", queries.workflow(NAMESPACE, "project").snapshot.counts, {"COMPLETED": size - 1, "FAILED": 1})


def _export(queries, size):
    views = [json.loads(line) for line in b"".join(queries.export()).splitlines()]
    steps = [len(one["view"]["steps"]) for one in views if one["type"] == "plan"]
    expect("plans, and their steps", (len(steps), sum(steps)), (size + 1, 1))


def _each_task(queries, size):
    expect("tasks", len({task.id for task in queries.each(queries.tasks, "build")}), size)


def _each_dependent(queries, size):
    found = {(one.type, one.name) for one in queries.each(queries.impact, "dataset", NAMESPACE, "source")}
    expect("jobs and datasets downstream", len(found), 2 * size)


def _crowded_store(size):
    """Among `size` healthy jobs, one has run `size` times, one has an owner, one is silent and one table is late."""

    def crowd(n):
        code = {"sourceCodeLocation": {"version": "v1" if n < size // 2 else "v2"}}
        yield event(f"busy{n}", "COMPLETE", n, "busy", ["source"], ["busy"], job_facets=code)
        yield event(f"job{n}", "COMPLETE", n, f"job{n}", outputs=[f"other{n}"])
        yield event(f"job{n}.next", "START", n + 1, f"job{n}")

    owned = {"ownership": {"owners": [{"name": "finance"}]}}
    yield [
        event("owned", "COMPLETE", 0, "owned", job_facets=owned),
        event("owned.task", "COMPLETE", 0, "owned.task", outputs=["table"], facets=under("owned", "owned")),
        event("stuck", "START", 0, "stuck"),
        *(one for n in range(size) for one in crowd(n)),
    ]


def _versions(queries, size):
    found = [(one.code_version, one.last_at) for one in queries.job(NAMESPACE, "busy", versions=True).versions]
    expect("versions", found, [("v1", second(size // 2 - 1)), ("v2", second(size - 1))])


def _runs_of_an_owner(queries, _size):
    expect("the owner's runs", {run.id for run in queries.runs(owner="finance").items}, {"owned", "owned.task"})


def _overview(queries, size):
    totals = queries.overview().totals
    expect("totals", (totals.runs["RUNNING"], totals.silent_runs, totals.late_datasets), (size + 1, 1, 1))


def _late_datasets(queries, _size):
    expect("late datasets", [one.name for one in queries.datasets(late="any").items], ["table"])


def _wide_run(datasets, singly, size):
    """The inputs are loaded, one run reads them all, and they are loaded again."""
    every = range(size)
    yield [event("load", "COMPLETE", 0, "load", outputs=datasets("in", every, "output"))]
    for kind, at in (("START", 1), ("COMPLETE", 2)):
        yield [event("wide", kind, at, "wide", datasets("in", every, "input"), datasets("out", every, "output"))]
    for turn, numbers in enumerate([[one] for one in range(_REWRITTEN_SINGLY)] if singly else [every]):
        yield [event(f"reload{turn}", "COMPLETE", 3 + turn, "load", outputs=datasets("in", numbers, "output"))]


def _last_output_is_behind(queries, size):
    expect("changes", list(queries.dataset(NAMESPACE, f"out{size - 1}").changes), ["upstream_data_changed"])


def _every_partition_is_stale(queries, size):
    expect("stale partitions", queries.dataset(NAMESPACE, "out").stale_partitions, size)


def _stream(side, size):
    for beat in range(size):
        ends = {"inputs": ["topic"], "outputs": ["table"]} | {side: [f"path{beat}"]}
        yield [event("stream", "RUNNING", beat, "stream", job_facets=_STREAMING, **ends)]


def _last_beat_wrote(side, queries, size):
    write = queries.dataset(NAMESPACE, f"path{size - 1}" if side == "outputs" else "table").last_write
    expect("the last write", write.at, second(size - 1))


LONG_HISTORIES = {
    "mapped-partitions": Shape(
        "n partitions, 100 a run, mapped one to one",
        10_000,
        _mapped_partitions,
        _only_the_reloaded_are_stale,
    ),
    "backfill": Shape(
        "A backfill of n hours, a tenth of them failed", 876, _backfill, _a_tenth_failed, policies=_EVERY_TWO_HOURS
    ),
    "failed-loaders": Shape(
        "n failed loaders above one mart with n/4 readers",
        200,
        _failed_loaders,
        _every_loader_holds_up_the_reports,
        {"`check` of an unrelated table": _check_an_unrelated_table},
    ),
    "mapped-tasks": Shape("A task mapped n times, arriving ten at a time", 200, _mapped_tasks, _every_task_completed),
}
LARGE_STORES = {
    "dbt-project": Shape(
        "A dbt project of n models",
        500,
        _dbt_project,
        _one_model_failed,
        {"`export`": _export, "`each` over its tasks": _each_task, "`each` over its impact": _each_dependent},
        answers_grow=True,
    ),
    "crowded-store": Shape(
        "n healthy jobs beside a few that are asked about",
        300,
        _crowded_store,
        _overview,
        {
            "`job --versions`": _versions,
            "`runs --owner`": _runs_of_an_owner,
            "`overview`": _overview,
            "`datasets --late`": _late_datasets,
        },
        policies=_EVERY_TWO_HOURS + _THE_REST_HAVE_TIME,
    ),
}
WIDE_RUNS = {
    "tables": Shape("n inputs and n outputs", 300, partial(_wide_run, _tables, False), _last_output_is_behind),
    "tables-singly": Shape(
        "n inputs and n outputs, inputs rewritten singly",
        300,
        partial(_wide_run, _tables, True),
        _last_output_is_behind,
    ),
    "partitions": Shape(
        "n input and n output partitions", 300, partial(_wide_run, _partitions, False), _every_partition_is_stale
    ),
}
STREAMS = {
    f"stream-{side}": Shape(f"A stream of n new {side}", 100, partial(_stream, side), partial(_last_beat_wrote, side))
    for side in ("outputs", "inputs")
}
SHAPES = LONG_HISTORIES | LARGE_STORES | WIDE_RUNS | STREAMS
