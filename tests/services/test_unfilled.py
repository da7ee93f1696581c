"""A store that lacks what its archive has gives no answer and rings no alarm."""

from contextlib import ExitStack
from datetime import timedelta

import pytest
from pydantic import SecretStr

from runfold.errors import Unavailable
from runfold.pipeline import fold
from runfold.pipeline.derive import backlog, settle
from runfold.services import refill
from runfold.services.intake import open_intake
from runfold.services.queries import Queries
from runfold.services.status import status
from runfold.services.upkeep import Upkeep, heal
from runfold.storage.redis import relay
from runfold.storage.redis.lease import Lease
from runfold.storage.redis.store import Store
from runfold.storage.sql import open_archive
from tests.interfaces.http.support import api_of
from tests.maintenance.retention.test_retention import days
from tests.services.test_refill import go_back_to, publish, snapshot
from tests.support import eventually, free_port
from tests.support.folding import incoming, run_event
from tests.support.redis_server import RedisServer


@pytest.fixture
def settings(settings, postgres_url):
    return settings.model_copy(update={"archive_url": SecretStr(postgres_url)})


def start(run_id):
    return [run_event(run_id, "START", 0)]


def test_with_the_archive_away_a_command_shows_no_view_but_the_status(store, runfold):
    publish(store, start("lost"))
    go_back_to(store, {})
    away = store.settings.model_copy(update={"archive_url": SecretStr(f"postgresql://127.0.0.1:{free_port()}/x")})
    with Store.open(away):
        runs, shown = (runfold.run(command, settings=away, check=False) for command in ("runs", "status"))
    assert (runs.returncode, runs.stdout) == (4, "")
    assert (shown.returncode, "alarms wait" in shown.stdout) == (1, True)


def test_a_command_shows_no_view_until_the_workers_have_filled_redis(store, runfold):
    publish(store, start("lost"))
    go_back_to(store, {})
    with Store.open(store.settings):
        (held := relay.lease(store)).take()
        relay.advance(held)
    runs = runfold.run("runs", check=False)
    assert (runs.returncode, runs.stdout, "not yet filled" in runs.stderr) == (4, "", True)


def test_a_server_shows_no_view_until_redis_is_filled(store, monkeypatch):
    monkeypatch.setattr(refill, "_READERS_PATIENCE_SECONDS", 0)
    publish(store, start("lost"))
    with api_of(store.settings) as api:
        eventually((by_another := Lease(store, "refill", 60_000)).take)
        store.client.delete(*(key for key in snapshot(store) if b":refill" not in key))
        assert [api.get(path).status_code for path in ("/runs", "/export", "/status")] == [503, 503, 200]
        by_another.give_up()
        eventually(lambda: api.get("/runs").status_code == 200)
        assert [run["id"] for run in api.get("/runs").json()["items"]] == ["lost"]


def test_a_store_is_not_filled_until_its_views_are_derived(store):
    publish(store, days(3))
    go_back_to(store, {})
    heal(store)
    assert backlog(store).dirty_keys == 0
    assert Queries(store).jobs().items


@pytest.mark.parametrize("loses", ["everything", "its tail", "nothing"])
def test_while_filling_fails_only_a_whole_store_rings_alarms(store, monkeypatch, loses):
    publish(store, start("first"))
    saved = {"everything": {}, "its tail": snapshot(store)}
    publish(store, start("second"))
    failures = []

    def away(*_):
        failures.append(1)
        raise Unavailable("The archive failed")

    with ExitStack() as stack:
        is_whole = refill.start_refiller(stack, store, stack.enter_context(open_archive(store.settings)))
        eventually(is_whole)
        monkeypatch.setattr(refill.events, "last_id", away)
        eventually(lambda: len(failures) > 1)
        if loses in saved:
            go_back_to(store, saved[loses])
        assert is_whole() == (loses == "nothing")


def test_a_redis_that_filled_up_in_the_middle_of_a_batch_is_read_and_expired(settings, monkeypatch):
    with RedisServer() as redis:
        settings = settings.model_copy(update={"redis_url": SecretStr(redis.url), "retention": timedelta(hours=1)})
        with Store.open(settings) as store, open_intake(settings, store) as intake:
            publish(store, days(3))
            settle(store)
            commit = fold.commit_facts

            def commit_when_full(*arguments):
                store.command("CONFIG", "SET", "maxmemory", 1)
                return commit(*arguments)

            monkeypatch.setattr(fold, "commit_facts", commit_when_full)
            with pytest.raises(Unavailable, match="is full"):
                intake.submit(incoming(start("refused")))
            heal(store)
            with Upkeep(store):
                eventually(lambda: sum(status(store).runs.values()) == 2)
