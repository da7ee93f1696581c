"""The store's side of the offset and relay protocols."""

import pytest

from runfold.pipeline.batch import Incoming
from runfold.pipeline.fold import fold
from runfold.services.upkeep import Upkeep, tidy
from runfold.storage.redis import feed, offsets, relay
from runfold.storage.redis.store import Store
from tests.kafka.deployment import run_event
from tests.support import eventually


@pytest.fixture
def store(settings):
    with Store.open(settings.model_copy(update={"feed_length": 1})) as opened:
        yield opened


def start_run(store, run_id, receipt=None):
    fold(store, [Incoming(run_event(run_id), "test")], receipt)
    return feed.head(store)


def test_an_offset_advances_only_from_where_it_is_and_never_goes_back(store):
    def advance(spans):
        return offsets.advance(store, offsets.open_receipt(store), "topic", spans)

    assert not advance({0: (0, 10), 1: (5, 10)})
    assert advance({0: (2, 7)})
    assert offsets.stored(store, "topic") == {0: 10}
    assert offsets.stored(store, "another") == {}


@pytest.mark.parametrize("loss", ["commit", "receipt", "generation"])
def test_no_offset_advances_over_a_batch_that_the_store_partly_lost(store, loss):
    receipt = offsets.open_receipt(store)
    start_run(store, "a", receipt)
    key = store.key(f"0:receipt:{receipt.id}")
    store.command(
        *{"commit": ("DECR", key), "receipt": ("DEL", key), "generation": ("HSET", store.meta_key, "generation", 1)}[
            loss
        ]
    )
    start_run(store, "b", receipt)
    assert not offsets.advance(store, receipt, "topic", {0: (0, 2)})
    assert offsets.stored(store, "topic") == {}


def test_the_relay_has_one_holder_and_never_moves_to_a_lost_change(store):
    first = start_run(store, "a")
    one, two = relay.lease(store), relay.lease(store)
    assert one.take() and not two.take()
    assert relay.advance(two, (feed.START, first)) is None
    assert relay.advance(one, (feed.START, "1-42")) == feed.START
    assert relay.advance(one, (feed.START, first)) == first
    one.give_up()
    assert two.take() and relay.advance(two) == first


def relay_once(store, copied=("", "")):
    lease = relay.lease(store)
    assert lease.take() and relay.advance(lease, copied)


def test_trimming_never_passes_the_relay(store):
    cursors = [start_run(store, run_id) for run_id in "abcd"]
    relay_once(store, (feed.START, cursors[0]))
    tidy(store)
    assert [cursor for cursor, _ in feed.read(store, None, 10).changes] == cursors[1:]


@pytest.mark.parametrize("has_workers", [False, True])
def test_upkeep_rings_alarms_only_in_a_store_that_has_no_workers(settings, has_workers):
    with Store.open(settings) as store:
        if has_workers:
            relay_once(store)
        store.save_policies('[[job]]\nnamespace = "*"\nname = "*"\nsilent_after = "1s"')
        fold(store, [Incoming(run_event("quiet", eventTime="2026-01-01T00:00:00Z"), "test")])
        upkeep = Upkeep(store)

        def rang():
            return any(b"run.silent" in line for _, line in feed.read(store, None, 100).changes)

        if has_workers:
            for _ in range(5):
                upkeep._round()
            assert not rang()
        else:
            with upkeep:
                eventually(rang)
