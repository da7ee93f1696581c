"""One worker beside the contenders, each draining a backlog in turn."""

import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from functools import partial
from statistics import median

from benchmarks import rentgen
from benchmarks.checking import expect
from benchmarks.drain import drain
from benchmarks.lab import new_name, running, say, wait_for
from benchmarks.marks import read_mark
from benchmarks.report import Row, ratios

RUNFOLD = "Runfold, every view"
_LABELS = {
    "floor": "A loop that only consumes and parses with orjson",
    "faust": "A Faust agent with pydantic and Lua, run state only",
    "rentgen": f"Data.Rentgen {rentgen.VERSION} on PostgreSQL",
}
_TARGETS = {"floor": 0.15, "faust": 8, "rentgen": 10}


def _floor(lab):
    backlog = lab.large_backlog()
    with running("-m", "benchmarks.contenders.floor", lab.kafka, backlog.topic, new_name(), backlog.events) as loop:
        last = wait_for(lambda: read_mark(loop, "last"), [loop], interval=0.2)
        return backlog.events / (last.at - read_mark(loop, "first").at)


def _faust(lab):
    backlog = lab.model_backlog()
    with lab.redis() as redis, redis.client(decode_responses=True) as client, tempfile.TemporaryDirectory() as folder:
        places = {"KAFKA": lab.kafka, "TOPIC": backlog.topic, "GROUP": new_name(), "REDIS": redis.url, "FOLDER": folder}
        with running("-m", "benchmarks.contenders.faust_agent", "worker", "--without-web", env=places) as agent:
            wait_for(lambda: int(client.get("events") or 0) >= backlog.events, [agent])
            seconds = time.time() - read_mark(agent, "first").at
            agent.kill()  # A clean stop takes seconds, and nothing needs it.
        states = client.pipeline(transaction=False)
        for key in client.keys("run:*"):
            states.hget(key, "state")
        expect("the Faust agent's runs by state", Counter(states.execute()), _with_events(backlog.states))
    return backlog.events / seconds


def _with_events(states):
    return Counter({state: count for state, count in states.items() if state != "NEW"})


def _size(backlog):
    return f"{backlog.events:,} events of {backlog.bytes / backlog.events:,.0f} bytes from {backlog.jobs:,} jobs"


def throughput(lab, rivals):
    measures = {"floor": partial(_floor, lab), "faust": partial(_faust, lab)}
    notes = dict.fromkeys(rivals, "")
    with ExitStack() as stack:
        if "rentgen" in rivals:
            try:
                backend = stack.enter_context(rentgen.Rentgen(lab)).start()
                measures["rentgen"] = lambda: backend.drain(lab.model_backlog())
                notes["rentgen"] = f" PostgreSQL {backend.postgres_version}. {rentgen.STORES_MORE}"
            except rentgen.Unobtainable as reason:
                rivals = [name for name in rivals if name != "rentgen"]
                yield Row("rentgen", "Events a second, one worker (rentgen)", f"skipped: {reason}", _LABELS["rentgen"])
        if not rivals:
            return
        ours, theirs, problems = [], {name: [] for name in rivals}, {}
        for _ in range(lab.repeats):
            ours.append(drain(lab, lab.large_backlog()).rate)
            for name in rivals:
                if name in problems:
                    continue
                try:
                    theirs[name].append(measures[name]())
                    say(f"{name}: {theirs[name][-1]:,.0f} events a second")
                except Exception as error:  # One rival's trouble must not cost the others' rows.
                    problems[name] = error
    for name in rivals:
        if name not in problems:
            backlog = lab.large_backlog() if name == "floor" else lab.model_backlog()
            yield Row(
                name,
                f"Events a second, one worker ({name})",
                f"{median(ours):,.0f}",
                f"{_LABELS[name]}: {median(theirs[name]):,.0f}",
                ratios(ours, theirs[name]),
                at_least=_TARGETS[name],
                samples={RUNFOLD: ours, _LABELS[name]: theirs[name]},
                note=f"Runfold drained {_size(lab.large_backlog())}, and its rival {_size(backlog)}.{notes[name]}",
            )
    if problems:
        raise ExceptionGroup(f"No figure for {', '.join(problems)}", list(problems.values()))
