import time

from runfold.settings import Settings
from runfold.storage.redis.lease import Lease
from runfold.storage.redis.store import Store
from tests.support import eventually
from tests.support.redis_server import RedisServer


def test_a_lease_is_kept_past_its_term_and_given_up_on_a_full_redis():
    with RedisServer() as server, Store.open(Settings(redis_url=server.url)) as store:
        server.client().config_set("maxmemory", 1)
        one, two = Lease(store, "relay", 500), Lease(store, "relay", 500)
        assert one.take()
        with one.held():
            time.sleep(1)
            assert not two.take()
        assert two.take()


def test_a_former_holder_can_neither_renew_nor_give_up(store):
    one, two = Lease(store, "relay", 30), Lease(store, "relay", 60_000)
    assert one.take()
    eventually(two.take)
    with one.held():
        eventually(lambda: one.is_lost)
    assert not one.take()


def test_a_lease_can_stay_taken_after_it_is_given_up(store):
    lease = Lease(store, "retention", 30)
    assert lease.take()
    lease.give_up(free_after_ms=60_000)
    time.sleep(0.1)
    assert not lease.take()
