"""Retention through a conflict, a crash and a full Redis."""

from datetime import UTC, datetime, timedelta

import pytest
from pydantic import SecretStr

from runfold.errors import Unavailable
from runfold.maintenance.retention import details
from runfold.pipeline.derive import backlog
from runfold.pipeline.fold import fold
from runfold.services.queries import Queries
from runfold.services.upkeep import Upkeep
from runfold.stages.inventories.facts import PARTS
from runfold.stages.runs.status import RUN_STATUS
from runfold.stages.runs.streams import EARLIER_USES
from runfold.storage.redis.commits import Commit
from runfold.storage.redis.reads import hash_of
from runfold.storage.redis.store import Store
from tests.maintenance.retention.test_retention import expire_all
from tests.support import eventually
from tests.support.folding import deliver, incoming, run_event
from tests.support.redis_server import RedisServer

STREAM = {"jobType": {"processingType": "STREAMING", "integration": "FLINK"}}


def capture(number, size=1):
    records = [{"id": f"table-{n}", "data": "x" * 100} for n in range(size)]
    facets = {"runfold_inventory": {"captures": [{"kind": "tables", "snapshotId": number, "records": records}]}}
    return run_event(f"r{number}", "COMPLETE", number, facets=facets)


def fill(store):
    """The runs `r0` and `s0` may expire, with one part and 101 earlier uses."""
    beats = [run_event("s0", "RUNNING", n, "stream", inputs=[f"in/{n}"], job_facets=STREAM) for n in range(101)]
    ends = [run_event(f"s{n}", "COMPLETE", 200 + n, "stream", inputs=["last"], job_facets=STREAM) for n in range(2)]
    deliver(store, *map(capture, range(3)), *beats, *ends)
    assert sizes(store, PARTS, EARLIER_USES) == [3, 101]


def sizes(store, *tables):
    return store.read(*(("HLEN", hash_of(table)) for table in tables))


def test_a_run_that_changes_as_it_expires_keeps_all_that_it_had(store, monkeypatch):
    fill(store)
    send = Commit.send

    def after_new_events(commit, *arguments):
        if any(table.name == "run" for table, _ in commit.keys):
            monkeypatch.undo()
            now = datetime.now(UTC) + timedelta(minutes=1)
            deliver(store, run_event("r0", "OTHER", now), run_event("s0", "OTHER", now, "stream", job_facets=STREAM))
        return send(commit, *arguments)

    monkeypatch.setattr(Commit, "send", after_new_events)
    expire_all(store)
    assert Commit.send is send
    assert sizes(store, PARTS, EARLIER_USES) == [3, 101]
    assert len(Queries(store).run("s0").inputs) == 102


def test_the_next_pass_deletes_what_a_crash_or_a_late_event_left(store, monkeypatch):
    fill(store)
    send = Commit.send

    def and_crash(commit, *arguments):
        send(commit, *arguments)
        raise Unavailable("as if killed")

    with monkeypatch.context() as patch, pytest.raises(Unavailable):
        patch.setattr(Commit, "send", and_crash)
        expire_all(store)
    monkeypatch.setattr(details, "_PAGE", 7)
    expire_all(store)
    assert sizes(store, PARTS, EARLIER_USES) == [2, 0]

    deliver(store, capture(0))
    expire_all(store)
    assert sizes(store, PARTS, EARLIER_USES) == [2, 0]


def test_retention_frees_a_full_redis_so_that_folding_goes_on(settings):
    with RedisServer() as redis:
        limited = settings.model_copy(update={"redis_url": SecretStr(redis.url), "retention": timedelta(days=1)})
        with Store.open(limited) as store:
            empty = store.client.info()["used_memory"]
            deliver(store, *(capture(number, size=300) for number in range(100)))
            store.command("CONFIG", "SET", "maxmemory", (empty + store.client.info()["used_memory"]) // 2)
            with pytest.raises(Unavailable, match="is full"):
                fold(store, incoming([capture(100)]))
            with Upkeep(store):
                eventually(lambda: sizes(store, PARTS, RUN_STATUS) == [2, 2] and backlog(store) == (0, 0))
            deliver(store, capture(100))
            assert Queries(store).run("r100").state == "COMPLETED"


def test_with_retention_a_full_redis_still_derives(settings):
    with RedisServer() as redis:
        limited = settings.model_copy(update={"redis_url": SecretStr(redis.url), "retention": timedelta(days=1)})
        with Store.open(limited) as store:
            deliver(store, *map(capture, range(5)))
            store.command("CONFIG", "SET", "maxmemory", 1)
            expire_all(store)
            assert sizes(store, PARTS, RUN_STATUS) == [2, 2]
