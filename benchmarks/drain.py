"""Timing a real worker on a backlog, from its first event until every view is right, announced and archived."""

import time
from contextlib import ExitStack, suppress
from typing import NamedTuple

import psutil

from benchmarks.any_release import DEADLINES, events, finish_history, open_archive, topics
from benchmarks.checking import WrongResult, expect
from benchmarks.lab import PATIENCE_SECONDS, check_views, running, wait_for
from benchmarks.marks import read_mark
from runfold.kafka.cluster import Cluster
from runfold.pipeline import wall_clock
from runfold.pipeline.derive import backlog, derive
from runfold.storage.redis import feed, offsets, relay
from tests.support.processes import Runfold


class Drained(NamedTuple):
    rate: float
    rate_before_history: float
    """Without the last write of the SQL views."""
    peak_rss: int
    redis_bytes: int
    """What the views take, without the feed."""
    rebuild_rate: float | None


class Finish(ExitStack):
    """Tells whether the workers are done. While events remain, asking costs Redis one small read."""

    def __init__(self, store):
        super().__init__()
        self._store, self._archive = store, self.enter_context(open_archive(store.settings))
        self._topic_id = Cluster(store.settings).topic(store.settings.events_topic).id
        self._made_at = wall_clock.now()

    def is_reached(self, count):
        store = self._store
        # Each step feeds the next, so they are asked in this order.
        return (
            sum(offsets.stored(store, self._topic_id).values()) >= count
            and backlog(store).dirty_keys == 0
            and store.read(("ZCOUNT", DEADLINES, "-inf", str(self._made_at))) == [0]
            and backlog(store).dirty_keys == 0
            and relay.position(store) == feed.head(store)
            and sum(topics.positions(self._archive, self._topic_id).values()) >= count
        )


def database_cpu(database):
    """Return the CPU seconds of the archive's server, with its connections that have ended."""
    with database.reading() as session:
        [[backend]] = session.run("SELECT pg_backend_pid()")
    server = psutil.Process(backend).parent()
    return sum(sum(one.cpu_times()[:4]) for one in (server, *server.children()))


def _memory(worker):
    """The pages that its processes share count once."""
    return worker.memory_info().rss + sum(child.memory_full_info().uss for child in worker.children())


def drain(lab, source, then_rebuild=False):
    with lab.store_behind_kafka(source.topic) as store:
        empty = _redis_bytes(store)
        with Finish(store) as finish, running("-m", "benchmarks.contenders.worker", settings=store.settings) as worker:
            meter, peak_rss = psutil.Process(worker.pid), 0

            def is_done():
                nonlocal peak_rss
                with suppress(psutil.NoSuchProcess):  # Then `wait_for` shows its log.
                    peak_rss = max(peak_rss, _memory(meter))
                return finish.is_reached(source.events)

            wait_for(is_done, [worker], interval=0.1)
            began, derived_at = read_mark(worker, "first").at, time.time()
            finish_history(store)
            rates = [source.events / (ended - began) for ended in (time.time(), derived_at)]

        expect("dirty keys left after the clock stopped", derive(store), 0)
        check_views(store, source.states)
        changes = feed.sequence_of(feed.head(store))
        if (relayed := lab.messages_in(store.settings.changes_topic)) < changes:
            raise WrongResult(f"The changes topic has {relayed} of {changes} changes")
        redis_bytes = _redis_bytes(store) - empty - store.client.memory_usage(store.key("feed"), samples=0)
        return Drained(*rates, peak_rss, redis_bytes, _rebuild_rate(store, source) if then_rebuild else None)


def _rebuild_rate(store, source):
    """Time the whole command, over the distinct events that the archive holds."""
    with open_archive(store.settings) as database:
        archived = events.count(database)
    before = store.meta("generation")
    with Runfold(store.settings) as runfold:
        began = time.perf_counter()
        runfold.run("rebuild", timeout=PATIENCE_SECONDS)
        seconds = time.perf_counter() - began
    expect("a new generation", store.meta("generation") != before, True)
    check_views(store, source.states)
    return archived / seconds


def _redis_bytes(store):
    """What the data takes. Buffers for clients and for the append-only file come and go."""
    memory = store.client.info("memory")
    return memory["used_memory"] - memory["mem_clients_normal"] - memory["mem_aof_buffer"]
