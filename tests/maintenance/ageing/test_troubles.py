"""Redis or the database may be away, go back or be lost."""

from datetime import timedelta

import psycopg
import pytest
from pydantic import SecretStr

from runfold.errors import Unavailable
from runfold.interfaces.http.backend import Backend
from runfold.maintenance.ageing.passes import age, age_if_due, make_room
from runfold.names import join
from runfold.pipeline import wall_clock
from runfold.pipeline.derive import derive
from runfold.pipeline.fold import fold
from runfold.services.cold_tier import recover
from runfold.services.queries import Queries
from runfold.services.rebuild import rebuild
from runfold.services.status import status
from runfold.services.upkeep import heal
from runfold.settings import Settings
from runfold.stages.inventories.facts import PARTS, Part
from runfold.stages.jobs.status import JOB_STATUS
from runfold.stages.runs.table import RUNS
from runfold.storage.redis import attachment, commits, committing
from runfold.storage.redis.generations import scan
from runfold.storage.redis.moves import moving
from runfold.storage.redis.reads import tier_of
from runfold.storage.redis.store import Store
from runfold.storage.sql import open_archive, tiers
from runfold.storage.sql.aged import AgedTables
from runfold.storage.sql.tiers import TierLost
from runfold.times import DAY, moment
from tests.maintenance.ageing.test_same_answers import in_redis
from tests.services.test_refill import export, go_back_to, publish, snapshot
from tests.support.folding import deliver, incoming, run_event
from tests.support.postgres_server import PostgresServer
from tests.support.redis_server import RedisServer
from tests.support.refusals import REFUSALS

pytestmark = pytest.mark.usefixtures("nothing_is_kept")


def states(store):
    return {run.id: run.state for run in Queries(store).runs().items}


def age_all(store, *events):
    publish(store, events)
    export(store)
    age(store, wall_clock.now() - DAY)


def count(store, table):
    with open_archive(store.settings) as database, database.reading() as session:
        return session.run(f"SELECT count(*) FROM {table}")[0][0]


@pytest.fixture
def own_servers(tmp_path):
    with RedisServer() as redis, PostgresServer() as postgres:
        settings = Settings(redis_url=redis.url, archive_url=postgres.url, data_dir=tmp_path)
        with Store.open(settings) as store:
            yield store, postgres


def test_with_the_database_away_folding_goes_on_and_what_must_wait_is_shown(own_servers):
    store, postgres = own_servers
    age_all(store, run_event("old", "START", 0), run_event("old", "COMPLETE", 1))
    store.save_policies('[[job]]\nnamespace = "shop"\nname = "new"\nsilent_after = "1m"')
    started = moment(wall_clock.now()) - timedelta(hours=1)
    deliver(store, run_event("silent", "START", started, job="new"))
    postgres.stop()
    fold(store, incoming([run_event("old", "FAIL", 2), run_event("fresh", "START", started, job="other")]))
    assert Queries(store).run("fresh").state == "RUNNING"
    with pytest.raises(Unavailable, match="The archive at"):
        Queries(store).runs()
    store.settings = store.settings.model_copy(update={"archive_after": timedelta(0)})
    with pytest.raises(Unavailable):
        age_if_due(store)
    problems = " ".join(status(store).problems)
    for words in ("Older runs cannot be read", "2 facts that may be about older runs wait", "not leaving Redis"):
        assert words in problems

    def silences():
        while derive(store, wall_clock.now()):
            pass
        return len(Queries(store).changes(type=["run.silent"]).items)

    assert silences() == 1
    postgres.start()
    recover(store)
    age_if_due(store)
    assert (silences(), states(store)["old"], status(store).problems) == (1, "FAILED", [])


@pytest.mark.parametrize("cause", ["paused", "replicas"])
def test_status_answers_while_a_move_is_half_made_and_redis_refuses_writes(tmp_path, cause):
    refusing, words = REFUSALS[cause]
    with (
        RedisServer() as redis,
        PostgresServer() as postgres,
        Store.open(Settings(redis_url=redis.url, archive_url=postgres.url, data_dir=tmp_path)) as store,
    ):
        age_all(store, run_event("first", "COMPLETE", 1))
        saved = snapshot(store)
        age_all(store, run_event("second", "COMPLETE", 2))
        go_back_to(store, saved)
        with refusing(redis):
            problems = " ".join(status(store).problems)
        assert words in problems and "Older runs cannot be read" in problems


def test_a_database_that_can_be_read_but_not_written_makes_facts_wait_too(own_servers):
    store, _ = own_servers
    age_all(store, run_event("old", "COMPLETE", 1))
    with open_archive(store.settings) as database, database.reading() as session:
        session.run("ALTER DATABASE postgres SET default_transaction_read_only = on")
        store.cold.close()
        fold(store, incoming([run_event("old", "FAIL", 2), run_event("fresh", "START", 3, job="other")]))
        assert states(store) == {"old": "COMPLETED", "fresh": "RUNNING"}
        session.run("ALTER DATABASE postgres RESET default_transaction_read_only")
    store.cold.close()
    recover(store)
    assert states(store) == {"old": "FAILED", "fresh": "RUNNING"}


def test_a_run_that_comes_and_leaves_under_a_batch_is_merged_with_it(store, monkeypatch):
    read = committing.read_stored

    def read_then_lose_the_race(*arguments, **options):
        stale = read(*arguments, **options)
        monkeypatch.setattr(committing, "read_stored", read)
        deliver(store, run_event("r", "FAIL", 2))
        age(store, wall_clock.now())
        return stale

    monkeypatch.setattr(committing, "read_stored", read_then_lose_the_race)
    deliver(store, run_event("r", "START", 1))
    assert (states(store), status(store).runs["RUNNING"]) == ({"r": "FAILED"}, 0)


def test_a_move_that_redis_never_heard_of_is_undone(store, monkeypatch):
    age_all(store, run_event("first", "COMPLETE", 0))
    deliver(store, run_event("r", "START", 1))
    call = store.call
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(store, "call", lambda name, *words: call(name, *words) if name != "move" else _interrupt())
        age(store, wall_clock.now())
    deliver(store, run_event("r", "COMPLETE", 2))
    age(store, wall_clock.now())
    assert not in_redis(store)
    assert status(store).runs == {"NEW": 0, "RUNNING": 0, "COMPLETED": 2, "ABORTED": 0, "FAILED": 0}


def test_a_read_does_not_see_a_move_that_comes_and_is_undone_under_it(store, monkeypatch):
    age_all(store, run_event("old", "COMPLETE", 0))
    assert Queries(store).run("old")
    contents, tier = AgedTables.contents, tier_of(store)

    def read_during_a_move(tables, keys):
        monkeypatch.setattr(AgedTables, "contents", contents)
        [content] = contents(tables, [("run", "old")])
        with store.cold.writing() as session:
            tiers.make_move(session, tier.following(is_out=False), [moving(RUNS, "old", content)])
        missing = contents(tables, keys)
        with store.cold.writing() as session:
            assert tiers.undo_one_after(session, tier)
        return missing

    monkeypatch.setattr(AgedTables, "contents", read_during_a_move)
    assert Queries(store).run("old").state == "COMPLETED"


def _interrupt():
    raise KeyboardInterrupt


@pytest.mark.parametrize("log_seconds", [3_600, -1], ids=["lately", "long ago"])
def test_a_redis_that_goes_back_heals(store, monkeypatch, log_seconds):
    monkeypatch.setattr(tiers, "UNDO_SECONDS", log_seconds)
    store.save_policies('[[same]]\njob = { name = "job" }\nas = { name = "joined" }')
    age_all(store, run_event("a", "START", 0), run_event("b", "COMPLETE", 0))
    saved = snapshot(store)
    age_all(store, run_event("a", "FAIL", 1), run_event("c", "COMPLETE", 2))
    before = export(store)
    go_back_to(store, saved)
    heal(store)
    assert (export(store), status(store).problems) == (before, [])
    assert (store.meta("generation") is None) == (log_seconds > 0)


def test_old_moves_and_unused_tiers_are_deleted(store, monkeypatch):
    age_all(store, run_event("r", "COMPLETE", 0))
    former = f"aged_records_{tier_of(store).id}"
    held = count(store, former)
    for minute in range(1, 4):
        age_all(store, run_event("r", "COMPLETE", minute))
    assert count(store, former) == held
    rebuild(store, lambda done, total: None)
    age(store, wall_clock.now())
    assert count(store, former) == held
    monkeypatch.setattr(tiers, "UNDO_SECONDS", -1)
    age(store, wall_clock.now())
    assert (count(store, "aged_moves"), states(store)) == (1, {"r": "COMPLETED"})
    with pytest.raises(Unavailable, match=former):
        count(store, former)


def test_the_wrong_archive_is_refused_until_older_runs_are_given_up(own_servers):
    store, postgres = own_servers
    age_all(store, run_event("old", "COMPLETE", 0))
    publish(store, [run_event("recent", "COMPLETE", 1)])
    with open_archive(store.settings) as database, database.reading() as session:
        session.run("CREATE DATABASE other")
    other = SecretStr(postgres.url.removesuffix("postgres") + "other")
    with Store.open(store.settings.model_copy(update={"archive_url": other})) as mistaken:
        for attempt in (heal, states, lambda _: rebuild(mistaken, lambda done, total: None)):
            with pytest.raises(TierLost):
                attempt(mistaken)
        assert "correct RUNFOLD_ARCHIVE_URL" in " ".join(status(mistaken).problems)
        assert set(states(store)) == {"old", "recent"}
        rebuild(mistaken, lambda done, total: None, forget_older_runs=True)
        assert set(states(mistaken)) == {"recent"}


def let_days_pass(store):
    with open_archive(store.settings) as database, database.reading() as session:
        session.run("UPDATE aged_tiers SET used_at = 0")


def test_a_rebuild_spares_the_tier_of_a_store_that_lay_idle(store, monkeypatch):
    age_all(store, run_event("a", "COMPLETE", 0), run_event("b", "COMPLETE", 1))
    let_days_pass(store)
    monkeypatch.setattr("runfold.maintenance.ageing.passes._GROWTH", 0)
    monkeypatch.setattr("runfold.storage.sql.events._PAGE_EVENTS", 1)
    rebuild(store, lambda done, total: None)
    assert set(states(store)) == {"a", "b"}


def test_a_redis_that_goes_back_to_before_an_old_rebuild_heals(store):
    age_all(store, run_event("a", "COMPLETE", 0))
    saved = snapshot(store)
    rebuild(store, lambda done, total: None)
    let_days_pass(store)
    age_all(store, run_event("b", "COMPLETE", 1))
    go_back_to(store, saved)
    heal(store)
    assert set(states(store)) == {"a", "b"}


def test_a_redis_that_filled_while_the_database_was_away_recovers(own_servers):
    store, postgres = own_servers
    age_all(store, run_event("old", "COMPLETE", 1))
    postgres.stop()
    fold(store, incoming([run_event("old", "FAIL", 2)]))
    store.command("CONFIG", "SET", "maxmemory", 1)
    postgres.start()
    recover(store)
    assert states(store) == {"old": "FAILED"}


@pytest.mark.parametrize("make_a_pass", [age_if_due, make_room])
def test_a_full_redis_does_not_wait_for_the_next_pass(tmp_path, make_a_pass):
    with Store.open(Settings(data_dir=tmp_path)) as store:
        age_all(store, run_event("a", "COMPLETE", 0))
        publish(store, [run_event("b", "COMPLETE", 1)])
        make_a_pass(store)
        assert in_redis(store) == {"b"}
        store.command("CONFIG", "SET", "maxmemory", 1)
        make_a_pass(store)
        assert not in_redis(store)


@pytest.mark.parametrize("settings", ["sqlite"], indirect=True)
def test_a_server_with_a_broker_stays_ready_while_the_database_is_away(own_servers, kafka_settings):
    store, postgres = own_servers
    age_all(store, run_event("old", "COMPLETE", 0))
    urls = store.settings.model_dump(include={"redis_url", "redis_prefix", "archive_url"})
    postgres.stop()
    with Backend.open(kafka_settings.model_copy(update=urls)) as backend:
        backend.check()
        assert backend.submit(incoming([run_event("new", "START", 1)])) == [None]


def test_giving_up_older_runs_keeps_the_recent_ones_whatever_the_new_archive_holds(own_servers):
    store, postgres = own_servers
    with open_archive(store.settings) as database, database.reading() as session:
        session.run("CREATE DATABASE former")
    former = store.settings.model_copy(
        update={"archive_url": SecretStr(postgres.url.removesuffix("postgres") + "former")}
    )
    with Store.open(former) as returning:
        publish(returning, [run_event("first", "COMPLETE", 0)])
        age_all(store, run_event("old", "COMPLETE", 1))
        publish(store, [run_event("recent", "COMPLETE", 2)])
        rebuild(returning, lambda done, total: None, forget_older_runs=True)
        assert set(states(returning)) == {"first", "recent"}


def test_an_embedded_store_can_move_to_postgresql(tmp_path, postgres_url):
    embedded = Settings(data_dir=tmp_path, redis_prefix="moving")
    given_url = embedded.model_copy(update={"archive_url": SecretStr(postgres_url)})
    with Store.open(embedded) as store, Store.open(given_url) as moved:
        age_all(store, run_event("old", "COMPLETE", 0))
        with pytest.raises(TierLost, match="--archive-after 36500d"):
            heal(moved)
        store.settings = embedded.model_copy(update={"archive_after": timedelta(days=36_500)})
        rebuild(store, lambda done, total: None)
        age_all(moved, run_event("new", "COMPLETE", 1))
        go_back_to(moved, {})
        heal(moved)
        assert set(states(moved)) == {"old", "new"}


def test_a_failed_pass_is_not_repeated_in_vain_nor_held_against_a_store_with_no_archive(own_servers):
    store, postgres = own_servers
    publish(store, [run_event("old", "COMPLETE", 0)])
    postgres.stop()
    scans = store.client.info("commandstats")["cmdstat_hscan"]["calls"]
    for _ in range(3):
        with pytest.raises(Unavailable):
            age_if_due(store)
    assert store.client.info("commandstats")["cmdstat_hscan"]["calls"] <= scans + 1
    with Store.open(store.settings.model_copy(update={"archive_url": None})) as alone:
        attachment.detach(alone)
        assert status(alone).problems == []


def test_large_records_are_scanned_a_few_at_a_time_in_both_tiers(store):
    parts = {join(f"r{number}", "users", "1", "1"): Part(0, 1, (("id", "x" * 300_000),)) for number in range(40)}
    committing.commit_facts(store, {PARTS: parts})
    for _ in ("in Redis", "cold"):
        pages = list(scan(store, PARTS))
        assert {key for page in pages for key in page} == set(parts)
        assert max(map(len, pages)) < 25
        age_all(store, run_event("old", "COMPLETE", 0))
    assert not in_redis(store, PARTS)


def test_a_round_writes_nothing_beside_a_status_whose_return_redis_has_lost(store, monkeypatch):
    age_all(store, run_event("r", "COMPLETE", 0, outputs=["table"]))
    publish(store, [run_event("later", "FAIL", 1, outputs=["table"])])
    move_in = commits.move_in

    def move_in_and_go_back(*arguments):
        monkeypatch.setattr(commits, "move_in", move_in)
        saved, moved = snapshot(store), move_in(*arguments)
        go_back_to(store, saved)
        return moved

    monkeypatch.setattr(commits, "move_in", move_in_and_go_back)
    export(store)
    assert commits.move_in is move_in
    assert len([job for page in scan(store, JOB_STATUS) for job in page]) == 1


def test_an_archive_that_has_lost_events_and_runs_is_not_healed_in_silence(own_servers):
    store, postgres = own_servers
    age_all(store, run_event("kept", "COMPLETE", 0))
    store.cold.close()
    with psycopg.connect(postgres.url.removesuffix("postgres") + "template1", autocommit=True) as connection:
        connection.execute("CREATE DATABASE dump TEMPLATE postgres")
    age_all(store, run_event("lost", "COMPLETE", 1))
    publish(store, [run_event("recent", "COMPLETE", 2)])
    dump = SecretStr(postgres.url.removesuffix("postgres") + "dump")
    with Store.open(store.settings.model_copy(update={"archive_url": dump})) as restored:
        with pytest.raises(TierLost):
            heal(restored)
        rebuild(restored, lambda done, total: None, forget_older_runs=True)
        assert set(states(restored)) == {"kept", "recent"}


def test_a_scan_ends_though_runs_keep_leaving(store):
    age_all(store, run_event("r0", "COMPLETE", 0))
    seen, added = set(), 0
    for page in scan(store, RUNS):
        seen.update(page)
        deliver(store, run_event(f"r{(added := added + 1)}", "COMPLETE", added))
        store.call("ageing", "cutoff", 0)  # So that a pass is due.
        age_if_due(store)
        assert added < 10
    assert {"r0", "r1", "r2"} <= seen
    age_if_due(store)
    assert not in_redis(store)
