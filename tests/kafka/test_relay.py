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
