"""What the benchmarks share: a broker, backlogs on it, fresh stores, and the sizes of this run."""

import json
import secrets
import sys
import time
from contextlib import ExitStack, contextmanager
from functools import cache, cached_property
from typing import NamedTuple

from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from benchmarks import releases, workload
from benchmarks.any_release import Queries
from benchmarks.checking import WrongResult, expect
from benchmarks.releases import ROOT
from runfold.kafka.cluster import PARTITIONS
from runfold.pipeline.derive import backlog
from runfold.settings import Settings
from runfold.storage.redis.store import Store
from tests.support.kafka_server import KafkaServer
from tests.support.postgres_server import PostgresServer
from tests.support.processes import Process, environment
from tests.support.redis_server import RedisServer
from tests.support.waiting import eventually

PATIENCE_SECONDS = 900
_BROKER = {"group.initial.rebalance.delay.ms": 0}


class Backlog(NamedTuple):
    topic: str
    events: int
    jobs: int
    bytes: int
    states: dict[str, int]

    @property
    def runs(self):
        return sum(self.states.values())


def say(text):
    print(f"{time.strftime('%H:%M:%S')} {text}", file=sys.stderr, flush=True)


def new_name():
    return f"bench-{secrets.token_hex(6)}"


def check_views(store, states):
    queries = Queries(store)
    counted = {state: count for state, count in queries.overview().totals.runs.items() if count}
    expect("runs by state", counted, states)
    expect("rejects", [reject.reason for reject in queries.rejects(limit=3).items], [])
    expect("views whose derivation crashed", backlog(store).set_aside, 0)


def wait_for(condition, processes, interval=0.025):
    """Poll until `condition()` gives something, and return that. Fail at once if one of the processes ends."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while True:
        ended = [process for process in processes if process.poll() is not None]
        if result := condition():
            return result
        if ended or time.monotonic() > deadline:
            what = "ended early" if ended else f"did not finish in {PATIENCE_SECONDS} s"
            raise WrongResult(f"A contender {what}:\n{(ended or processes)[0].log[-4000:]}")
        time.sleep(interval)


@contextmanager
def running(*arguments, settings=(), env=None, python=sys.executable, cwd=ROOT):
    """A Python process, which is stopped afterwards."""
    process = Process([python, *arguments], env=environment(settings) | (env or {}), cwd=cwd)
    try:
        yield process
    finally:
        process.stop(timeout=10)


class Both(NamedTuple):
    """What a trial returned on each repeat, in each release."""

    current: list
    previous: list


class Lab(ExitStack):
    def __init__(self, scale=1.0, repeats=3, seed=0, kafka=None, aof=False, captures=None):
        super().__init__()
        self.scale, self.repeats, self.seed, self.aof = scale, repeats, seed, aof
        self.jobs = self.sized(workload.JOBS, least=50)
        self.captures = captures
        self.backlog = cache(self._publish_backlog)
        self._given_kafka = kafka

    def sized(self, full, least=1):
        return max(least, round(full * self.scale))

    def trial(self, release, function, *arguments):
        """Call `function(lab, *arguments)` in a new process that imports this release. Both ways, it passes JSON."""
        options = {"scale": self.scale, "seed": self.seed, "aof": self.aof, "kafka": vars(self).get("kafka")}
        call = function.__module__, function.__name__, json.dumps(options), json.dumps(arguments)
        with running("-m", "benchmarks.trial", *call, env=release.env) as process:
            wait_for(lambda: process.poll() == 0, [process], interval=0.1)
            return json.loads(process.log.rpartition("\nresult ")[2].partition("\n")[0])

    def in_both_releases(self, function, *arguments):
        """The releases take turns, so that a drifting machine slows both alike."""
        both = Both([], [])
        for _ in range(self.repeats):
            for release, results in zip((releases.current(), releases.previous()), both, strict=True):
                results.append(self.trial(release, function, *arguments))
                say(f"{release.name}: " + ", ".join(f"{name} {value:,.1f}" for name, value in results[-1].items()))
        return both

    def large_backlog(self):
        return self.backlog(self.sized(200_000, least=1000), self.jobs)

    def small_backlog(self):
        return self.backlog(self.sized(50_000, least=250), self.jobs)

    def model_backlog(self):
        """For slow contenders: a tenth of the events over a tenth of the jobs, so each job recurs as often."""
        return self.backlog(self.sized(20_000, least=500), max(25, self.jobs // 10))

    @cached_property
    def kafka(self):
        if self._given_kafka:
            return self._given_kafka
        say("Starting Apache Kafka")
        return self.enter_context(KafkaServer(_BROKER, heap="1g")).address

    @cached_property
    def _admin(self):
        return AdminClient({"bootstrap.servers": self.kafka, "log_level": 0})  # It outlives the broker.

    @contextmanager
    def topic(self, partitions=PARTITIONS):
        name = new_name()
        self._admin.create_topics([NewTopic(name, partitions)])[name].result(60)
        try:
            eventually(lambda: len(self._admin.list_topics(name, timeout=30).topics[name].partitions) == partitions)
            yield name
        finally:
            deletion = self._admin.delete_topics([name], request_timeout=10)[name]
            if deletion.exception():
                say(f"The topic {name} could not be deleted")

    def messages_in(self, topic):
        consumer = Consumer({"bootstrap.servers": self.kafka, "group.id": topic})
        try:
            partitions = consumer.list_topics(topic, timeout=30).topics[topic].partitions
            return sum(consumer.get_watermark_offsets(TopicPartition(topic, one), timeout=30)[1] for one in partitions)
        finally:
            consumer.close()

    def producer(self, **properties):
        return Producer({"bootstrap.servers": self.kafka, "enable.idempotence": True} | properties)

    def _publish_backlog(self, count, jobs):
        topic = self.enter_context(self.topic())
        say(f"Publishing {count:,} events of {jobs:,} jobs")
        steps = list(workload.steps(count, self.seed, jobs=jobs))
        return Backlog(topic, count, jobs, self.publish(topic, steps), workload.count_states(steps))

    def publish(self, topic, steps):
        """To an empty topic. Return their bytes."""
        producer, size = self.producer(**{"linger.ms": 20}), 0
        for step in steps:
            key, payload = step.message()
            size += len(payload)
            while len(producer) > 20_000:
                producer.poll(0.01)
            producer.produce(topic, payload, key)
        producer.flush(PATIENCE_SECONDS)
        expect("events on the topic", self.messages_in(topic), len(steps))
        return size

    def redis(self):
        return RedisServer(*(("--appendonly", "yes") if self.aof else ()))

    @contextmanager
    def store(self, policies=workload.POLICIES, **settings):
        """An empty store on a Redis of its own, with the policies applied."""
        with self.redis() as redis, Store.open(Settings(redis_url=redis.url, **settings)) as store:
            store.save_policies(policies)
            yield store

    @contextmanager
    def archived_store(self, **settings):
        with PostgresServer() as database, self.store(archive_url=database.url, **settings) as store:
            yield store

    @contextmanager
    def store_behind_kafka(self, events_topic):
        with (
            self.topic() as changes,
            self.topic(1) as rejects,
            self.topic(1) as control,
            self.archived_store(
                kafka_bootstrap_servers=self.kafka,
                events_topic=events_topic,
                changes_topic=changes,
                rejects_topic=rejects,
                control_topic=control,
                group_id=changes,
            ) as store,
        ):
            yield store
