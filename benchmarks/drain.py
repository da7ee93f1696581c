"""Timing real workers on a backlog, from their first event until every view is right, announced and archived."""

import re
import time
from contextlib import ExitStack, suppress
from typing import NamedTuple

import psutil

from benchmarks.checking import WrongResult, expect
from benchmarks.contenders.any_release import redis_cpu
from benchmarks.lab import check_views, running, say, wait_for
from benchmarks.marks import read_mark
from runfold.engine.derivations import DEADLINES
from runfold.kafka.cluster import Cluster
from runfold.pipeline import wall_clock
from runfold.pipeline.derive import backlog, derive
from runfold.storage.redis import feed, offsets, relay
from runfold.storage.sql import open_archive, topics


class Drained(NamedTuple):
    """CPU seconds and conflicts are for each event."""

    workers_with_events: int
    rate: float
    worker_cpu: float
    redis_cpu: float
    database_cpu: float
    conflicts: float
    peak_rss: int
    redis_bytes: int
    feed_bytes: int


class Finish(ExitStack):
    """Tells whether the workers are done. While events remain, asking costs Redis one small read."""

    def __init__(self, store):
        super().__init__()
        self._store, self._archive = store, self.enter_context(open_archive(store.settings))
        self._topic_id = Cluster(store.settings).topic(store.settings.events_topic).id
        self._made_at = wall_clock.now()

    def is_reached(self, events):
        store = self._store
        # Each step feeds the next, so they are asked in this order.
        return (
            sum(offsets.stored(store, self._topic_id).values()) >= events
            and backlog(store).dirty_keys == 0
            and store.read(("ZCOUNT", DEADLINES, "-inf", str(self._made_at))) == [0]
            and backlog(store).dirty_keys == 0
            and relay.position(store) == feed.head(store)
            and sum(topics.positions(self._archive, self._topic_id).values()) >= events
        )

    def database_cpu(self):
        """Of the archive's server, with its connections that have ended."""
        with self._archive.reading() as session:
            [[backend]] = session.run("SELECT pg_backend_pid()")
        return _cpu(psutil.Process(backend).parent())


def _cpu(process):
    """With its children's."""
    return sum(sum(one.cpu_times()[:4]) for one in (process, *process.children()))


def _memory(worker):
    """The pages that its two processes share count once."""
    return worker.memory_info().rss + sum(child.memory_full_info().uss for child in worker.children())


def drains(lab, source):
    """`lab.repeats` runs of one worker. Those that an earlier benchmark made are used again."""
    while len(lab.drains.get((source.topic, 1), ())) < lab.repeats:
        drain(lab, source)
    return lab.drains[source.topic, 1]


def drain(lab, source, workers=1):
    with lab.store_behind_kafka(source.topic) as store, ExitStack() as stack:
        finish, empty, redis_before = stack.enter_context(Finish(store)), _redis_bytes(store), redis_cpu(store)
        database_before = finish.database_cpu()
        command = "-m", "benchmarks.contenders.worker"
        group = [stack.enter_context(running(*command, settings=store.settings)) for _ in range(workers)]
        meters, peak_rss = [psutil.Process(worker.pid) for worker in group], 0

        def is_done():
            nonlocal peak_rss
            with suppress(psutil.NoSuchProcess):  # Then `wait_for` shows its log.
                peak_rss = max(peak_rss, *map(_memory, meters))
            return finish.is_reached(source.events)

        wait_for(is_done, group, interval=0.1)
        ended_at, redis_used = time.time(), redis_cpu(store) - redis_before
        cpu_now, database_used = list(map(_cpu, meters)), finish.database_cpu() - database_before
        firsts = [read_mark(worker, "first") for worker in group]
        started = [(first, cpu) for first, cpu in zip(firsts, cpu_now, strict=True) if first]
        stack.close()

        expect("dirty keys left after the clock stopped", derive(store), 0)
        check_views(store, source.states)
        changes = feed.sequence_of(feed.head(store))
        if (relayed := lab.messages_in(store.settings.changes_topic)) < changes:
            raise WrongResult(f"The changes topic has {relayed} of {changes} changes")
        with_feed = _redis_bytes(store)
        store.command("DEL", store.key("feed"))
        without_feed = _redis_bytes(store)

    result = Drained(
        workers_with_events=len(started),
        rate=source.events / (ended_at - min(first.at for first, _ in started)),
        worker_cpu=sum(cpu - first.cpu for first, cpu in started) / source.events,
        redis_cpu=redis_used / source.events,
        database_cpu=database_used / source.events,
        conflicts=sum(map(_conflicts, group)) / source.events,
        peak_rss=peak_rss,
        redis_bytes=without_feed - empty,
        feed_bytes=with_feed - without_feed,
    )
    say(f"{workers} worker(s), {source.events:,} events: {result.rate:,.0f} a second")
    lab.drains.setdefault((source.topic, workers), []).append(result)
    return result


def _redis_bytes(store):
    """What the data takes. Buffers for clients and for the append-only file come and go."""
    memory = store.client.info("memory")
    return memory["used_memory"] - memory["mem_clients_normal"] - memory["mem_aof_buffer"]


def _conflicts(worker):
    if not (found := re.search(r"^conflicts (\d+)$", worker.log, re.MULTILINE)):
        raise WrongResult(f"A worker did not stop cleanly:\n{worker.log[-4000:]}")
    return int(found[1])
