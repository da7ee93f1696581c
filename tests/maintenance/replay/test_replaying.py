"""A rebuild folds the archive in several processes, and is right whichever of them dies."""

import sys
from contextlib import suppress

import psutil
import pytest
from pydantic import SecretStr

from runfold.errors import Unavailable
from runfold.maintenance.replay import replaying
from runfold.pipeline.derive import derive, settle
from runfold.pipeline.fold import fold
from runfold.services.rebuild import rebuild
from runfold.storage.redis import feed
from runfold.storage.sql import events, open_archive
from tests.kafka.deployment import histories
from tests.maintenance.migrations.stores import changes_in
from tests.services.test_refill import export, publish
from tests.support import eventually
from tests.support.folding import incoming, run_event
from tests.support.processes import Process, environment

STALLING_PARENT = """
import signal
from runfold.maintenance.replay import replaying
from runfold.services import rebuild
from runfold.settings import Settings
from runfold.storage.redis.store import Store

replaying._SHORTEST_SHARE = 10
with Store.open(Settings()) as store:
    rebuild.rebuild(store, lambda *_: (print("under way", flush=True), signal.pause()), processes=3)
"""


@pytest.fixture
def settings(request, settings):
    if getattr(request, "param", "sqlite") == "sqlite":
        return settings.model_copy(update={"redis_url": None})
    return settings.model_copy(update={"archive_url": SecretStr(request.getfixturevalue("postgres_url"))})


@pytest.fixture
def views(store):
    publish(store, histories(range(4)))
    return export(store)


@pytest.fixture
def short_spans(monkeypatch):
    monkeypatch.setattr(replaying, "_SHORTEST_SHARE", 10)
    monkeypatch.setattr(replaying, "_LONGEST_PART", 40)


def folding(processes):
    found = []
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            found += [process] if "--multiprocessing-fork" in process.cmdline() else []
    return found


def children():
    return folding(psutil.Process().children())


def archived(store):
    with open_archive(store.settings) as database:
        return events.count(database)


@pytest.mark.parametrize("settings", ["sqlite", "postgresql"], indirect=True)
def test_several_processes_fold_it_to_the_same_views(store, views, short_spans, caplog):
    store.command("DEL", store.key("0:jobs"))
    head, total, reports = feed.head(store), archived(store), []

    assert rebuild(store, lambda *report: reports.append((*report, len(children()))), processes=3) == total

    assert (export(store), feed.head(store), children()) == (views, head, [])
    done = [done for done, *_ in reports]
    assert done == sorted(done)
    assert len(set(done)) > 2
    assert done[-1] == total
    assert reports[0][1:] == (total, 2)
    assert "goes on alone" not in caplog.text


def test_what_runs_share_waits_while_more_is_to_come(store):
    fold(store, incoming([run_event("run", "COMPLETE", 0, outputs=["orders"])]))
    while derive(store, more_to_come=True):
        pass
    assert [change["type"] for change in changes_in(store)] == ["run.state"]
    settle(store)
    assert "job.version" in {change["type"] for change in changes_in(store)}


def test_a_small_archive_starts_no_child(store, views):
    counts = []
    rebuild(store, lambda *_: counts.append(len(children())), processes=3)
    assert set(counts) == {0}


def test_when_children_are_killed_the_parent_goes_on_alone(store, views, short_spans, caplog):
    killed = []

    def kill_them(done, total):
        if done > total // 3 and not killed:
            for child in children():
                child.kill()
                killed.append(child)

    assert rebuild(store, kill_them, processes=3) == archived(store)
    assert killed
    assert "goes on alone" in caplog.text
    assert (export(store), children()) == (views, [])


def test_if_redis_loses_a_childs_commit_nothing_is_switched(store, views, short_spans):
    def lose_receipts(done, total):
        for key in store.client.scan_iter(store.key("*:receipt:*")):
            store.client.delete(key)

    with pytest.raises(Unavailable, match="went back"):
        rebuild(store, lose_receipts, processes=3)
    assert (store.meta("generation"), export(store), children()) == (None, views, [])


def test_a_killed_parent_leaves_no_child(store, views):
    parent = Process([sys.executable, "-c", STALLING_PARENT], env=environment(store.settings))
    try:
        parent.wait_until(lambda: "under way" in parent.log)
        orphans = folding(psutil.Process(parent.pid).children())
    finally:
        parent.kill()
    assert len(orphans) == 2
    eventually(lambda: not folding(orphans))
    assert "Traceback" not in parent.log
    assert export(store) == views
