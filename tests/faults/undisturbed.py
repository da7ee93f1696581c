"""What a store with no faults and no archive makes of the part of an epoch that the oracle cannot judge.

The oracle does not know what format 1 forgot, which runs retention spares, or when an event was received.
"""

import json

from runfold.maintenance.migrations import upgrade
from runfold.maintenance.retention.archived import purge
from runfold.maintenance.retention.expiry import expire_page
from runfold.pipeline import wall_clock
from runfold.pipeline.batch import Incoming
from runfold.pipeline.derive import settle
from runfold.pipeline.fold import fold
from runfold.services.queries import Queries
from runfold.settings import Settings
from runfold.storage.redis.store import Store
from runfold.times import MICROSECOND
from tests.maintenance.migrations.stores import SavedStore
from tests.oracle import POLICIES
from tests.oracle.compare import key_of
from tests.support.folding import incoming
from tests.support.redis_server import RedisServer


def upgraded_views(at):
    with RedisServer() as redis:
        SavedStore(1).restore(settings := Settings(redis_url=redis.url))
        with Store.open(settings, upgrade) as store:
            store.save_policies(POLICIES)
            settle(store, wall_clock.now())
            return _views(store, at)


def retained_views(payloads, retention, at):
    """With the ids of the runs that expired."""
    with RedisServer() as redis, Store.open(Settings(redis_url=redis.url, retention=retention)) as store:
        store.save_policies(POLICIES)
        fold(store, incoming(payloads))
        settle(store, wall_clock.now())
        before = _views(store, at)
        finish_retention(store)
        after = _views(store, at)
    return after, {key[1] for key in before.keys() - after.keys() if key[0] == "run"}


def views_as_received(received_ms, at):
    """Fold each payload once, with the time that it was first received."""
    with RedisServer() as redis, Store.open(Settings(redis_url=redis.url)) as store:
        store.save_policies(POLICIES)
        fold(store, [Incoming(payload, "test", received_at=ms * 1_000) for payload, ms in received_ms.items()])
        settle(store, wall_clock.now())
        return _views(store, at)


def finish_retention(store):
    """The passes that workers would make in the next hours."""
    cutoff, before = wall_clock.now() - store.settings.retention // MICROSECOND, None
    while before != (before := Queries(store).status().runs):
        below = None
        while below := expire_page(store, cutoff, below):
            pass
        settle(store, wall_clock.now())
    store.write(("DEL", store.key("purge-turn")))
    while purge(store):
        pass


def _views(store, at):
    return {key_of(line["type"], line["view"]): line["view"] for line in map(json.loads, Queries(store, at).export())}
