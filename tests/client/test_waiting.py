"""Waiting follows the feed. Checks are counted where the server answers them, so no clock is involved."""

import runpy
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

from runfold import Client, InvalidInput, NotFound, Unavailable
from runfold.client import waiting
from runfold.interfaces.http.feed_watch import FeedWatch
from runfold.interfaces.http.server import serving
from runfold.pipeline import wall_clock
from runfold.pipeline.derive import settle
from runfold.pipeline.fold import fold
from runfold.services import queries
from runfold.storage.redis import feed
from tests.support import eventually, free_port
from tests.support.estate import chain, ran
from tests.support.folding import NAMESPACE, deliver, incoming, minute, named


@pytest.fixture
def heard(monkeypatch):
    """The server's checks, and the cursors that its long polls start from."""
    seen, catch_up, follow = SimpleNamespace(checks=0, polls=[]), queries.catch_up, FeedWatch.follow

    def counting(*args, **kwargs):
        seen.checks += 1
        catch_up(*args, **kwargs)

    def noting(self, wanted, after, *args):
        seen.polls.append(after)
        return follow(self, wanted, after, *args)

    monkeypatch.setattr(queries, "catch_up", counting)
    monkeypatch.setattr(FeedWatch, "follow", noting)
    monkeypatch.setattr(waiting, "QUIET_SECONDS", 60)
    return seen


@pytest.fixture
def begin(store, heard):
    """Starts a wait, and returns once it is at the head of the feed."""
    with ThreadPoolExecutor() as pool:

        def begin(method, *args):
            result = pool.submit(method, *args, timeout="50s")
            eventually(lambda: feed.head(store) in heard.polls or result.done())
            assert not result.done(), result.result()
            return result

        yield begin


def test_it_asks_again_only_for_a_change_that_bears_on_it(client, store, heard, begin):
    deliver(store, ran("load", 0, [], ["raw"], end="START"), ran("other", 0, [], ["elsewhere"]))
    for _ in range(2):  # The load's silence is announced now, and not during the wait.
        settle(store, wall_clock.now())
    result = begin(client.wait_for_dataset, NAMESPACE, "raw")
    for at in range(1, 6):
        deliver(store, ran("other", at, [], ["elsewhere"]))
        eventually(lambda: feed.head(store) in heard.polls)
    assert heard.checks == 1
    assert len(heard.polls) == len(set(heard.polls))

    # Nothing is derived yet when this is announced, and no change of the dataset follows.
    fold(store, incoming([ran("load", 0, [], ["raw"])]))
    assert result.result(20).passed
    assert heard.checks == 2
    assert not [change for change in client.changes().items if change.type.startswith("dataset")]


def test_it_waits_for_an_unknown_dataset_and_for_an_incident_to_end(client, store, begin):
    deliver(store, ran("other", 0))
    result = begin(client.wait_for_dataset, NAMESPACE, "revenue")
    deliver(store, *chain())
    assert result.result(20).passed

    deliver(store, ran("load", 5, end="FAIL"))
    result = begin(client.wait_for_dataset, NAMESPACE, "revenue")
    deliver(store, ran("load", 6))
    assert result.result(20).passed


def test_it_waits_for_a_run_to_end_either_way(client, store, begin):
    deliver(store, ran("good", 0, end="START"))
    for job, end in (("good", "COMPLETE"), ("unknown", "FAIL")):
        result = begin(client.wait_for_run, f"{job}@0")
        deliver(store, ran(job, 0, end=end))
        assert (result.result(20).ended, result.result().passed) == (True, end == "COMPLETE")


def test_a_write_that_announces_nothing_is_found_after_a_quiet_spell(url, store, begin, monkeypatch):
    monkeypatch.setattr(waiting, "QUIET_SECONDS", 0.2)
    deliver(store, ran("reader", 0, ["raw"]))
    with Client(url) as client:
        result, head = begin(client.wait_for_dataset, NAMESPACE, "raw"), feed.head(store)
        written = named("raw", facets={"version": {"datasetVersion": "1"}})
        deliver(store, {"eventTime": minute(1).isoformat(), "dataset": written})
        assert result.result(20).passed
    assert feed.head(store) == head


def test_at_the_timeout_it_gives_the_last_answer(client, connect, store):
    deliver(store, ran("load", 0, [], ["raw"], end="START"))
    last = client.wait_for_dataset(NAMESPACE, "raw", timeout="0.05s")
    assert [fault.kind for fault in last.faults] == ["unwritten", "held_up"]
    assert client.wait_for_dataset(NAMESPACE, "raw", timeout=None, allow=["unwritten", "held_up"])
    with pytest.raises(NotFound):
        client.wait_for_dataset(NAMESPACE, "unknown", timeout="0.05s")
    with pytest.raises(Unavailable):
        connect(f"http://127.0.0.1:{free_port()}").wait_for_run("load@0", timeout="0.05s")
    with pytest.raises(InvalidInput, match="unit"):
        client.wait_for_run("load@0", timeout=30)


def test_it_outlasts_a_server_that_is_away(settings, store, caplog):
    deliver(store, *chain())
    port = free_port()
    with Client(f"http://127.0.0.1:{port}") as client, ThreadPoolExecutor() as pool:
        result = pool.submit(client.wait_for_dataset, NAMESPACE, "raw", timeout="50s")
        eventually(lambda: "Trying again" in caplog.text)
        with serving(settings, port=port):
            assert result.result(20).passed


def test_the_example_sensor_holds_until_the_dataset_passes(url, store, monkeypatch):
    """Airflow is not installed, so its decorators are stood in for. The sensor's own code runs as it is."""

    def task(function):
        return function

    task.sensor = lambda **_: task
    monkeypatch.setitem(sys.modules, "airflow.sdk", SimpleNamespace(task=task, dag=lambda **_: lambda _: dict))
    monkeypatch.setenv("RUNFOLD_URL", url)
    is_fit = runpy.run_path(Path(__file__).parents[2] / "examples" / "airflow_sensor.py")["is_fit"]
    assert is_fit(NAMESPACE, "orders") is False
    deliver(store, *chain())
    assert is_fit(NAMESPACE, "orders") is True
    deliver(store, ran("load", 5, end="FAIL"))
    assert is_fit(NAMESPACE, "orders") is False
