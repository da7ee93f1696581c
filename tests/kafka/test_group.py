"""Workers that join, leave and die."""

import json
import random
import threading
from collections import defaultdict
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

from tests.kafka.deployment import histories, run_event
from tests.oracle.feed import STATES
from tests.support import eventually


@contextmanager
def load(deployment, first_seed):
    """Publishes shuffled histories, with repeats, until the block ends. Yields the list of what was sent."""
    sent, done = [], threading.Event()

    def publish():
        for step in range(1_000):
            seed = first_seed + step
            payloads = histories([seed]) if step < 15 else []
            payloads += [run_event(f"{seed}-{run}", kind) for run in range(4) for kind in ("START", "COMPLETE")]
            payloads += payloads[::5]
            random.Random(seed).shuffle(payloads)
            deployment.produce(payloads)
            sent.extend(payloads)
            if done.wait(0.1):
                return

    thread = threading.Thread(target=publish)
    thread.start()
    try:
        yield sent
    finally:
        done.set()
        thread.join()


def await_more(sent, count=60):
    wanted = len(sent) + count
    eventually(lambda: len(sent) > wanted)


def assert_states_rise_to_the_views(deployment):
    told = {}
    for change in deployment.changes("run.state"):
        run_id = change["subject"]["run_id"]
        assert change["from"] == told.get(run_id)
        assert STATES.index(change["to"]) > STATES.index(change["from"])
        told[run_id] = change["to"]
    runs = [line["view"] for line in map(json.loads, deployment.export()) if line["type"] == "run"]
    assert told == {run["id"]: run["state"] for run in runs}


def assert_topic_is_the_feed(deployment):
    on_topic, key_of = defaultdict(dict), {}
    for message in deployment.messages(deployment.settings.changes_topic):
        change = json.loads(message.value())
        on_topic[message.key()].setdefault(change["id"], change)
        key_of[change["id"]] = message.key()
    on_feed = defaultdict(list)
    for change in deployment.changes():
        on_feed[key_of[change["id"]]].append(change)
        if run_id := change["subject"].get("run_id"):
            assert key_of[change["id"]] == f"run:{run_id}".encode()
    assert {key: list(changes.values()) for key, changes in on_topic.items()} == on_feed


def test_killing_the_worker_that_relays_changes_nothing(deployment):
    [first] = deployment.workers(1, session_ms=2_500)
    eventually(lambda: deployment.store.command("EXISTS", deployment.store.key("relay-lease")))
    deployment.worker(session_ms=2_500)
    eventually(lambda: deployment.is_shared_by(2), interval=0.1)
    with load(deployment, 0) as sent:
        await_more(sent)
        burst = histories(range(1_000, 1_020))
        deployment.produce(burst)
        first.kill()
        await_more(sent)
    deployment.settle()

    assert deployment.export() == deployment.clean_export(sent + burst)
    assert_states_rise_to_the_views(deployment)
    assert_topic_is_the_feed(deployment)


def test_one_worker_to_three_and_back_loses_nothing_and_waits_for_no_session(deployment):
    [first] = deployment.workers(1)
    with load(deployment, 300) as sent:
        second, _ = deployment.worker(), deployment.worker()
        eventually(lambda: deployment.is_shared_by(3), interval=0.1)
        await_more(sent)
        assert (first.stop(), second.stop()) == (0, 0)
        eventually(lambda: deployment.is_shared_by(1), timeout=30, interval=0.1)
    deployment.settle()

    assert deployment.export() == deployment.clean_export(sent)
    assert_states_rise_to_the_views(deployment)
    assert_topic_is_the_feed(deployment)
    eventually(lambda: deployment.group_offsets() == deployment.cluster.ends(deployment.topic()), interval=0.2)
    assert deployment.status().problems == []


def write(run_id, at=None):
    return run_event(run_id, "COMPLETE", at, outputs=[{"namespace": "db", "name": "orders"}])


def test_three_workers_announce_each_level_once_at_its_deadline(deployment):
    deployment.store.save_policies(
        '[[dataset]]\nnamespace = "db"\nname = "orders"\nmax_age = "2s"\n'
        'levels = [{ after = "0s", level = "warning" }, { after = "1s", level = "critical" }]'
    )
    deployment.workers(3)
    written_at = datetime.now(UTC)
    deployment.produce([write("first", written_at)])

    def alarms():
        late = deployment.changes("dataset.late")
        return [(one["to"], datetime.fromisoformat(one["at"]) - written_at) for one in late if one["to"] != "ok"]

    eventually(lambda: len(alarms()) >= 2)
    assert deployment.status().late_datasets == {"critical": 1}
    deployment.produce([write("second", datetime.now(UTC) + timedelta(minutes=10))])
    eventually(lambda: deployment.changes("dataset.late")[-1]["to"] == "ok")
    assert alarms() == [("warning", timedelta(seconds=2)), ("critical", timedelta(seconds=3))]


def test_a_worker_that_starts_on_an_hours_backlog_raises_no_false_alarm(deployment):
    deployment.store.save_policies(
        '[[dataset]]\nnamespace = "db"\nname = "*"\nmax_age = "10m"\n'
        '[[job]]\nnamespace = "shop"\nname = "*"\nsilent_after = "10m"'
    )
    now = datetime.now(UTC)
    long_ago = now - timedelta(hours=1)
    stale = run_event("stale", "COMPLETE", long_ago, outputs=[{"namespace": "db", "name": "abandoned"}])
    deployment.produce([write("old", long_ago), run_event("long", at=long_ago), stale], partition=0)
    filler = [run_event(f"filler-{number % 500}", "COMPLETE", long_ago) for number in range(40_000)]
    deployment.produce([*filler, write("new", now), run_event("long", "COMPLETE", now)], partition=0)
    # Small fetches make the backlog last for many rounds.
    deployment.worker(RUNFOLD_KAFKA_QUEUED_MAX_MESSAGES_KBYTES="64", RUNFOLD_KAFKA_FETCH_QUEUE_BACKOFF_MS="300")

    def alarms():
        return [one["subject"]["name"] for one in deployment.changes("dataset.late") if one["to"] != "ok"]

    eventually(alarms, timeout=60, interval=0.2)
    deployment.settle()
    assert alarms() == ["abandoned"]
    assert deployment.changes("run.silent") == []


def test_workers_share_a_topic_under_the_newer_group_protocol(deployment, runfold):
    workers = [runfold.spawn("worker", env={"RUNFOLD_KAFKA_GROUP_PROTOCOL": "consumer"}) for _ in range(2)]
    eventually(lambda: deployment.is_shared_by(2), interval=0.1)
    payloads = histories(range(5))
    deployment.produce(payloads)
    deployment.settle()
    assert deployment.export() == deployment.clean_export(payloads)
    assert [worker.stop() for worker in workers] == [0, 0]
