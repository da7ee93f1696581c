import json
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import SecretStr

from runfold.errors import Unavailable
from runfold.pipeline import wall_clock
from runfold.pipeline.batch import Batch, Incoming, accepted_of
from runfold.pipeline.derive import settle
from runfold.pipeline.fold import fold
from runfold.services.queries import Queries
from runfold.storage.redis.store import Store
from runfold.storage.sql import archive_of, events, open_archive
from runfold.times import micros
from tests.oracle import AT, POLICIES, history
from tests.support import eventually
from tests.support.folding import incoming, minute, named, run_event
from tests.support.ports import free_port

URL = "postgres://admin:hunter2@db:5432"
WITH_SECRETS = run_event(
    "with-secrets",
    "FAIL",
    1,
    outputs=[
        {"namespace": URL, "name": "orders", "facets": {"dataSource": {"uri": f"{URL}/shop?password=hunter2"}}},
        named(
            "keys",
            facets={
                "subset": {
                    "outputCondition": {"type": "partition", "partitions": [{"dimensions": {"a": 1, "secret": "no"}}]}
                }
            },
        ),
    ],
    facets={
        "errorMessage": {"message": f"cannot reach {URL}", "stackTrace": "connect(password='hunter2')"},
        "environmentVariables": {"environmentVariables": [{"name": "ANY", "value": "hunter2"}]},
        "environment-properties": {"environment-properties": {"any": "hunter2"}},
        "spark_properties": {"properties": {"spark.any": "hunter2"}},
        "tags": {"tags": [{"key": "api_key", "value": "hunter2"}, {"key": "run_as", "value": "ann"}]},
        "custom": {"deep": [{"fs.s3a.secret.key": "hunter2", "token": "hunter2"}]},
        "airflowState": {"tasksState": {"rotate_secret": "failed"}},
        "runfold_inventory": {
            "captures": [{"kind": "k", "snapshotId": 1, "records": [{"id": 1, "data": {"secret": "no"}}]}]
        },
    },
    job_facets={
        "jobType": {"integration": "DBT"},
        "sql": {"query": "CREATE USER ann PASSWORD 'hunter2'"},
        "sourceCode": {"sourceCode": "connect(password='hunter2')"},
    },
)


def add(database, batch, progress=None):
    events.add(database, accepted_of(batch, wall_clock.now()), progress)


def stored(database, after=0):
    return [event for _, page in events.pages(database, after) for event in page]


def export_of(settings, batch):
    with Store.open(settings.model_copy(update={"redis_prefix": uuid.uuid4().hex})) as store:
        store.save_policies(POLICIES)
        fold(store, batch)
        settle(store)
        return list(Queries(store, AT).export())


def test_the_archived_events_give_the_same_export_as_the_originals(settings, database):
    odd = json.dumps(run_event("odd", "START", 1, facets={"x": [float("nan"), "\ud800@"], "parent": 3}), indent=2)
    originals = incoming([*(event for seed in range(8) for event in history(seed)), WITH_SECRETS, odd.encode(), b"{"])
    for first in range(0, len(originals), 50):
        add(database, originals[first : first + 50])
    assert export_of(settings, stored(database)) == export_of(settings, originals) != []


def test_recorded_events_give_the_same_export_from_under_a_kilobyte_each(settings, shared_events):
    originals = incoming(
        line for file in sorted(shared_events.glob("*.jsonl")) for line in file.read_bytes().splitlines()
    )
    database = archive_of(settings.model_copy(update={"redis_url": None}))
    add(database, originals)
    assert export_of(settings, stored(database)) == export_of(settings, originals)
    database.close()
    assert database.file.stat().st_size < 1_000 * len(originals)


@pytest.mark.parametrize(
    "spell", [lambda text: text, lambda text: text.replace("=", "\\u003d").replace("@", "\\u0040")]
)
def test_no_secret_is_kept_and_an_archived_event_is_a_repeat_of_its_original(database, spell):
    add(database, incoming([spell(json.dumps(WITH_SECRETS)).encode()]))
    [event] = stored(database)
    assert b"hunter2" not in event.payload
    assert b"spark_properties" not in event.payload
    add(database, [event])
    assert events.count(database) == 1


def test_a_repeat_adds_nothing_and_the_earliest_time_received_stays(database):
    event = run_event("run", "START", 0)
    for number, indent in [(5, None), (3, 2), (4, None)]:
        add(database, [Incoming(json.dumps(event, indent=indent).encode(), "", received_at=micros(minute(number)))] * 2)
    assert [(json.loads(one.payload), one.received_at) for one in stored(database)] == [(event, micros(minute(3)))]


def test_a_reader_that_follows_the_ids_misses_nothing_of_writers_that_race(database):
    batches = [
        incoming(run_event(f"run-{n}", "START", n) for n in range(first, first + 10)) for first in range(0, 200, 5)
    ]
    seen, after = [], 0
    with ThreadPoolExecutor(4) as pool:
        writes = [pool.submit(add, database, batch) for batch in batches]
        for write in writes:
            write.result()
            for after, page in events.pages(database, after):  # noqa: B007, B020
                seen += [json.loads(event.payload)["run"]["runId"] for event in page]
    assert sorted(seen) == sorted(f"run-{n}" for n in range(205))
    assert events.count(database, after) == 0


def test_pages_are_bounded_in_bytes(database):
    add(database, incoming(run_event(f"run-{n}", "START", n, facets={"x": "x" * (3 << 20)}) for n in range(5)))
    assert [len(page) for _, page in events.pages(database)] == [2, 2, 1]


def test_positions_only_advance(database):
    add(database, [], events.Progress("topic", {0: 7, 1: 2}, 0))
    add(database, [], events.Progress("topic", {0: 5, 1: 3}, 0))
    assert (events.positions(database, "topic"), events.positions(database, "other")) == ({0: 7, 1: 3}, {})


def test_a_database_that_is_away_is_named_without_its_password(settings):
    url = SecretStr(f"postgresql://ann:hunter2@127.0.0.1:{free_port()}/lineage")
    with pytest.raises(Unavailable, match=r"127\.0\.0\.1.*RUNFOLD_ARCHIVE_URL") as raised:
        events.count(archive_of(settings.model_copy(update={"archive_url": url})))
    assert "hunter2" not in str(raised.value)


def test_a_writer_that_froze_with_the_lock_is_ended(settings, postgres_url, monkeypatch):
    monkeypatch.setattr("runfold.storage.sql.database._LOCK_SECONDS", 0.3)
    with open_archive(settings.model_copy(update={"archive_url": SecretStr(postgres_url)})) as database:
        add(database, incoming([run_event("first", "START", 0)]))

        def write_beside_a_frozen_writer():
            with database.writing(events.LOCK) as frozen:
                frozen.run("DELETE FROM events")
                eventually(
                    lambda: add(database, incoming([run_event("next", "START", 0)])) or True, ignoring=(Unavailable,)
                )

        with pytest.raises(Unavailable):
            write_beside_a_frozen_writer()
        assert events.count(database) == 2


def test_the_archive_takes_the_events_that_folding_accepts_under_the_same_run_and_job():
    long, quoted = "x" * 4_097, '"' * 4_097
    links = {"symlinks": {"identifiers": [{"namespace": "n", "name": long}]}}
    invalid = [
        run_event("r", "PAUSE", 1),
        run_event(long, "START", 1),
        *(
            run_event("r" * padding, "START", 1, inputs=[name])
            for padding in (1, 1_000, 2_000)
            for name in (long, quoted)
        ),
        run_event("r", "START", 1) | {"outputs": [{"namespace": "n", "name": "t", "facets": links}]},
        run_event("r", "START", 1, inputs=[f"t{number}" for number in range(30_001)]),
    ]
    valid = [event for seed in range(8) for event in history(seed)]
    batch, now, folded = incoming([*valid, *invalid]), wall_clock.now(), []
    assert len(Batch().add_all(batch, now, folded)) >= len(invalid)
    assert accepted_of(batch, now) == folded != []
