"""Policies and subscribers' names, when Redis loses them."""

import httpx
import pytest
from confluent_kafka.admin import (
    ConfigResource,
    ResourceType,
)

from runfold import Client
from runfold.errors import CursorGone, Unavailable
from runfold.interfaces.http.server import serving
from runfold.kafka.control import ControlTopic
from runfold.services.control import copy_now
from runfold.services.queries import Queries
from runfold.storage.redis import feed, subscribers
from runfold.storage.redis.store import Store
from tests.kafka.deployment import run_event
from tests.support import eventually
from tests.support.ports import free_port

OLD, NEW = "# old", '[[job]]\nsilent_after = "1s"'


def copied(deployment):
    return {
        key: text
        for key, text in ControlTopic(deployment.cluster).read().items()
        if not key.startswith(("introduction", "topic/"))
    }


def go_back_to(store, policies):
    store.write(("HSET", store.meta_key, "policies", policies.text, "policies_version", policies.version))


def test_workers_bring_back_policies_and_names_after_a_wipe_or_a_rollback(deployment):
    store = deployment.store
    store.write(("HSET", store.meta_key, "policies", OLD))  # As an upgrade from format 1 leaves them.
    old = store.saved_policies()
    subscribers.position(store, "pager")
    deployment.worker()
    eventually(lambda: copied(deployment) == {"policies/0": OLD, "subscriber/pager": ""})
    topic = ConfigResource(ResourceType.TOPIC, deployment.settings.control_topic)
    assert deployment.admin.describe_configs([topic])[topic].result()["cleanup.policy"].value == "compact"

    deployment.wipe()
    eventually(lambda: store.saved_policies() == old)
    assert any("lost the position of subscriber 'pager'" in problem for problem in deployment.status().problems)

    store.save_policies(NEW)
    new = store.saved_policies()
    eventually(lambda: copied(deployment).keys() == {f"policies/{new.version}", "subscriber/pager"})
    go_back_to(store, old)
    deployment.produce([run_event("quiet")])
    eventually(lambda: deployment.changes("run.silent"))
    assert store.saved_policies() == new


def test_a_slow_writer_of_old_policies_and_another_deployment_change_nothing(deployment):
    store = deployment.store
    largest = NEW + "\n#".ljust(1024 * 1024 - len(NEW), "x")
    store.save_policies(largest)
    copy_now(store)
    ControlTopic(deployment.cluster).write({"policies/5": OLD})
    elsewhere = {"group_id": "other", "redis_prefix": f"{store.settings.redis_prefix}-other"}
    with Store.open(store.settings.model_copy(update=elsewhere)) as other:
        copy_now(other)
        assert other.saved_policies() is None
        other.save_policies("# theirs")
        copy_now(other)
    deployment.wipe()
    copy_now(store)
    assert store.policy_text() == largest


def test_applied_policies_are_copied_with_no_worker(deployment, runfold, tmp_path):
    (tmp_path / "policies.toml").write_text(NEW)
    runfold.run("policies", "apply", tmp_path / "policies.toml")
    assert list(copied(deployment).values()) == [NEW]


def test_a_lost_name_is_told_until_it_moves_while_new_and_forgotten_ones_start_from_now(deployment, runfold):
    queries = deployment.queries
    for name in ("pager", "retired"):
        queries.remember(name)
    queries.forget("retired")
    copy_now(deployment.store)
    deployment.wipe()

    for _ in range(2):
        with pytest.raises(CursorGone, match="lost this subscriber's position"):
            queries.changes(after=queries.remember("pager").cursor)
    watched = runfold.run("watch", "--subscriber", "pager", "--no-follow", check=False)
    assert watched.returncode == 5
    with serving(deployment.settings) as url, Client(url) as client:
        with pytest.raises(CursorGone):
            next(client.subscribe(subscriber="pager"))
        stream = httpx.get(f"{url}/api/v1/changes/stream", params={"after": client.position("pager").cursor})
        assert stream.status_code == 410
    assert queries.remember("retired") == queries.remember("new") == queries.head()
    queries.remember("pager", cursor=feed.START)
    assert queries.remember("pager").cursor == feed.START


def test_an_unknown_name_is_not_taken_for_new_while_kafka_is_away(store, monkeypatch):
    monkeypatch.setattr("runfold.services.control._KAFKA_PATIENCE_SECONDS", 0.2)
    subscribers.position(store, "known")
    away = store.settings.model_copy(update={"kafka_bootstrap_servers": f"127.0.0.1:{free_port()}"})
    with Store.open(away) as cut_off:
        assert Queries(cut_off).remember("known").cursor == feed.START
        with pytest.raises(Unavailable, match="Kafka"):
            Queries(cut_off).remember("unknown")
    assert not subscribers.is_known(store, "unknown")
