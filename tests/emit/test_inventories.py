import json
import random
import subprocess
import sys
import tracemalloc
from datetime import date
from pathlib import Path

import pytest
from confluent_kafka import Producer
from openlineage.client.event_v2 import Job, Run, RunEvent, RunState
from openlineage.client.serde import Serde

from runfold.emit import inventory_events
from runfold.errors import InvalidInput, NotFound
from runfold.services.queries import Queries
from tests.support import environment
from tests.support.folding import deliver

EXAMPLE = Path(__file__).parents[2] / "examples" / "inventory.py"
RUN_ID, AT = "0194206f-0000-7000-8000-000000000001", "2025-01-01T06:00:00Z"
WHERE = ("catalog", "crawler", "tables")
AS_DICT = {
    "eventType": "COMPLETE",
    "eventTime": AT,
    "run": {"runId": RUN_ID},
    "job": {"namespace": "catalog", "name": "crawler"},
}
AS_OBJECT = RunEvent(eventType=RunState.COMPLETE, eventTime=AT, run=Run(RUN_ID), job=Job("catalog", "crawler"))
BOTH_WAYS = pytest.mark.parametrize(
    ("event", "serialise"), [(AS_DICT, json.dumps), (AS_OBJECT, Serde.to_json)], ids=["dict", "openlineage"]
)


def stored(store, messages):
    assert not deliver(store, *map(str.encode, messages))
    return Queries(store).inventory(*WHERE, limit=1_000)


@BOTH_WAYS
def test_parts_fit_as_they_are_really_sent_and_records_arrive_unchanged(store, event, serialise):
    sizes = random.Random(1)
    records = {f"é{n}": {"text": "😀" * sizes.randrange(200), "owner": None, "v": [1, None, {}]} for n in range(500)}
    before = serialise(event)

    messages = [serialise(part) for part in inventory_events(event, "tables", records, max_bytes=100_000)]

    assert all(75_000 < len(message.encode()) <= 81_000 for message in messages[:-1])
    assert len(messages) > 5
    assert {record.id: record.data for record in stored(store, messages).records} == records
    assert serialise(event) == before


@BOTH_WAYS
def test_no_records_make_an_empty_capture(store, event, serialise):
    assert stored(store, map(serialise, inventory_events(event, "tables", []))).status == "empty"


def test_numeric_ids_and_dates_are_written_as_text(store):
    events = inventory_events(AS_DICT, "tables", [(7, {"made": date(2025, 1, 2)})])
    [record] = stored(store, map(json.dumps, events)).records
    assert (record.id, record.data) == ("7", {"made": "2025-01-02"})


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([("a", 1), ("big", "é" * 170_000)], "The record 'big' takes 1,020,027 bytes"),
        ([(1, 1), ("1", 2)], "Two records have the id '1'"),
        ([{"id": "a", "data": 1}], r"\(id, data\) pairs"),
        ([("a", object())], "The record 'a' cannot be written as JSON"),
        ([("a", json.loads("[" * 70 + "]" * 70))], "The record 'a' cannot be stored: .* nested deeper"),
        ([("x" * 5_000, 1)], "longer than the limit"),
    ],
)
def test_a_bad_record_is_refused_before_any_part_is_made(records, message):
    with pytest.raises(InvalidInput, match=message):
        inventory_events(AS_DICT, "tables", records)


def running_worker(runfold, settings):
    worker, producer = runfold.spawn("worker"), Producer(settings.kafka_config())
    worker.wait_until(lambda: settings.events_topic in producer.list_topics(timeout=10).topics)
    return worker, producer


def test_200000_records_pass_through_kafka_shuffled_and_appear_whole(kafka_settings, runfold, store):
    worker, producer = running_worker(runfold, kafka_settings)
    queries, count, counts_seen = Queries(store), 200_000, set()
    records = ((f"db.table_{number:06}", {"rows": number}) for number in range(count))
    # Each part says COMPLETE, so nothing but the missing parts holds the capture back.
    parts = [Serde.to_json(part) for part in inventory_events(AS_OBJECT, "tables", records)]
    random.Random(1).shuffle(parts)
    assert len(parts) > 10

    def seen(event_id):
        counts_seen.add(queries.inventory(*WHERE).count)
        return queries.run(event_id)

    for number, part in enumerate(parts):
        marker = AS_DICT | {"run": {"runId": f"marker-{number}"}, "job": {"namespace": "test", "name": "marker"}}
        assert counts_seen <= {0}
        for message in (part, json.dumps(marker)):
            producer.produce(kafka_settings.events_topic, message, b"one partition")
        assert producer.flush(30) == 0
        worker.wait_until(lambda marker=marker: seen(marker["run"]["runId"]), ignoring=(NotFound,))
    worker.wait_until(lambda: count in counts_seen or not seen(RUN_ID))
    assert counts_seen == {0, count}

    read, cursor = 0, None
    tracemalloc.start()
    try:
        while cursor or not read:
            page = queries.records(*WHERE, limit=1_000, cursor=cursor)
            assert [record.data["rows"] for record in page.items] == list(range(read, read + 1_000))
            read, cursor = read + 1_000, page.next
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert read == count
    assert peak < sum(map(len, parts)) / 3


def test_the_example(kafka_settings, runfold, store):
    worker, _ = running_worker(runfold, kafka_settings)
    subprocess.run([sys.executable, EXAMPLE, "12000"], env=environment(kafka_settings), check=True, timeout=60)
    worker.wait_until(lambda: Queries(store).inventory(*WHERE).count == 12_000, ignoring=(NotFound,))
    [first] = Queries(store).records(*WHERE, limit=1).items
    assert first.data == {"migrated": True, "owner": None, "comment": "für später"}
