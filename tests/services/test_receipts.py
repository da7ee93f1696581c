"""Commits that share a receipt move the store's position in the archive only past what the store holds."""

import pytest

from runfold.maintenance.replay.archive import standing
from runfold.services.intake import open_intake
from runfold.services.queries import Queries
from runfold.services.upkeep import heal
from runfold.storage.redis.store import Store
from runfold.storage.sql import events, open_archive
from tests.services.test_refill import go_back_to, snapshot
from tests.support import eventually
from tests.support.folding import incoming, run_event

HOUR = 3_600


@pytest.fixture
def settings(settings):
    return settings.model_copy(update={"redis_url": None})


@pytest.fixture(autouse=True)
def _filled(store):
    heal(store)


def start(intake, *run_ids):
    for run_id in run_ids:
        assert intake.submit(incoming([run_event(run_id, "START", 0)])) == [None]


def position_and_head(store):
    with open_archive(store.settings) as database:
        return standing(store, database)[1:3]


def runs_after_healing(store):
    heal(store)
    return {run.id for run in Queries(store).runs().items}


def test_a_further_commit_writes_to_redis_once(store, monkeypatch):
    scripts, call = [], Store.call
    with open_intake(store.settings, store, HOUR) as intake:
        start(intake, "first")
        monkeypatch.setattr(Store, "call", lambda *given: scripts.append(given[1]) or call(*given))
        start(intake, "second")
        assert scripts == ["fetch", "commit"]
    assert position_and_head(store) == (2, 2)


def test_a_receipt_is_closed_when_its_time_is_up(store):
    with open_intake(store.settings, store, 0.05) as intake:
        start(intake, "a", "b")
        eventually(lambda: position_and_head(store) == (2, 2))


def test_a_commit_that_redis_lost_is_folded_again(store):
    with open_intake(store.settings, store, HOUR) as intake:
        start(intake, "a")
        saved = snapshot(store)
        start(intake, "lost")
        go_back_to(store, saved)
        start(intake, "b")
    assert runs_after_healing(store) == {"a", "lost", "b"}


def test_another_writers_events_are_not_passed(store):
    with open_intake(store.settings, store, HOUR) as intake, open_intake(store.settings, store) as other:
        start(intake, "a")
        start(other, "between")
        start(intake, "b")
    assert position_and_head(store) == (1, 3)


def test_an_archive_that_went_back_meanwhile_takes_what_the_store_knows(store):
    with open_intake(store.settings, store, HOUR) as intake:
        start(intake, "a", "lost")
        with open_archive(store.settings) as database, database.writing(events.LOCK) as session:
            session.run("DELETE FROM events WHERE id > 1")
            session.set("last event id", b"1")
        start(intake, "b", "c")
    go_back_to(store, {})
    assert runs_after_healing(store) == {"a", "lost", "b", "c"}
