"""Views depend on each event's earliest time of receipt, and on no other copy, order or clock."""

import json
import random
from datetime import timedelta

import pytest
from pydantic import SecretStr

from runfold.pipeline import wall_clock
from runfold.pipeline.batch import Batch, Incoming
from runfold.pipeline.derive import derive
from runfold.pipeline.fold import fold
from runfold.services.intake import open_intake
from runfold.services.queries import Queries
from runfold.services.rebuild import rebuild
from runfold.storage.redis.store import Store
from runfold.times import DAY, SECOND, micros
from tests.oracle import history
from tests.oracle.events import read_time
from tests.stages.test_any_order import empty_store, export, finish
from tests.support.folding import NAMESPACE, minute, named, run_event, under

HOUR = 3_600 * SECOND
LEADS = [-HOUR, 0, 290 * SECOND, 310 * SECOND, HOUR, 5 * HOUR, DAY]


def earliest_and_later_copies(seed):
    rng, earliest, later = random.Random(seed), [], []
    for event in history(seed):
        payload, at = json.dumps(event).encode(), micros(read_time(event["eventTime"])) - rng.choice(LEADS)
        earliest.append(Incoming(payload, "test", received_at=at))
        delays = rng.sample([1, 60 * SECOND, HOUR, 2 * DAY], rng.randrange(3))
        later += [Incoming(payload, "test", received_at=at + delay) for delay in delays]
    return earliest, later


def facts(deliveries, now):
    batch = Batch()
    assert not batch.add_all(deliveries, now)
    return batch.facts


@pytest.mark.parametrize("seed", range(30))
def test_facts_depend_only_on_each_events_earliest_copy(seed):
    earliest, later = earliest_and_later_copies(seed)
    rng, copies = random.Random(seed), earliest + later
    rng.shuffle(copies)
    # In parts, so that facts which already hold several events are merged with each other too.
    merged, *parts = (facts(copies[start::4], wall_clock.now() + rng.randrange(9) * DAY) for start in range(4))
    for table, records in (one for part in parts for one in part.items()):
        for key, fact in records.items():
            merged[table][key] = table.merge(merged[table].get(key, fact), fact)
    assert merged == facts(earliest, wall_clock.now())


@pytest.mark.parametrize("seed", range(6))
def test_views_depend_only_on_each_events_earliest_copy(settings, seed):
    earliest, later = earliest_and_later_copies(seed)
    rng, copies = random.Random(seed), earliest + later
    rng.shuffle(copies)
    with empty_store(settings) as clean, empty_store(settings) as scattered:
        fold(clean, earliest)
        for start in range(0, len(copies), 12):
            fold(scattered, copies[start : start + 12])
            derive(scattered, rng.choice([None, wall_clock.now()]))
        finish(clean)
        finish(scattered)
        assert export(scattered) == export(clean)


@pytest.fixture(params=[1, -1], ids=["in order", "reversed"])
def receive(store, request):
    """Fold pairs of an event and the minute that it was received."""

    def fold_each(*deliveries):
        store.save_policies('[[dataset]]\nmax_age = "1h"\n[[job]]\nsilent_after = "1h"')
        for event, at in deliveries[:: request.param]:
            assert not fold(store, [Incoming(json.dumps(event).encode(), "test", None, micros(minute(at)))]).rejects
            finish(store)

    return fold_each


def test_sending_an_event_again_moves_nothing(store, receive):
    ahead = run_event("run", "COMPLETE", 60)
    receive((ahead, 0), (ahead, 10), (ahead, 120))
    assert Queries(store).run("run").ended_at == minute(0)


def test_a_stamp_in_the_future_keeps_no_table_fresh(store, receive):
    stream = {"jobType": {"processingType": "STREAMING", "integration": "FLINK"}}
    by_version = named("declared", facets={"version": {"datasetVersion": "1"}})
    receive(
        (run_event("run", "COMPLETE", 1_200, outputs=["written"]), 0),
        ({"eventTime": minute(1_200).isoformat(), "dataset": by_version}, 0),
        (run_event("stream", "RUNNING", 1_200, "roll", outputs=[f"part{n}" for n in range(101)], job_facets=stream), 0),
        (run_event("stream", "RUNNING", 1_201, "roll", outputs=["streamed"], job_facets=stream), 1),
    )
    for name in ("written", "declared", "part0", "streamed"):
        assert Queries(store, minute(30)).dataset(NAMESPACE, name).late.level == "ok"
        assert Queries(store, minute(120)).dataset(NAMESPACE, name).late.level == "critical"


def test_a_stamp_in_the_future_keeps_no_run_from_turning_silent(store, receive):
    receive(
        (run_event("flow", "START", 0, "flow"), 0), (run_event("task", "START", 1_200, facets=under("flow", "flow")), 1)
    )
    for run_id in ("flow", "task"):
        assert [Queries(store, minute(at)).run(run_id).silent for at in (30, 120)] == [False, True]


def result_of(run_id, at, success):
    tested = named(
        "orders", facets={"dataQualityAssertions": {"assertions": [{"assertion": "unique", "success": success}]}}
    )
    return run_event(run_id, "COMPLETE", at, "test", inputs=[tested])


def test_a_pass_from_the_future_hides_no_later_failure(store, receive):
    receive(
        (result_of("ahead", 1_200, True), 0),
        (result_of("true", 30, False), 30),
        (result_of("ahead", 1_200, True), 1_300),
    )
    [incident] = Queries(store, minute(40)).incidents().items
    assert incident.since == minute(30)


def test_a_test_that_goes_on_failing_by_a_fast_clock_fails_since_the_first_was_received(store, receive):
    receive(*((result_of(f"at{at}", at + 120, at == 0), at) for at in (0, 10, 20)))
    [incident] = Queries(store, minute(20) + timedelta(seconds=1)).incidents().items
    assert incident.since == minute(10)


def test_an_event_that_is_ahead_can_be_sent_again_and_rebuilt_from_the_archive(settings, postgres_url):
    settings = settings.model_copy(update={"archive_url": SecretStr(postgres_url)})
    payload = json.dumps(run_event("run", "COMPLETE", 60, outputs=["orders"])).encode()
    with Store.open(settings) as store, open_intake(settings, store) as intake:
        for at in (120, 10, 0, 20):
            assert intake.submit([Incoming(payload, "test", received_at=micros(minute(at)))]) == [None]
        finish(store)
        before = export(store)
        assert rebuild(store, lambda *_: None, processes=1) == 1
        assert (export(store), Queries(store).run("run").ended_at) == (before, minute(0))
