"""The verifier is proved by bugs that it must find and name."""

import json
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from runfold.pipeline import wall_clock
from runfold.pipeline.derive import settle
from runfold.pipeline.fold import fold
from runfold.storage.redis.store import Store
from tests.faults import plans
from tests.faults.epochs import play
from tests.faults.servers import start_servers
from tests.faults.traffic import generate
from tests.faults.verifier import Evidence, archive_anomalies, feed_anomalies, topic_anomalies, verify
from tests.kafka.deployment import Deployment
from tests.oracle import POLICIES
from tests.support.folding import incoming


def names(anomalies):
    return {name for name, _ in anomalies}


@pytest.mark.parametrize(
    ("bug", "named"),
    [
        ("offsets-first", {"lost event"}),
        ("no-compare-and-set", {"lost event", "run going backwards"}),
        ("leave-redis-first", {"runs in neither Redis nor the archive"}),
    ],
)
def test_a_planted_bug_is_caught_and_named(kafka, bug, named):
    [epoch], broker = plans.planted(1, bug), SimpleNamespace(address=kafka)
    with ExitStack() as stack:
        evidence, *_ = play(epoch, generate(*epoch.order), start_servers(stack, broker, epoch.setup))
        assert named <= names(verify(evidence))


def test_a_view_that_was_never_derived_again_is_called_stale(kafka_settings):
    histories = generate(1, 300).histories
    payloads = [payload for history in histories for payload in history]
    with Store.open(kafka_settings) as store:
        Deployment(store, None)
        store.save_policies(POLICIES)
        fold(store, incoming(payloads[::2]))
        settle(store, wall_clock.now())
        fold(store, incoming(payloads[1::2]))
        assert store.command("DEL", store.key("0:dirty"))
    found = names(verify(Evidence(kafka_settings, histories, None)))
    assert {"stale derived view", "change missing from the topic"} <= found
    assert "lost event" not in found


def state_change(sequence, before, to, commit=7):
    change = {"id": f"{sequence}-{commit}", "type": "run.state", "subject": {"run_id": "a"}, "from": before, "to": to}
    return json.dumps(change).encode()


STARTED, ENDED = state_change(1, None, "RUNNING"), state_change(2, "RUNNING", "COMPLETED")
WITHDRAWN = state_change(2, "RUNNING", "COMPLETED", commit=8)


@pytest.mark.parametrize(
    ("on_topic", "feed_cut", "named"),
    [
        ([STARTED, ENDED, STARTED, ENDED], None, set()),
        ([ENDED], None, {"change missing from the topic"}),
        ([ENDED, STARTED], None, {"change out of order on the topic"}),
        ([STARTED, WITHDRAWN, ENDED], 1, set()),
        ([STARTED, WITHDRAWN, ENDED], 2, {"change announced twice"}),
        ([STARTED, WITHDRAWN, ENDED], None, {"change announced twice"}),
    ],
)
def test_the_topic_may_repeat_a_change_but_not_miss_reorder_or_invent_one(on_topic, feed_cut, named):
    assert names(topic_anomalies([STARTED, ENDED], [(b"run:a", line) for line in on_topic], feed_cut)) == named


@pytest.mark.parametrize(
    ("archived", "named"),
    [
        ([b'{"b":2}', b'{"a":1}'], set()),
        ([b'{"a":1}'], {"event missing from the archive"}),
        ([b'{"a":1}', b'{"b":2}', b'{"a":1}'], {"event archived twice"}),
        ([b'{"a":1}', b'{"b":2}', b'{"c":3}'], {"stray event in the archive"}),
    ],
)
def test_the_archive_must_hold_each_event_once_and_no_other(archived, named):
    assert names(archive_anomalies([b'{"a": 1}', b'{"b": 2}', b'{"a": 1}'], archived)) == named


def test_the_feed_may_not_repeat_a_change():
    assert feed_anomalies([STARTED, ENDED], []) == []
    assert names(feed_anomalies([STARTED, ENDED, WITHDRAWN], [])) == {"change announced twice"}
