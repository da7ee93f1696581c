import json
import time

from runfold.kafka.relay import Relay
from runfold.storage.redis import feed, relay
from runfold.storage.redis.store import Store
from tests.kafka.deployment import Deployment
from tests.support import eventually
from tests.support.folding import deliver, run_event


def test_the_relay_advances_when_kafka_is_slower_than_its_lease(kafka_settings, runfold, monkeypatch):
    send = Relay._deliver

    def send_slowly(*arguments):
        sent_to = send(*arguments)
        time.sleep(2)
        return sent_to

    monkeypatch.setattr(relay, "_LEASE_MS", 800)
    monkeypatch.setattr(Relay, "_deliver", send_slowly)
    with Store.open(kafka_settings) as store:
        deployment = Deployment(store, runfold)
        deliver(store, run_event("r", "COMPLETE", 1))
        with Relay(deployment.cluster, store), Relay(deployment.cluster, store):
            eventually(lambda: relay.position(store) == feed.head(store), timeout=12)
        assert len(deployment.messages(kafka_settings.changes_topic)) == len(deployment.changes()) > 0


def test_changes_that_reuse_the_numbers_of_a_lost_tail_are_relayed(deployment, monkeypatch):
    store, send, lost = deployment.store, Relay._send, []

    def send_then_lose_the_feed(*arguments):
        reports_due = send(*arguments)
        if not lost:
            lost.extend(deployment.changes())
            store.command("DEL", store.key("feed"))
            store.command("HDEL", store.meta_key, "feed_head")
            deliver(store, *(run_event(f"later {number}", "START", 2) for number in range(len(lost) + 2)))
        return reports_due

    monkeypatch.setattr(Relay, "_send", send_then_lose_the_feed)
    monkeypatch.setattr("runfold.kafka.relay._SERIES_SECONDS", 60)
    deliver(store, run_event("r", "START", 1))
    with Relay(deployment.cluster, store):
        eventually(lambda: lost and relay.position(store) == feed.head(store), timeout=45)
    relayed = {json.loads(message.value())["id"] for message in deployment.messages(deployment.settings.changes_topic)}
    assert relayed == {change["id"] for change in (*lost, *deployment.changes())}
