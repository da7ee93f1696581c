"""Real Faust workers on Apache Kafka."""

import json
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

from tests.support import Process, environment

EXAMPLE = Path(__file__).parents[1] / "examples" / "failure_rate.py"
APP = """
import pathlib, faust
from runfold.faust import Change, changes_topic, each_change
from runfold.settings import Settings

settings = Settings()
app = faust.App(
    settings.group_id, broker=f"kafka://{settings.kafka_bootstrap_servers}", web_bind="127.0.0.1",
    topic_disable_leader=True, broker_commit_interval=0.2,
)

@app.agent(changes_topic(app))
@each_change(type=["run.state"])
async def handle(change: Change):
    if pathlib.Path(f"refuse-{change.subject.run_id}").exists():
        raise RuntimeError("refused")
    with open("handled", "a") as handled:
        print(change.subject.run_id, file=handled)

app.main()
"""


@contextmanager
def faust_worker(script, settings, folder):
    variables = environment(settings) | {"PYTHONUNBUFFERED": "1"}
    worker = Process([sys.executable, script, "worker", "--without-web"], env=variables, cwd=folder)
    try:
        yield worker
    finally:
        code = worker.stop(timeout=30)
    assert code == 0, worker.log


def change(number, nonce=1, kind="run.state", run_id=None):
    cursor, subject = f"{number}-{nonce}", {"run_id": run_id or f"r{number}", "namespace": "etl", "name": "load"}
    fields = {"type": kind, "subject": subject, "from": None, "to": "FAILED", "at": "2025-01-01T06:00:00Z"}
    return json.dumps({"id": cursor, "cursor": cursor, **fields})


@pytest.fixture
def produce(kafka_settings):
    """Writes to the changes topic directly, so that a test chooses the repeats."""
    admin, producer = AdminClient(kafka_settings.kafka_config()), Producer(kafka_settings.kafka_config())
    admin.create_topics([NewTopic(kafka_settings.changes_topic, 1)])[kafka_settings.changes_topic].result()

    def send(*values):
        for value in values:
            producer.produce(kafka_settings.changes_topic, value, b"key")
        assert producer.flush(30) == 0

    return send


def test_repeats_are_dropped_and_nothing_is_lost_to_a_raising_handler_or_a_stop(kafka_settings, produce, tmp_path):
    (script := tmp_path / "subscriber.py").write_text(APP)
    (log := tmp_path / "handled").touch()
    (flaky := tmp_path / "refuse-r2").touch()
    (stuck := tmp_path / "refuse-r5").touch()

    def handled():
        return log.read_text().split()

    after_rollback = change(2, nonce=7, run_id="again")
    produce(change(1), change(2), change(1), change(2), "junk", None, change(3, kind="run.silent"), after_rollback)
    with faust_worker(script, kafka_settings, tmp_path) as worker:
        worker.wait_until(lambda: "change 2-1 failed" in worker.log)
        assert handled() == ["r1"]
        flaky.unlink()
        produce(change(4), change(5), change(6))
        worker.wait_until(lambda: "change 5-1 failed" in worker.log)
    assert handled() == ["r1", "r2", "again", "r4"]

    stuck.unlink()
    log.write_text("")
    produce(*map(change, range(7, 1_007)))
    with faust_worker(script, kafka_settings, tmp_path) as worker:
        worker.wait_until(lambda: "r1006" in handled())
    assert handled() == [f"r{number}" for number in range(5, 1_007)]


def test_the_example_keeps_failure_rates_across_a_restart(kafka_settings, runfold, tmp_path):
    runfold_worker = runfold.spawn("worker")
    producer = Producer(kafka_settings.kafka_config())
    topics = {kafka_settings.events_topic, kafka_settings.changes_topic}
    runfold_worker.wait_until(lambda: topics <= producer.list_topics(timeout=10).topics.keys())

    def end(minute, event_type, names):
        for name in names:
            job, run = {"namespace": "etl", "name": name}, {"runId": f"{name}-{minute}"}
            event = {"eventType": event_type, "eventTime": f"2025-01-01T06:{minute:02}:00Z", "run": run, "job": job}
            producer.produce(kafka_settings.events_topic, json.dumps(event))
        assert producer.flush(30) == 0

    def rates(worker):
        return dict(re.findall(r"'etl/(\w+)': (\d+ of \d+) failed", worker.log))

    first_hour = time.time() // 3_600
    with faust_worker(EXAMPLE, kafka_settings, tmp_path) as worker:
        end(1, "COMPLETE", ["load"])
        worker.wait_until(lambda: rates(worker) == {"load": "0 of 1"})
        end(1, "FAIL", ["load"])
        worker.wait_until(lambda: rates(worker) == {"load": "1 of 1"})

    others = [f"w{number}" for number in range(1_000)]
    end(2, "COMPLETE", ["load", *others])
    with faust_worker(EXAMPLE, kafka_settings, tmp_path) as worker:
        worker.wait_until(lambda: len(rates(worker)) == 1_001)
    found = rates(worker)
    assert found.pop("load") in (["1 of 2"] if time.time() // 3_600 == first_hour else ["1 of 2", "0 of 1"])
    assert found == dict.fromkeys(others, "0 of 1")


def test_without_the_extra_the_error_says_what_to_install():
    code = "import sys; sys.modules['faust'] = None; import runfold.faust"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert result.stderr.splitlines()[-1].endswith("needs the faust extra: pip install '.[faust]'")
