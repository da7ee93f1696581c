"""`status` never says healthy while the store takes no writes, is nearly full, or is far behind."""

import sqlite3
from contextlib import contextmanager

import pytest
from pydantic import SecretStr

from runfold.errors import InvalidInput
from runfold.pipeline import wall_clock
from runfold.pipeline.derive import backlog, derive, settle
from runfold.pipeline.fold import fold
from runfold.services import store_status
from runfold.services.metrics import render
from runfold.services.status import status
from runfold.services.upkeep import heal
from runfold.services.watchdog import Watchdog
from runfold.settings import Settings
from runfold.storage.redis import marks
from runfold.storage.redis.store import Store
from tests.support import eventually
from tests.support.folding import incoming, run_event
from tests.support.redis_server import RedisServer
from tests.support.refusals import REFUSALS, backdate


@contextmanager
def own_store(settings):
    with RedisServer() as redis, Store.open(settings.model_copy(update={"redis_url": SecretStr(redis.url)})) as store:
        yield redis, store


@pytest.mark.parametrize("cause", REFUSALS)
def test_a_redis_that_reads_but_refuses_writes_is_a_problem_that_names_the_cause(settings, runfold, cause):
    refusing, words = REFUSALS[cause]
    with own_store(settings) as (redis, store):
        assert status(store).problems == []
        fold(store, incoming([run_event("r", "FAIL", 0)]))  # A command would now derive before it reads.
        with refusing(redis):
            assert f'runfold_store_refusing_writes{{cause="{cause}"}} 1.0'.encode() in render(store)
            command = runfold.run("status", settings=store.settings, check=False)
            assert command.returncode == 1, command.stderr
            assert "PROBLEM: The store takes no writes" in command.stdout
            assert words in " ".join(command.stdout.split())
        assert status(store).problems == []


def test_it_warns_before_redis_is_full_with_or_without_a_maxmemory(settings, monkeypatch):
    with own_store(settings) as (_, store):
        store.client.setrange("ballast", 20_000_000, "x")
        memory = store.client.info("memory")
        store.client.config_set("maxmemory", int(memory["used_memory"] / 0.85))
        [problem] = status(store).problems
        assert "of its maxmemory" in problem and "RUNFOLD_ARCHIVE_URL" in problem

        store.client.config_set("maxmemory", 0)
        assert status(store).problems == []
        monkeypatch.setattr(store_status, "_NEARLY_FULL", 10_000_000 / memory["total_system_memory"])
        [problem] = status(store).problems
        assert "of its machine's memory" in problem


def test_views_that_are_far_behind_are_a_problem_although_rounds_commit(store):
    def fail(*jobs):
        fold(store, incoming([run_event(job, "FAIL", 0, job=job) for job in jobs]))

    an_hour_ago = wall_clock.now() - 3_600_000_000
    fail("earlier")
    settle(store, an_hour_ago)
    fail(*(f"job{number}" for number in range(20)))
    with Watchdog(store):
        eventually(lambda: marks.ages(store, "waits"))
        assert derive(store, wall_clock.now(), most=2) and backlog(store).dirty_keys
        assert status(store).problems == []  # The hour of idleness does not count.

        backdate(store, "waits", 40)
        assert derive(store, wall_clock.now(), most=2)
        [problem] = status(store).problems
        assert "seconds behind the events" in problem

        # Under steady traffic there is always work, and all of it is new.
        settle(store, wall_clock.now())
        fail("later", "latest")
        assert derive(store, wall_clock.now(), most=1) and backlog(store).dirty_keys
        assert status(store).problems == []
        settle(store, wall_clock.now())
        eventually(lambda: not marks.ages(store, "waits"))


def test_an_old_sqlite_is_refused_by_name_before_anything_is_archived(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.34.1")
    with (
        pytest.raises(InvalidInput, match=r"SQLite 3\.34\.1.*needs 3\.35"),
        Store.open(Settings(data_dir=tmp_path)) as store,
    ):
        heal(store)
