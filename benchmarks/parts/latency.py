"""From publishing an event to reading its change on the changes topic, at a steady 1,000 events a second."""

import gc
import time
from contextlib import closing
from statistics import median, quantiles

from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition
from msgspec.json import decode, encode

from benchmarks import releases, workload
from benchmarks.checking import WrongResult
from benchmarks.drain import Finish
from benchmarks.lab import check_views, new_name, running, say, wait_for
from benchmarks.report import Row, compared, ratios
from runfold.kafka.cluster import PARTITIONS

RATE = 1000


def _announcement(step):
    state = workload.STATE_AFTER[step.event_type]
    return encode({"type": "run.state", "subject": {"run_id": step.run.id}, "to": state})


class _Traffic:
    """Publishes on schedule and listens, in one thread. A delay counts from when its event was due to be sent."""

    def __init__(self, lab, events_topic, changes_topic):
        self._topic = events_topic
        self._producer = lab.producer(**{"linger.ms": 0, "socket.nagle.disable": True})
        self._consumer = Consumer({"bootstrap.servers": lab.kafka, "group.id": new_name(), "enable.auto.commit": False})
        self._consumer.assign([TopicPartition(changes_topic, one, OFFSET_BEGINNING) for one in range(PARTITIONS)])
        self._sent, self._heard = [], []

    def close(self):
        self._producer.flush(5)
        self._consumer.close()

    def play(self, steps):
        # The bare relay passes the header on as its change.
        messages = [(*step.message(), [("change", _announcement(step))]) for step in steps]
        began, sent = time.perf_counter(), []
        for number, (key, payload, headers) in enumerate(messages):
            due = began + number / RATE
            self._listen_until(due)
            self._producer.produce(self._topic, payload, key, headers=headers)
            self._producer.poll(0)
            sent.append(due)
        self._sent += zip(sent, steps, strict=True)

    def _listen_until(self, moment):
        while True:
            left = moment - time.perf_counter()
            # librdkafka waits in whole milliseconds, and would spin on less.
            if (message := self._consumer.poll(0.001 if left > 0 else 0)) is not None:
                self._heard.append((time.perf_counter(), message.value()))
            elif left <= 0:
                return

    def wait_for(self, is_done, process):
        """Keep listening until `is_done()`, and a little longer for what is on its way."""
        wait_for(lambda: self._listen_until(time.perf_counter() + 0.1) or is_done(), [process], interval=0)
        self._listen_until(time.perf_counter() + 0.2)

    def delays(self, measured):
        """For the last `measured` events: from the first that gives a run a state to the first word of that state."""
        published, delays = {}, []
        for number, (at, step) in enumerate(self._sent, -len(self._sent)):
            counted = number >= -measured
            published.setdefault((step.run.id, workload.STATE_AFTER[step.event_type]), at if counted else None)
        for at, value in self._heard:
            change = decode(value)
            if change["type"] == "run.state" and (
                sent := published.pop((change["subject"]["run_id"], change["to"]), None)
            ):
                delays.append(at - sent)
        if len(delays) < measured / 3:
            raise WrongResult(f"Only {len(delays)} changes were heard for {measured} events")
        return delays


def _measure(lab, topics, process, has_handled, warm_up, measured):
    with closing(_Traffic(lab, *topics)) as traffic:
        traffic.play(warm_up[:1])
        traffic.wait_for(lambda: has_handled(1), process)
        gc.disable()
        try:
            traffic.play([*warm_up[1:], *measured])
            traffic.wait_for(lambda: has_handled(len(warm_up) + len(measured)), process)
        finally:
            gc.enable()
        percentiles = quantiles(traffic.delays(len(measured)), n=100, method="inclusive")
    return percentiles[49], percentiles[98]


def _through_runfold(lab, history, warm_up, measured):
    with lab.topic() as topic, lab.store_behind_kafka(topic) as store:
        lab.publish(topic, history)
        with Finish(store) as finish, running("-m", "runfold", "worker", settings=store.settings) as worker:
            topics, known = (topic, store.settings.changes_topic), len(history)
            result = _measure(lab, topics, worker, lambda count: finish.is_reached(known + count), warm_up, measured)
        check_views(store, workload.count_states([*history, *warm_up, *measured]))
    return result


def _through_a_bare_relay(lab, warm_up, measured):
    with (
        lab.topic() as source,
        lab.topic() as target,
        running("-m", "benchmarks.contenders.bare_relay", lab.kafka, source, new_name(), target) as relay,
    ):
        return _measure(lab, (source, target), relay, lambda count: lab.messages_in(target) >= count, warm_up, measured)


def _trial(lab, through_runfold):
    # The store already knows every job, as it would in service.
    known, warming, timed = 3 * lab.jobs, lab.sized(2 * RATE, least=100), lab.sized(10 * RATE, least=500)
    steps = list(workload.steps(known + warming + timed, lab.seed, jobs=lab.jobs))
    history, warm_up, measured = steps[:known], steps[known:-timed], steps[-timed:]
    if through_runfold:
        p50, p99 = _through_runfold(lab, history, warm_up, measured)
    else:
        p50, p99 = _through_a_bare_relay(lab, warm_up, measured)
    return {"p50": 1000 * p50, "p99": 1000 * p99}


def latency(lab):
    say(f"Publishing to {lab.kafka}")  # This starts the broker, which the trials then share.
    both = lab.in_both_releases(_trial, True)
    bare = [lab.trial(releases.current(), _trial, False) for _ in range(lab.repeats)]
    ours, theirs = ([one["p99"] for one in results] for results in (both.current, bare))
    title = f"Publish to change on the topic, p99 at {RATE:,} events a second"
    yield Row(
        "latency",
        title,
        f"{median(ours):.1f} ms",
        f"A bare relay through the same two topics: {median(theirs):.1f} ms",
        ratios(ours, theirs),
        at_most=3,
        samples={"runfold": both.current, "bare": bare},
        note=f"Changes of run state. The median is {median(one['p50'] for one in both.current):.1f} ms, "
        f"and the bare relay's {median(one['p50'] for one in bare):.1f} ms.",
    )
    yield compared(both, "p99", "The same", "ms")
