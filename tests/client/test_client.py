import io
import json
import pickle
import subprocess
import sys
import uuid

import pytest
from openlineage.client import event_v2
from pydantic import SecretStr

from runfold import Client, InvalidInput, NotFound, Unavailable
from runfold.client import EventsRejected
from runfold.interfaces.http.server import serving
from runfold.services.queries import Queries
from tests.interfaces.http.support import NAMES, estate, run_ids, tasks_starting
from tests.support import eventually, free_port
from tests.support.folding import minute, run_event
from tests.support.troubles import TROUBLES


def test_every_view(client):
    assert client.publish(estate()) == len(estate())
    assert client.run("flow-a").ended_at == minute(9)
    assert (client.run("flow-b").silent, client.run("flow-b", at=minute(2)).silent) == (True, False)
    assert len(client.runs("shop", "b", state="RUNNING", top_level=True).items) == 1
    assert client.workflow("shop", "a").snapshot.counts == {"COMPLETED": 5}
    assert len(client.job("shop", "a", versions=True).versions) >= 1
    assert client.dataset("shop", "table").last_write.run_id == "flow-a"
    assert client.lineage("dataset", "shop", "table", direction="upstream").edges[0].from_.name == "a"
    assert [step.reasons for step in client.plan("shop", "b").steps] == [["never_written", "silent"]]
    assert client.inventory("shop", "a", "tables").diff.added == NAMES
    assert client.journal("order").verdict == "consistent"
    assert client.overview().totals.workflows == 5
    assert client.search("tabl").items[0].name == "table"
    eventually(lambda: client.status().feed.head == client.head().cursor)
    assert {change.to for change in client.changes(type=["run.state"], state="running").items} == {"RUNNING"}
    assert [one.name for one in client.each(client.workflows, limit=2)] == NAMES
    assert [one.id for one in client.each(client.partitions, "shop", "table", limit=2)] == NAMES
    assert [one.id for one in client.each(client.records, "shop", "a", "tables", limit=2)] == NAMES
    assert [one.id for one in client.each(client.differences, "shop", "a", "tables", limit=2)] == NAMES
    assert len(list(client.each(client.tasks, "flow-a", limit=2))) == 5
    assert (len(client.jobs().items), len(client.datasets().items), client.rejects().items) == (6, 5, [])


def test_outcomes_failed_periods_and_retired_jobs(client):
    def dag_run(run_id, at, *tasks):
        job = {"namespace": "etl", "name": "dag", "facets": {"airflow": {"tasks": {task: {} for task in tasks}}}}
        return run_event(run_id, "COMPLETE", at) | {"job": job}

    facets = {
        "parent": {"run": {"runId": "first"}, "job": {"namespace": "etl", "name": "dag"}},
        "airflow": {"task": {"task_id": "old"}},
    }
    task = run_event("task", "COMPLETE", 1, facets=facets) | {"job": {"namespace": "etl", "name": "dag.old"}}
    client.publish([*TROUBLES, dag_run("first", 2, "old"), task, dag_run("second", 3, "new")])
    assert [run.id for run in client.runs(outcome="partly_failed").items] == ["app"]
    assert [one.run_id for one in client.each(client.failed_periods, "etl", "daily", limit=1)] == ["day3"]
    assert [job.name for job in client.jobs(retired=True).items if job.retired] == ["dag.old"]
    both = [job.name for job in client.each(client.jobs, retired=True, limit=2)]
    assert [job.name for job in client.jobs().items] == [name for name in both if name != "dag.old"]


def test_export_is_the_stores(client, store):
    client.publish(estate())
    assert b"".join(client.export(at=minute(20))) == b"".join(Queries(store, minute(20)).export())


def test_none_leaves_a_parameter_to_the_server(client):
    assert client.runs(limit=None).items == []


def test_publishes_every_form_of_event(client):
    run_id = str(uuid.uuid4())
    typed = event_v2.RunEvent(eventTime=minute(0).isoformat(), run=event_v2.Run(run_id), job=event_v2.Job("shop", "x"))
    events = [
        run_event("dict", "START", 0, facets={"odd": [float("nan"), "\ud800"]}) | {"eventTime": minute(0)},
        json.dumps(run_event("bytes", "START", 0), indent=2).encode(),
        json.dumps(run_event("text 🎉\u2028", "START", 0), ensure_ascii=False),
        typed,
    ]
    assert [client.publish(event) for event in events] == [1] * 4
    assert (client.publish(iter(events)), client.publish([])) == (4, 0)
    assert {run.id for run in client.runs().items} == {"dict", "bytes", "text 🎉\u2028", run_id}
    with pytest.raises(InvalidInput, match="not a int"):
        client.publish(5)


def test_bad_events_among_many_cost_only_themselves(client):
    events = tasks_starting(run_ids(2_100))
    bad = {0: b"[", 999: b"\n", 1_500: b'{"cut', 2_000: b"[" * 10_000, 2_050: b"x" * (70 << 20)}
    with pytest.raises(EventsRejected, match="5 of 2,100 events rejected; at index 0") as raised:
        client.publish(bad.get(index, event) for index, event in enumerate(events))
    assert set(raised.value.reasons) == set(bad)
    assert "32 MiB" in raised.value.reasons[2_050]
    assert raised.value.accepted == client.status().runs["RUNNING"] == 2_095
    with pytest.raises(EventsRejected, match="1 of 1"):
        client.publish({})


def test_errors_are_runfolds_own(client, connect):
    client.publish(run_event("one", "START", 0, job="orders"))
    with pytest.raises(NotFound, match="Did you mean 'orders'"):
        client.job("shop", "order")
    with pytest.raises(InvalidInput, match="limit"):
        client.runs(limit=0)
    with pytest.raises(Unavailable, match=r"127.0.0.1:\d+ did not answer") as raised:
        connect(f"http://user:secret@127.0.0.1:{free_port()}").status()
    assert "secret" not in str(raised.value)
    with pytest.raises(InvalidInput, match="address must be a URL"):
        connect("localhost:8080")
    with pytest.raises(InvalidInput, match="no spaces"):
        connect(read_token="two\nlines")


def test_the_environment_gives_the_address_and_tokens_and_no_proxy_is_used_for_loopback(settings, monkeypatch):
    tokens = {"read_token": SecretStr("read"), "write_token": SecretStr("write")}
    with serving(settings.model_copy(update=tokens)) as url:
        variables = {"RUNFOLD_URL": url + "/", "RUNFOLD_READ_TOKEN": "read\n", "RUNFOLD_WRITE_TOKEN": "write"}
        for name, value in (variables | {"http_proxy": f"http://127.0.0.1:{free_port()}", "no_proxy": ""}).items():
            monkeypatch.setenv(name, value)
        with Client() as client, Client(write_token="wrong") as refused:
            client.publish(run_event("one", "START", 0))
            assert refused.run("one").state == "RUNNING"
            with pytest.raises(InvalidInput, match="RUNFOLD_WRITE_TOKEN"):
                refused.publish(run_event("two", "START", 0))


@pytest.mark.parametrize(
    ("statement", "unwanted"),
    [
        ("import runfold", {"httpx", "pydantic"}),
        ("from runfold import Client", {"redis", "confluent_kafka", "fastapi", "starlette"}),
    ],
)
def test_imports_stay_light(statement, unwanted):
    loaded = subprocess.check_output([sys.executable, "-c", f"{statement}; import sys; print(*sys.modules)"], text=True)
    assert not unwanted & set(loaded.split())


def test_a_blank_line_in_a_file_is_no_event(settings):
    with serving(settings) as url, Client(url) as client:
        assert client.publish(io.StringIO(json.dumps(run_event("one", "START", 0)) + "\r\n\r\n")) == 1


def test_a_wrong_path_in_the_address_does_not_pass_for_an_unknown_dataset(settings):
    with (
        serving(settings) as url,
        Client(f"{url}/api/v1") as client,
        pytest.raises(InvalidInput, match="no such route"),
    ):
        client.check("shop", "orders")


def test_a_rejection_can_cross_to_another_process():
    copy = pickle.loads(pickle.dumps(EventsRejected({1: "not JSON"}, 2)))
    assert (copy.reasons, copy.accepted, "1 of 3 events" in str(copy)) == ({1: "not JSON"}, 2, True)
