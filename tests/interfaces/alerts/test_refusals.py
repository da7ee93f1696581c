"""No message is too large, and none blocks the rest."""

import json
import threading
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest
from apprise import Apprise

from runfold.errors import InvalidInput
from runfold.interfaces.alerts.config import Destination
from runfold.interfaces.alerts.courier import Courier
from runfold.interfaces.alerts.destinations import LARGEST_WEBHOOK_BYTES, NotDelivered, Refused, sender
from runfold.interfaces.alerts.messages import gap_alert
from runfold.services import metrics
from runfold.services.queries import Queries
from tests.interfaces.alerts.receivers import FAILURES, SECRET, event, publish
from tests.support import eventually

ALL = f'[rule.all]\nto = "hook"\n{FAILURES}'
ALERT = gap_alert("0", "A test")
DISCORD = f"discord://{'1' * 18}/{'a' * 64}"
LOG = "https://airflow.example/log"


def test_a_huge_run_is_cut_for_a_webhook_and_for_discord(store, notifying, receiver, monkeypatch):
    hook, discord = receiver(), receiver()
    # Apprise's Discord service has no setting for its address.
    monkeypatch.setattr("apprise.plugins.discord.NotifyDiscord.notify_url", discord.url)
    assert Apprise.instantiate(DISCORD).notify_url == discord.url
    rules = f'destination.chat.apprise = "{DISCORD}"\n[rule.all]\nto = ["hook", "chat"]\n{FAILURES}'
    huge = event("r", errorMessage={"message": "é:a: *" * 900}, airflow={"taskInstance": {"log_url": LOG}})
    inputs = [{"namespace": "s3://lake", "name": f"{'long/' * 15}{number}"} for number in range(1_200)]
    with notifying(rules, hook=hook):
        publish(store, huge | {"inputs": inputs})
        eventually(lambda: hook.requests and discord.requests)
    [data] = [alert["data"] for alert in hook.alerts()]
    assert len(hook.requests[0].body) <= LARGEST_WEBHOOK_BYTES
    assert (data["truncated"], len(data["run"]["inputs"]), data["run"]["id"]) == (True, 100, "r")
    content = json.loads(discord.requests[0].body)["content"]
    assert 1_000 < len(content) <= 2_000
    assert "airflow.example/log" in content.replace("\\", "")


@pytest.mark.parametrize("kind", ["webhook", "apprise"])
def test_a_refusal_is_given_up_and_shown_and_the_rest_follow(store, notifying, receiver, kind):
    hook, queries = receiver(413), Queries(store)
    rules = ALL if kind == "webhook" else f'destination.hook.apprise = "json://{hook.address}"\n{ALL}'
    with notifying(rules, **({"hook": hook} if kind == "webhook" else {})):
        publish(store, event("a", name="first"))
        publish(store, event("b", name="second"))
        eventually(lambda: len(hook.requests) == 2)
    assert b"second" in hook.requests[1].body
    [problem] = queries.status().problems
    assert "notify:all:hook was refused" in problem
    assert "'Run failed: first (etl)'. It answered HTTP 413" in problem
    assert b'runfold_alerts_refused_total{subscriber="notify:all:hook"} 1.0' in metrics.render(store)
    queries.forget("notify:all:hook")
    assert queries.status().problems == []


def test_a_failing_destination_is_a_problem_until_it_takes_its_alert(store, notifying, receiver):
    hook, queries = receiver(status=503), Queries(store)
    gauge = b'runfold_alert_destination_failing{subscriber="notify:all:hook"} '
    with notifying(ALL, hook=hook):
        publish(store, event("a"))
        [problem] = eventually(lambda: queries.status().problems)
        assert "notify:all:hook wait" in problem
        assert "HTTP 503" in problem
        assert gauge + b"1.0" in metrics.render(store)
        hook.status = 204
        eventually(lambda: not queries.status().problems)
    assert gauge + b"0.0" in metrics.render(store)


def test_which_answers_are_final_and_how_long_to_pause(receiver):
    hook = receiver()
    later = format_datetime(datetime.now(UTC) + timedelta(hours=1))
    with sender("all", Destination(webhook=hook.url, secret=SECRET)) as send:

        def answer(status, retry_after=None):
            hook.status, hook.retry_after = status, retry_after
            with pytest.raises((NotDelivered, Refused)) as raised:
                send(ALERT)
            return getattr(raised.value, "retry_after", "final")

        assert {answer(status) for status in (400, 403, 404, 410, 413, 422)} == {"final"}
        assert {answer(status) for status in (302, 401, 408, 429, 500, 503)} == {0}
        assert [answer(429, "120"), answer(413, "7"), answer(503, "soon"), answer(503, "-5")] == [120, 7, 0, 0]
        assert 3_000 < answer(503, later) <= 3_600


@pytest.mark.parametrize(("retry_after", "pause"), [("120", 120), ("999999", 3_600)])
def test_the_next_try_waits_for_retry_after(store, receiver, retry_after, pause):
    hook, stop, waits = receiver(429, retry_after=retry_after), threading.Event(), []
    stop.wait = waits.append
    with sender("all", Destination(webhook=hook.url, secret=SECRET)) as send:
        Courier(store, "notify:all:hook", send, stop).deliver(ALERT)
    assert waits == [0, pytest.approx(pause, rel=0.2)]


def test_a_key_that_no_header_can_carry_fails_only_its_own_destination(receiver):
    destination = Destination(apprise="opsgenie://k\u00e9y", endpoint=receiver().url)
    with sender("all", destination) as send, pytest.raises(NotDelivered, match="address or key has a character"):
        send(ALERT)


@pytest.mark.parametrize(
    ("variable", "value"), [("ALL_PROXY", "ftp://me:s3cr3t@127.0.0.1"), ("SSL_CERT_FILE", "/none")]
)
def test_a_proxy_or_certificates_that_cannot_be_used_are_named(monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    with pytest.raises(InvalidInput, match=variable) as raised, sender("all", Destination(alertmanager="http://[::1]")):
        pass
    assert "s3cr3t" not in str(raised.value)
