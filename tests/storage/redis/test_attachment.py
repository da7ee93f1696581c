"""No event goes past a PostgreSQL archive that the store has."""

import json

import pytest
from pydantic import SecretStr

from runfold.errors import InvalidInput, Unavailable
from runfold.services.intake import open_intake
from runfold.services.queries import Queries
from runfold.services.status import status
from runfold.services.upkeep import heal
from runfold.storage.redis.store import Store
from tests.services.test_refill import go_back_to, publish
from tests.support.folding import incoming, run_event


@pytest.fixture(params=["own Redis", "private Redis"])
def settings(request, settings):
    return settings if request.param == "own Redis" else settings.model_copy(update={"redis_url": None})


@pytest.fixture
def archived(store, postgres_url):
    """The same store as `store`, which lacks the URL."""
    with Store.open(store.settings.model_copy(update={"archive_url": SecretStr(postgres_url)})) as opened:
        yield opened


def start(run_id):
    return [run_event(run_id, "START", 0)]


def runs_after_a_wipe(store):
    go_back_to(store, {})
    heal(store)
    return {run.id for run in Queries(store).runs().items}


def test_a_writer_without_the_url_is_refused_though_it_started_first(store, archived):
    with open_intake(store.settings, store) as running:
        running.submit(incoming(start("before")))
        publish(archived, start("archived"))
        for use in (running.check, lambda: running.submit(incoming(start("past")))):
            with pytest.raises(Unavailable, match=r"archive at postgresql://127\.0\.0\.1.*detach-archive"):
                use()
    assert any("RUNFOLD_ARCHIVE_URL is not set" in problem for problem in status(store).problems)
    assert len(Queries(store).runs().items) == 2
    assert runs_after_a_wipe(archived) == {"before", "archived"}
    with pytest.raises(InvalidInput, match="RUNFOLD_ARCHIVE_URL"):
        publish(store, start("past"))


def test_an_archive_that_was_given_up_catches_up_when_it_is_taken_back(store, archived, runfold):
    publish(archived, start("first"))
    refused = runfold.run("publish", input=json.dumps(*start("past")), check=False)
    assert (refused.returncode, "detach-archive" in refused.stderr) == (2, True)
    runfold.run("detach-archive")
    publish(store, start("without"))
    publish(archived, start("again"))
    assert runs_after_a_wipe(archived) == {"first", "without", "again"}


def test_what_is_written_to_a_wiped_store_without_the_url_reaches_the_archive(store, archived):
    publish(archived, start("first"))
    go_back_to(store, {})
    publish(store, start("without"))
    heal(archived)
    assert runs_after_a_wipe(archived) == {"first", "without"}
