"""A process of an older format that is still running cannot write."""

import json
from importlib.resources import files

import pytest

from runfold.errors import InvalidInput
from runfold.kafka.topics import ensure_topics
from runfold.maintenance.migrations import upgrade
from runfold.maintenance.migrations.formats import FORMER_FORMATS
from runfold.maintenance.migrations.news import note_heard_in_part
from runfold.maintenance.migrations.steps import FormerFormat, of_facts
from runfold.maintenance.retention.expiry import sweep
from runfold.services.queries import Queries
from runfold.stages.registry import FACT_TABLES
from runfold.storage.records import decoder
from runfold.storage.redis import feed, offsets, subscribers
from runfold.storage.redis.connection import connect
from runfold.storage.redis.reads import hash_of
from runfold.storage.redis.store import FORMAT, Access, Store
from tests.kafka.deployment import Deployment
from tests.maintenance.migrations.stores import contents
from tests.oracle import AT, POLICIES, history
from tests.support import eventually
from tests.support.folding import deliver, run_event

FORMAT_1_POLICIES = '[[dataset]]\nmax_age = "1h"'
EVERY_WRITE = """
from datetime import timedelta
from runfold.ops.retention import sweep
from runfold.queries.queries import Queries
from runfold.store import feed, generations, offsets, rejects, relay, subscribers

store.settings.retention, store.settings.feed_length = timedelta(seconds=1), 1
store.save_policies(given["policies"])
fold(store, incoming(["{", *given["events"]]))
subscribers.remember(store, "reader", "0")
offsets.skip(store, "topic", offsets.GapRecord("events", 0, 0, 7, 1))
relay.hold(store, "old")
receipt, head, [reject] = offsets.open_receipt(store), feed.head(store), rejects.newest(store, 1)
rebuilding = generations.new_generation(store)
staged = rebuilding.__enter__()
generations.pause(store)
print("ready")
sys.stdin.readline()

for name, write in {
    "new event": lambda: fold(store, incoming([given["later"]])),
    "known event": lambda: fold(store, incoming(given["events"][:1] or [given["later"]])),
    "derive": lambda: derive(store),
    "rebuilt event": lambda: fold(staged, incoming([given["later"]])),
    "advance": lambda: offsets.advance(store, receipt, "topic", {0: (7, 9)}),
    "advance afresh": lambda: offsets.advance(store, offsets.open_receipt(store), "topic", {0: (7, 9)}),
    "skip": lambda: offsets.skip(store, "topic", offsets.GapRecord("events", 0, 7, 9, 1)),
    "rewind": lambda: offsets.rewind(store, "topic", 0, 7, 0),
    "policies": lambda: store.save_policies(""),
    "reject": lambda: fold(store, incoming(["["])),
    "forget a reject": lambda: rejects.forget(store, reject),
    "subscribe": lambda: subscribers.remember(store, "reader", head),
    "unsubscribe": lambda: subscribers.forget(store, "reader"),
    "relay": lambda: relay.hold(store, "old", ("0", head)),
    "trim": lambda: feed.trim(store),
    "retention": lambda: sweep(store),
    "switch": lambda: generations.switch(store, staged, "topic"),
    "end a rebuild": lambda: rebuilding.__exit__(None, None, None),
    "rebuild": lambda: generations.new_generation(store).__enter__(),
    "list": lambda: Queries(store).runs(),
    "follow": lambda: feed.read(store, head, 10),
}.items():
    try:
        print(json.dumps([name, "succeeded" if write() else "did nothing"]))
    except Exception as error:
        print(json.dumps([name, str(error)]))
"""


@pytest.mark.parametrize("has_facts", [True, False], ids=["with facts", "with no format yet"])
@pytest.mark.parametrize("finished", [True, False], ids=["upgraded", "upgrading"])
def test_format_1_can_write_nothing(release, own_redis, own_settings, has_facts, finished):
    events = [run_event("a", "COMPLETE", 0), run_event("b", "COMPLETE", 1), run_event("c", "FAIL", 2)] * has_facts
    given = {"events": events, "later": run_event("d", "START", 3), "policies": FORMAT_1_POLICIES}
    with release.start(own_settings, EVERY_WRITE, **given) as old, connect(own_settings) as client:
        assert old.stdout.readline() == "ready\n"
        store = Store(client, own_settings)
        (upgrade if finished else Store.fence_format_1)(store)

        def all_that_counts():
            return contents(client, store.key("*")), contents(client, "{runfold}:0:*"), store.required_access()

        before = all_that_counts()
        results = dict(map(json.loads, old.communicate("\n", timeout=60)[0].splitlines()))
        assert all_that_counts() == before

        assert "succeeded" not in results.values()
        for name in ("new event", "known event", "derive", "rebuilt event"):
            assert results[name].startswith("The store is in format 3, and this Runfold reads format 1: upgrade")
        for name in ("policies", "reject", "subscribe", "list", "follow"):
            assert "WRONGTYPE" in results[name]

        upgrade(store)
        assert (store.policy_text(), subscribers.positions(store)) == (FORMAT_1_POLICIES, {"reader": "0"})
        assert offsets.stored(store, "topic") == {0: 7}
        assert offsets.gaps(store) == ([offsets.GapRecord("events", 0, 0, 7, 1)], 7)
        assert (len(Queries(store).rejects().items), len(Queries(store).runs().items)) == (1, len(events))


def test_a_format_1_worker_stops_and_loses_no_event(release, kafka_settings, runfold):
    ensure_topics(kafka_settings)
    payloads = [
        json.dumps(
            run_event(f"run-{number}", kind, number, f"job-{number % 7}", [f"in-{number % 3}"], ["out"])
        ).encode()
        for number in range(600)
        for kind in ("START", "COMPLETE")
    ]
    with connect(kafka_settings) as client:
        deployment = Deployment(Store(client, kafka_settings), runfold)
        old = deployment.worker(**release.env)
        deployment.produce(payloads[:400])
        old.wait_until(lambda: client.hexists(deployment.store.format_key, "relayed"))
        new = deployment.worker()
        sent = 400
        while old.poll() is None and sent < len(payloads):
            deployment.produce(payloads[sent : sent + 10])
            sent += 10
        deployment.produce(payloads[sent:])

        assert old.wait(60) == 2
        assert "The store is in format 3, and this Runfold reads format 1: upgrade Runfold" in old.log
        new.wait_until(lambda: "The store is now in format 3" in new.log)
        deployment.settle()
        assert deployment.export() == deployment.clean_export(payloads)
        completed = [one["subject"]["run_id"] for one in deployment.changes("run.state") if one["to"] == "COMPLETED"]
        assert sorted(completed) == sorted(f"run-{number}" for number in range(600))

        def relayed():
            return {json.loads(message.value())["id"] for message in deployment.messages(kafka_settings.changes_topic)}

        eventually(lambda: relayed() == {change["id"] for change in deployment.changes()})


def test_the_next_format_refills_from_todays_facts_and_keeps_today_out(store, monkeypatch):
    def as_it_is(table):
        return of_facts(lambda key, content, now: [(table, key, decoder(table)(content))])

    tables = FACT_TABLES.values()
    former = FormerFormat(
        {hash_of(table): as_it_is(table) for table in tables}, prepare=lambda turn, _: note_heard_in_part(turn)
    )
    monkeypatch.setitem(FORMER_FORMATS, FORMAT, former)
    store.save_policies(POLICIES)
    deliver(store, *history(1), *history(2))
    export, head = list(Queries(store, AT).export()), feed.head(store)

    upgrade(newer := Store(store.client, store.settings, access=Access(FORMAT + 1)))
    assert (list(Queries(newer, AT).export()), feed.head(newer)) == (export, head)
    assert not contents(store.client, store.key("0:*"))

    refused = pytest.raises(InvalidInput, match=f"is in format {FORMAT + 1}, and this Runfold reads format {FORMAT}")
    for script in {path.name.removesuffix(".lua") for path in (files("runfold.storage.redis") / "lua").iterdir()} - {
        "prelude"
    }:
        with refused:
            store.call(script)
    with refused:
        subscribers.remember(store, "reader", head)
    with refused:
        sweep(Store(store.client, store.settings.model_copy(update={"retention": 1})))
