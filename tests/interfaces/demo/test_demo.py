import json
import re
import signal
import subprocess
from datetime import UTC, datetime

import httpx
import pytest
from confluent_kafka.admin import AdminClient

from runfold import Client
from runfold.events.decoding import MAX_EVENT_BYTES
from runfold.interfaces.demo import day
from runfold.storage.redis.store import Store
from tests.interfaces.cli.events import json_lines, run_event
from tests.support import eventually


@pytest.fixture
def scratch(tmp_path):
    """The environment for a demo, which must leave no folder and no store running."""
    folder = tmp_path / "scratch"
    folder.mkdir()
    yield {"TMPDIR": str(folder)}
    assert list(folder.iterdir()) == []


def test_the_day_ends_now_and_is_the_same_each_time():
    now = datetime(2026, 3, 1, 12, tzinfo=UTC)
    events = day.events(now)
    assert events == day.events(now)
    assert "2026-02-28T12" < events[0]["eventTime"] < "2026-03-01T11:50" < events[-1]["eventTime"] <= now.isoformat()


def test_the_demo_serves_its_day_until_ctrl_c_and_leaves_the_users_store_alone(runfold, settings, scratch):
    meant_for_another_broker = {"RUNFOLD_KAFKA_SECURITY_PROTOCOL": "SSL"}
    demo = runfold.spawn("demo", "--serve", env=scratch | meant_for_another_broker)
    url = demo.wait_until(lambda: re.search(r"page is at (\S+)\. ", demo.log))[1]
    assert "4 failed workflows, 3 failed tasks, 1 silent run, 2 late datasets, 1 failing dataset, 2 rejects" in demo.log
    lead = demo.log.partition("\nRejects\n")[0]
    assert re.search(r"\$ runfold incidents\nKIND.*\nfailed +airflow fx_rates.fetch +team:finance", lead)
    assert re.search(r"\$ runfold why .*Cause: job airflow fx_rates.fetch failed.*key has expired", lead, re.DOTALL)
    assert "librdkafka" not in demo.log
    with httpx.Client(base_url=url, trust_env=False) as http:
        assert "<html" in http.get("/").text
        http.post("/api/v1/lineage", json=run_event("newcomer")).raise_for_status()
    demo.wait_until(lambda: "newcomer" in demo.log)
    demo.send_signal(signal.SIGINT)
    assert demo.wait(30) == 0
    with Store.open(settings) as store:
        assert store.command("KEYS", store.key("*")) == []
    assert not settings.data_dir.exists()


def test_no_event_is_dropped_however_much_goes_to_one_partition(runfold, scratch, tmp_path):
    with (tmp_path / "events.jsonl").open("wb") as file:
        for number in range(20_000):
            padding = {5_000: MAX_EVENT_BYTES - 1_000, 15_000: 6_000_000}.get(number, 5_000)
            file.write(json_lines([run_event(f"run-{number}", padding="x" * padding)]))
    shown = runfold.run("demo", file.name, env=scratch, timeout=150).stdout
    assert "20,000 events gave 20,000 runs" in shown
    assert len(re.findall(r"run\.state .* COMPLETED", shown)) == 20_000


def test_no_event_is_dropped_however_much_is_posted_to_a_running_demo(runfold, scratch, tmp_path):
    (tmp_path / "one.jsonl").write_bytes(json_lines([run_event("first")]))
    demo = runfold.spawn("demo", "--serve", tmp_path / "one.jsonl", env=scratch)
    url = demo.wait_until(lambda: re.search(r"page is at (\S+)\. ", demo.log))[1]
    events = [run_event(f"run-{number}", padding="x" * (40_000 if number else 6_000_000)) for number in range(1_000)]
    with Client(url) as client:
        assert client.publish(events) == 1_000
        eventually(lambda: client.overview().totals.runs["COMPLETED"] == 1_001, interval=0.2)
    demo.send_signal(signal.SIGINT)
    assert demo.wait(30) == 0


def test_on_apache_kafka_it_uses_topics_of_its_own_and_deletes_them(runfold, kafka_settings, scratch, tmp_path):
    admin = AdminClient({"bootstrap.servers": kafka_settings.kafka_bootstrap_servers})

    def topics():
        return {name for name in admin.list_topics(timeout=10).topics if name.startswith("runfold-demo-")}

    before = topics()
    demo = runfold.spawn("demo", "-", env=scratch, stdin=subprocess.PIPE)
    demo.wait_until(lambda: "Publishing" in demo.log and len(topics() - before) == 4)
    own = topics() - before
    demo.communicate(json.dumps([run_event("small"), run_event("large", padding="x" * 3_000_000)]).encode(), 90)
    assert demo.returncode == 0
    assert "2 events gave 2 runs" in demo.log
    eventually(lambda: own.isdisjoint(topics()), interval=0.2)
    assert kafka_settings.events_topic not in admin.list_topics(timeout=10).topics


def test_the_recorded_airflow_stream_shows_its_three_workflows_succeeded(runfold, shared_events, scratch):
    shown = runfold.run("demo", shared_events / "airflow.jsonl", env=scratch).stdout
    rows = shown.partition("\nWorkflows\n")[2].partition("\n\n")[0].splitlines()[1:]
    assert [row.split()[2] for row in rows] == ["succeeded"] * 3
