"""One worker beside the contenders, each draining a backlog in turn."""

import tempfile
import time
from collections import Counter
from statistics import median

from benchmarks.checking import expect
from benchmarks.drain import drain
from benchmarks.lab import new_name, running, say, wait_for
from benchmarks.marks import read_mark
from benchmarks.report import Row, ratios

_LABELS = {
    "floor": "A loop that only consumes and parses with orjson",
    "faust": "A Faust agent with pydantic and Lua, run state only",
}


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
    measures = {"floor": (_floor, lab.large_backlog), "faust": (_faust, lab.model_backlog)}
    ours, theirs = [], {name: [] for name in rivals}
    for _ in range(lab.repeats):
        ours.append(drain(lab, lab.large_backlog()).rate)
        for name in rivals:
            theirs[name].append(measures[name][0](lab))
            say(f"Runfold: {ours[-1]:,.0f} events a second, and {name}: {theirs[name][-1]:,.0f}")
    for name in rivals:
        yield Row(
            name,
            f"Events a second, one worker ({name})",
            f"{median(ours):,.0f}",
            f"{_LABELS[name]}: {median(theirs[name]):,.0f}",
            ratios(ours, theirs[name]),
            samples={"runfold": ours, name: theirs[name]},
            note=f"Runfold drained {_size(lab.large_backlog())}, and its rival {_size(measures[name][1]())}.",
        )
