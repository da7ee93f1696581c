import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

import pytest

from runfold import Client, CursorGone, NotFound
from runfold.interfaces.http.server import serving
from tests.interfaces.http.support import run_ids, tasks_starting
from tests.support import Process, environment, eventually, free_port
from tests.support.folding import deliver, run_event


def runs_of(changes, count):
    return [change.subject.run_id for change in islice(changes, count)]


def test_resumes_from_a_cursor_with_none_missed(client):
    client.publish(tasks_starting(["first"]))
    first = next(client.subscribe(type="run.state", after="0"))
    client.publish(tasks_starting(run_ids(1_000)))
    assert sorted(runs_of(client.subscribe(type="run.state", after=first.cursor), 1_000)) == run_ids(1_000)


def test_resumes_by_name_from_the_last_change_that_was_handled(client):
    for run_id in ("handled", "interrupted"):
        client.publish(tasks_starting([run_id]))
    assert runs_of(client.subscribe(type="run.state", subscriber="me", after="0"), 2) == ["handled", "interrupted"]
    client.publish(tasks_starting(run_ids(1_000)))
    again, *rest = runs_of(client.subscribe(type="run.state", subscriber="me"), 1_001)
    assert (again, sorted(rest)) == ("interrupted", run_ids(1_000))
    client.forget("me")
    with pytest.raises(NotFound):
        client.position("me")


def test_starts_from_now(url):
    with Client(url) as client:
        client.publish(tasks_starting(["before"]))
        subscriptions = [client.subscribe(state="running"), client.subscribe(state="running", subscriber="new")]
        client.publish(tasks_starting(["after"]))
        assert [runs_of(changes, 1) for changes in subscriptions] == [["after"], ["after"]]
        with pytest.raises(TypeError, match="states"):
            client.subscribe(states="FAILED")


def test_outlasts_a_restart_of_the_server(settings, store, connect, caplog):
    port = free_port()
    with ThreadPoolExecutor(1) as thread:
        with serving(settings, port=port) as url:
            changes = connect(url).subscribe(type="run.state", after="0", subscriber="me")
            deliver(store, *tasks_starting(["before"]))
            assert runs_of(changes, 1) == ["before"]
        following = thread.submit(runs_of, changes, 100)
        deliver(store, *tasks_starting(run_ids(100)))
        try:
            eventually(lambda: "Trying again" in caplog.text)
        finally:
            with serving(settings, port=port):
                assert sorted(following.result(60)) == run_ids(100)


def test_a_cursor_that_is_gone_is_raised_not_skipped(client):
    with pytest.raises(CursorGone):
        next(client.subscribe(after="7-7"))


def test_the_example(url, settings):
    example = Path(__file__).resolve().parents[2] / "examples" / "subscribe.py"
    process = Process([sys.executable, example], env=environment(settings) | {"RUNFOLD_URL": url})
    try:
        with Client(url) as client:
            process.wait_until(lambda: client.position("print-failures"), ignoring=(NotFound,))
            failure = run_event("bad", "FAIL", 1, job="load", facets={"errorMessage": {"message": "Disk full"}})
            client.publish([run_event("good", "COMPLETE", 0), failure])
        process.wait_until(lambda: process.log == "'load' failed: 'Disk full'\n")
    finally:
        process.stop()
