"""A machine with a fast clock stamps both its events and their Kafka records."""

from datetime import UTC, datetime, timedelta

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic
from pydantic import SecretStr

from runfold.services.rebuild import rebuild
from runfold.storage.redis.store import Store
from tests.kafka.deployment import Deployment, run_event
from tests.support import eventually


@pytest.mark.parametrize(("is_users_topic", "has_archive"), [(False, False), (True, False), (True, True)])
def test_an_event_that_is_ahead_ends_when_it_first_came_through_repeats_and_replays(
    kafka_settings, runfold, postgres_url, is_users_topic, has_archive
):
    client, topic = {"bootstrap.servers": kafka_settings.kafka_bootstrap_servers}, kafka_settings.events_topic
    if is_users_topic:
        admin = AdminClient(client)
        admin.create_topics([NewTopic(topic, 2)])[topic].result()
    archive = {"archive_url": SecretStr(postgres_url)} if has_archive else {}
    with Store.open(kafka_settings.model_copy(update=archive)) as store:
        deployment, producer, began = Deployment(store, runfold), Producer(client), datetime.now(UTC)
        deployment.worker()
        ahead = began + timedelta(minutes=50)

        def send():
            producer.produce(topic, run_event("run", "COMPLETE", ahead), timestamp=int(ahead.timestamp() * 1_000))
            assert producer.flush(30) == 0
            deployment.settle()
            deployment.settle()  # The worker may have published a copy.

        send()
        run = deployment.queries.run("run")
        assert began - timedelta(seconds=1) < run.ended_at < datetime.now(UTC)
        assert any("minutes ahead" in problem for problem in deployment.status().problems)
        send()
        assert deployment.queries.run("run") == run
        assert len(deployment.messages(topic)) == (4 if is_users_topic else 2)
        if has_archive:
            eventually(lambda: deployment.status().archive.lag == 0, timeout=45, interval=0.2)
        rebuild(store, lambda *_: None, processes=1)
        assert deployment.queries.run("run") == run
