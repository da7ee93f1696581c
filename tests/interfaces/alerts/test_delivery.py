import json
import logging
from datetime import UTC, datetime
from itertools import chain

from runfold.pipeline.batch import Incoming
from runfold.pipeline.fold import fold
from runfold.services.queries import Queries
from runfold.settings import Settings
from runfold.storage.redis import feed, subscribers
from runfold.storage.redis.store import Store
from tests.interfaces.alerts.receivers import FAILURES, SECRET, event, publish
from tests.support import eventually, free_port
from tests.support.redis_server import RedisServer

ALL = f'[rule.all]\nto = "hook"\n{FAILURES}'
# Each is one script and keeps terms, since the notifier takes and gives up leases meanwhile.
SNAPSHOT = """
    local saved = {}
    for at, key in ipairs(redis.call('KEYS', ARGV[1])) do
      saved[at] = {key, math.max(redis.call('PTTL', key), 0), redis.call('DUMP', key)}
    end
    return saved
"""
RESTORE = """
    for _, key in ipairs(redis.call('KEYS', ARGV[1])) do redis.call('DEL', key) end
    for at = 2, #ARGV, 3 do redis.call('RESTORE', ARGV[at], ARGV[at + 1], ARGV[at + 2]) end
"""


def test_a_receiver_that_fails_three_times_gets_a_signed_alert(store, runfold, receiver, tmp_path):
    hook, rules = receiver(500, 503, 429), tmp_path / "alerts.toml"
    rules.write_text('[destination.hook]\nwebhook = "${HOOK}"\nsecret = "${KEY}"\n' + ALL)
    notifier = runfold.spawn("notify", rules, env={"HOOK": hook.url, "KEY": SECRET})
    notifier.wait_until(lambda: subscribers.positions(store))
    publish(store, event("r1", errorMessage={"message": "disk full"}))

    [alert] = notifier.wait_until(hook.alerts)

    assert [request.status for request in hook.requests] == [500, 503, 429, 204]
    assert len({request.headers["webhook-id"] for request in hook.requests}) == 1
    assert (alert["type"], alert["data"]["change"]["to"]) == ("run.outcome", "failed")
    assert alert["data"]["title"] == "Run failed: load (etl)"
    assert "Error: disk full" in alert["data"]["body"]
    assert notifier.stop() == 0
    assert list(subscribers.positions(store)) == ["notify:all:hook"]
    assert "HTTP 503" in notifier.log
    assert "s3cr3t" not in notifier.log
    assert SECRET not in notifier.log


def test_with_no_other_process_a_deadline_still_alerts(store, notifying, receiver):
    hook = receiver()
    store.save_policies('[[dataset]]\nmax_age = "1s"')
    with notifying('[rule.all]\nto = "hook"', hook=hook):
        written = {"eventTime": datetime.now(UTC).isoformat(), "outputs": [{"namespace": "db", "name": "orders"}]}
        fold(store, [Incoming(json.dumps(event("w", "COMPLETE") | written).encode(), "test")])
        assert eventually(hook.alerts)[0]["data"]["title"] == "Dataset late: orders (db), critical"


def test_it_skips_history_and_resumes_after_1000_changes_with_none_missed(store, notifying, receiver):
    hook, missed = receiver(), [f"r{number:04}" for number in range(1_000)]
    publish(store, event("history"))
    with notifying(ALL, hook=hook):
        publish(store, event("first"))
        eventually(hook.alerts)
    publish(store, *map(event, missed))
    with notifying(ALL, hook=hook):
        eventually(lambda: len(hook.requests) > len(missed), timeout=90)
    announced = Queries(store).changes(type=["run.outcome"], limit=2_000).items
    assert hook.run_ids() == [change.subject.run_id for change in announced[1:]]
    assert sorted(hook.run_ids()) == ["first", *missed]


def test_dead_destinations_hold_up_no_other_and_catch_up(store, notifying, receiver, caplog):
    caplog.set_level(logging.DEBUG)
    good, failing, hanging = receiver(), receiver(status=500), receiver()
    hanging.open.clear()
    rules = f"""
        [destination.closed]
        apprise = "json://user:s3cr3t@127.0.0.1:{free_port()}/s3cr3t"
        [rule.all]
        to = ["closed", "hanging", "failing", "good"]
        {FAILURES}
    """
    with notifying(rules, good=good, failing=failing, hanging=hanging):
        publish(store, event("a"))
        publish(store, event("b"))
        eventually(lambda: good.run_ids() == ["a", "b"] and failing.requests and "closed did not" in caplog.text)
        assert len(hanging.requests) <= 1
        hanging.open.set()
    failing.status = 204
    with notifying(rules, good=good, failing=failing, hanging=hanging):
        eventually(lambda: failing.run_ids() == ["a", "b"])
    assert good.run_ids() == ["a", "b"]
    assert "s3cr3t" not in caplog.text


def test_redirects_are_not_followed(store, notifying, receiver):
    elsewhere = receiver()
    hook, service = receiver(307, location=elsewhere.url), receiver(307, location=elsewhere.url)
    rules = f'[destination.service]\napprise = "json://{service.address}"\n[rule.all]\nto = ["hook", "service"]\n'
    with notifying(rules + FAILURES, hook=hook):
        publish(store, event("a"))
        eventually(lambda: len(hook.requests) == len(service.requests) == 2)
    assert elsewhere.requests == []


def test_a_lost_position_is_reported_and_what_follows_is_sent(store, notifying, receiver):
    hook = receiver()
    with notifying(ALL, hook=hook):
        pass
    names = list(subscribers.positions(store))
    store.write(("DEL", store.key("subscribers")))
    subscribers.mark_lost(store, names)
    publish(store, event("missed"))
    with notifying(ALL, hook=hook):
        eventually(lambda: hook.requests)
        publish(store, event("next"))
        eventually(lambda: len(hook.requests) == 2)
    assert hook.run_ids() == [None, "next"]
    assert "lost the record" in hook.alerts()[0]["data"]["body"]


def test_a_trimmed_feed_is_reported_and_what_is_left_is_sent(store, notifying, receiver, caplog):
    hook = receiver()
    with notifying(ALL, hook=hook):
        pass
    publish(store, event("lost"))
    trimmed = feed.head(store)
    publish(store, event("kept"))
    store.call("feed_trim", feed.sequence_of(trimmed))
    with notifying(ALL, hook=hook):
        eventually(lambda: len(hook.requests) == 2)
    assert hook.run_ids() == [None, "kept"]
    assert hook.alerts()[0]["type"] == "alerts.gap"
    assert "RUNFOLD_FEED_LENGTH" in hook.alerts()[0]["data"]["body"]
    assert [record.levelname for record in caplog.records if "missed alerts" in record.message] == ["ERROR"]


def test_after_redis_goes_back_in_time_it_says_so_and_sends_all_that_is_new(store, notifying, receiver):
    hook = receiver()
    with notifying(ALL, hook=hook):
        publish(store, event("before"))
        eventually(lambda: subscribers.positions(store)["notify:all:hook"] == feed.head(store))
        snapshot = store.client.eval(SNAPSHOT, 0, store.key("*"))
        hook.open.clear()
        publish(store, event("lost"))
        eventually(lambda: len(hook.requests) == 2)
        store.client.eval(RESTORE, 0, store.key("*"), *chain(*snapshot))
        publish(store, event("after"))
        hook.open.set()
        eventually(lambda: len(hook.requests) == 4)
    assert hook.run_ids() == ["before", "lost", None, "after"]
    assert len({request.headers["webhook-id"] for request in hook.requests}) == 4


def test_it_waits_while_redis_is_away(notifying, receiver, caplog):
    hook = receiver()
    with RedisServer() as redis, Store.open(Settings(redis_url=redis.url)) as store, notifying(ALL, store, hook=hook):
        store.client.save()
        redis.stop()
        eventually(lambda: "waiting for the store" in caplog.text)
        redis.start()
        publish(store, event("a"))
        eventually(lambda: hook.run_ids() == ["a"])
