"""Whatever Redis loses comes back from the archive, and a rebuild needs nothing else."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import timedelta

import pytest
from confluent_kafka import TopicPartition
from pydantic import SecretStr

from runfold.maintenance.migrations import upgrade
from runfold.maintenance.replay.archive import standing
from runfold.pipeline import wall_clock
from runfold.pipeline.batch import accepted_of
from runfold.pipeline.derive import settle
from runfold.services.control import copy_now, starting_position
from runfold.services.intake import open_intake
from runfold.services.queries import Queries
from runfold.services.rebuild import rebuild
from runfold.services.refill import start_refiller
from runfold.services.status import status
from runfold.services.upkeep import Upkeep, heal
from runfold.storage.redis import feed
from runfold.storage.redis.store import Store
from runfold.storage.sql import events, open_archive
from runfold.times import SECOND
from tests.kafka.deployment import Deployment, histories
from tests.maintenance.migrations.stores import SavedStore, changes_in
from tests.maintenance.retention.test_retention import expire_all
from tests.oracle import AT, POLICIES
from tests.oracle.feed import feed_problems, statement_runs
from tests.support import eventually
from tests.support.folding import incoming, run_event


@pytest.fixture(params=["sqlite", "postgresql"])
def settings(request, settings):
    if request.param == "sqlite":
        return settings.model_copy(update={"redis_url": None})
    return settings.model_copy(update={"archive_url": SecretStr(request.getfixturevalue("postgres_url"))})


def publish(store, payloads):
    heal(store)
    with open_intake(store.settings, store) as intake:
        assert not any(intake.submit(incoming(payloads)))


def export(store):
    settle(store)
    return list(Queries(store, AT).export())


def snapshot(store):
    return {key: store.client.dump(key) for key in store.client.scan_iter(f"{{{store.settings.redis_prefix}}}:*", 5000)}


def go_back_to(store, saved):
    """With an empty snapshot, a wipe."""
    with store.client.pipeline() as pipeline:
        pipeline.delete(*snapshot(store))
        for key, content in saved.items():
            if content is not None and not key.endswith(b"-lease"):
                pipeline.restore(key, 0, content)
        pipeline.execute()


def no_progress(done, total):
    pass


def test_a_command_that_finds_redis_empty_answers_as_before(store, runfold):
    store.save_policies(POLICIES)
    publish(store, histories(range(4)))
    before = export(store)
    go_back_to(store, {})
    assert runfold.run("export", "--at", AT.isoformat(), text=False).stdout == b"".join(before)
    assert store.policy_text() == POLICIES


def test_a_command_that_finds_no_store_makes_no_archive(settings, runfold):
    assert "There is no store" in runfold.run("jobs", check=False).stderr
    with open_archive(settings) as database:
        assert not database.exists()


def test_a_running_server_heals_a_wipe_and_status_tells_until_then(store):
    store.save_policies(POLICIES)
    publish(store, histories(range(3)))
    starting_position(store, "pager")
    before = export(store)
    go_back_to(store, {})
    assert any("not yet filled from the archive" in problem for problem in status(store).problems)
    with Upkeep(store):
        eventually(lambda: export(store) == before, interval=0.3)
        [problem] = eventually(lambda: status(store).problems)
        assert "'pager'" in problem


def test_a_redis_that_went_back_gets_only_what_it_lost(store):
    publish(store, histories(range(2)))
    saved = snapshot(store)
    publish(store, lost := histories([2]))
    before, totals = export(store), set()
    go_back_to(store, saved)
    heal(store, lambda done, total: totals.add(total))
    assert export(store) == before
    assert 0 < max(totals) <= len(lost)


def test_a_redis_that_went_back_is_not_taken_for_whole(store, monkeypatch):
    publish(store, histories([0]))
    saved = snapshot(store)
    publish(store, histories([1]))
    with ExitStack() as stack:
        is_whole = start_refiller(stack, store, stack.enter_context(open_archive(store.settings)))
        eventually(is_whole)
        stack.close()  # As if it had not yet had its next turn.
        go_back_to(store, saved)
        assert not is_whole()
    later = wall_clock.now() + 60 * SECOND
    monkeypatch.setattr(wall_clock, "now", lambda: later)
    assert any("not yet filled" in problem for problem in status(store).problems)
    heal(store)
    assert not any("not yet filled" in problem for problem in status(store).problems)


def test_expired_runs_stay_expired_and_what_they_said_of_jobs_and_datasets_stays(store):
    store.settings.retention = timedelta(hours=1)
    publish(store, histories(range(6)))
    whole = export(store)
    expire_all(store)
    before = export(store)
    assert len(before) < len(whole)
    rebuild(store, no_progress)
    assert export(store) == before
    go_back_to(store, {})
    heal(store)
    assert export(store) == before


def test_what_a_format_1_store_knew_outlasts_a_rebuild_and_a_wipe(settings):
    with Store.open(settings) as holder:
        go_back_to(holder, {})
        SavedStore(1).restore(settings)
        with Store.open(settings, upgrade) as store:
            publish(store, histories([500]))
            before = export(store)
            rebuild(store, no_progress)
            assert export(store) == before
            go_back_to(store, {})
            heal(store)
            assert export(store) == before


@pytest.mark.parametrize("next_seeds", [[], [2, 3, 4, 5]], ids=["idle", "busy"])
def test_an_archive_that_went_back_takes_what_the_store_knows(store, next_seeds):
    publish(store, histories(range(2)))
    with open_archive(store.settings) as database, database.writing(events.LOCK) as session:
        session.run("DELETE FROM events WHERE id > 5")
        session.set("last event id", b"5")
    with open_intake(store.settings, store) as intake:
        intake.submit(incoming(histories(next_seeds)))
    before = export(store)
    heal(store)
    go_back_to(store, {})
    heal(store)
    assert export(store) == before


def test_a_rebuild_announces_what_a_crashed_writer_had_only_archived(store):
    publish(store, histories([0]))
    settle(store)
    orphan = accepted_of(incoming([run_event("orphan", "START", 0)]), wall_clock.now())
    with open_archive(store.settings) as database:
        rebuild(store, lambda done, total: events.add(database, orphan))
    settle(store)
    assert sum(change["type"] == "run.state" and "orphan" in json.dumps(change) for change in changes_in(store)) == 1


def test_a_rebuild_with_no_broker_and_under_load_misses_and_repeats_nothing(store):
    payloads = histories(range(8))
    publish(store, payloads[:200])
    store.command("DEL", store.key("0:jobs"))
    with ThreadPoolExecutor(1) as pool, open_intake(store.settings, store) as intake:
        rebuilding = pool.submit(rebuild, store, no_progress)
        for start in range(200, len(payloads), 5):
            intake.submit(incoming(payloads[start : start + 5]))
        assert rebuilding.result() >= 100
    found = export(store)
    assert found == Deployment.clean_export(store, payloads)
    announced = [change for change in changes_in(store) if change["type"] == "run.state"]
    assert len({json.dumps([change["subject"], change["to"]]) for change in announced}) == len(announced)


@pytest.mark.parametrize("settings", ["postgresql"], indirect=True)
def test_with_the_topic_expired_workers_heal_a_wipe_and_a_rebuild_works(kafka_settings, runfold):
    with Store.open(kafka_settings) as store, open_archive(kafka_settings) as database:
        deployment = Deployment(store, runfold)
        store.save_policies(POLICIES)
        copy_now(store)
        deployment.workers(2)
        deployment.produce(histories(range(4)))
        deployment.settle()
        eventually(lambda: deployment.status().archive.lag == 0, interval=0.2)
        eventually(lambda: len(set(standing(store, database)[1:3])) == 1, interval=0.2)
        topic = deployment.topic()
        ends = [TopicPartition(topic.name, *end) for end in deployment.cluster.ends(topic).items()]
        for deletion in deployment.admin.delete_records(ends).values():
            deletion.result()
        deployment.produce([json.dumps(run_event("in the topic", "START", 0)).encode()])
        deployment.settle()
        before = deployment.export()

        go_back_to(store, {})
        eventually(lambda: deployment.lag() == 0 and deployment.export() == before, timeout=60, interval=0.5)
        assert store.policy_text() == POLICIES
        eventually(lambda: deployment.status().problems == [], interval=0.2)
        hidden = statement_runs(map(json.loads, histories(range(4))))
        eventually(
            lambda: not feed_problems(deployment.changes(), list(deployment.queries.export()), hidden), interval=0.3
        )

        store.command("DEL", store.key("0:jobs"))
        head = feed.head(store)
        runfold.run("rebuild")
        deployment.settle()
        assert (deployment.export(), feed.head(store)) == (before, head)
