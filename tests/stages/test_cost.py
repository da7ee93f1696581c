"""Cost follows size. Work is counted as Redis counts it, so that no clock is involved."""

import pytest

from benchmarks.any_release import play
from benchmarks.shapes import STREAMS, WIDE_RUNS
from runfold.services.queries import Queries
from runfold.settings import Settings
from runfold.storage.redis.store import Store
from tests.support.folding import NAMESPACE, incoming, named, run_event
from tests.support.redis_server import RedisServer

COUNTERS = ("total_commands_processed", "total_net_input_bytes", "total_net_output_bytes")


@pytest.fixture(scope="module")
def store():
    with RedisServer() as server, Store.open(Settings(redis_url=server.url)) as opened:
        yield opened


def work(store, payloads):
    before = store.client.info("stats")
    play(store, payloads)
    after = store.client.info("stats")
    return {name: after[name] - before[name] for name in COUNTERS}


@pytest.mark.parametrize("shape", WIDE_RUNS.values(), ids=WIDE_RUNS)
def test_a_run_ten_times_as_wide_takes_at_most_15_times_the_work(store, shape):
    def cost(size):
        store.client.flushall()
        counted = work(store, shape.payloads(size))
        shape.check(Queries(store), size)
        return counted

    narrow, wide = cost(30), cost(300)
    assert all(wide[name] <= 15 * narrow[name] for name in COUNTERS), (narrow, wide)


@pytest.mark.parametrize("shape", STREAMS.values(), ids=STREAMS)
def test_a_heartbeat_takes_no_more_work_as_a_stream_names_more_paths(store, shape):
    store.client.flushall()
    beats = shape.payloads(230)
    _, early, _, late = (work(store, part) for part in (beats[:110], beats[110:120], beats[120:220], beats[220:]))
    shape.check(Queries(store), len(beats))
    assert all(late[name] <= 1.2 * early[name] for name in COUNTERS), (early, late)


def test_the_views_of_a_very_wide_run_cost_what_tables_do_and_are_flagged(store):
    def cost(kind):
        store.client.flushall()
        inputs = [f"in{n}" for n in range(101)]
        outputs = [named(f"out{n}", facets={"datasetType": {"datasetType": kind}}) for n in range(101)]
        events = run_event("w", "COMPLETE", 1, "wide", inputs, outputs), run_event("l", "COMPLETE", 2, outputs=inputs)
        return work(store, [[one.payload] for one in incoming(events)])

    tables, views = cost("TABLE"), cost("VIEW")
    assert all(views[name] <= 1.5 * tables[name] for name in COUNTERS), (tables, views)
    assert list(Queries(store).dataset(NAMESPACE, "out0").changes) == ["upstream_data_changed"]
