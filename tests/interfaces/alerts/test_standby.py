"""A `notify` that dies, a second one that stands by, and the dead man's switch."""

import signal

import pytest

from runfold import Client
from runfold.errors import InvalidInput
from runfold.interfaces.http.server import serving
from runfold.services.queries import Queries
from runfold.storage.redis import subscribers
from runfold.storage.redis.duty import Duty
from tests.interfaces.alerts.receivers import FAILURES, SECRET, event, publish
from tests.interfaces.alerts.shop import EVERYTHING, Shop
from tests.interfaces.http.support import http_to
from tests.interfaces.http.test_access import READ, WRITE, bearer, with_tokens
from tests.support import eventually
from tests.support.refusals import backdate

NAME = "notify:all:hook"


def problems(store):
    return Queries(store).status().problems


def test_one_sends_the_other_takes_over_and_with_both_killed_it_is_a_problem(store, runfold, receiver, tmp_path):
    def fail(job):
        publish(store, event(job, name=job))
        eventually(lambda: any(job in title for title in hook.titles()))
        eventually(lambda: subscribers.positions(store)[NAME] == Queries(store).head().cursor)

    hook, rules = receiver(), tmp_path / "alerts.toml"
    rules.write_text(f'wait = "0.1s"\n{EVERYTHING}[destination.hook]\nwebhook = "{hook.url}"\nsecret = "{SECRET}"')
    first = runfold.spawn("notify", rules)
    first.wait_until(lambda: "Following" in first.log)
    second = runfold.spawn("notify", rules)
    second.wait_until(lambda: "Standing by" in second.log)
    fail("one")
    assert "took alert" not in second.log

    first.send_signal(signal.SIGSTOP)
    backdate(store, "senders", 10)
    fail("two")
    first.send_signal(signal.SIGCONT)
    first.wait_until(lambda: "Standing by" in first.log)
    fail("three")
    assert hook.titles() == [f"Job failed: {job} (etl)" for job in ("one", "two", "three")]
    assert problems(store) == []

    first.kill()
    second.kill()
    backdate(store, "senders", 31)
    [problem] = problems(store)
    assert problem.startswith(f"No `notify` is sending the alerts of {NAME}")
    Queries(store).forget(NAME)
    assert problems(store) == []


def test_the_duty_outlasts_a_wipe_but_not_another_holder(store):
    first, second = Duty(store, {"a": "1", "b": "1"}), Duty(store, {"b": "2", "c": "1"})
    assert first.take() and not second.take()
    assert second.names_not_served() == ["b", "c"]
    Shop(store).wipe()
    assert first.renew() and not second.take()

    backdate(store, "senders", 10)
    assert second.take()
    second.give_up()
    assert not first.renew()
    assert first.take()


def test_standing_by_for_other_rules_under_the_same_name_is_a_problem(store, notifying, receiver, monkeypatch):
    monkeypatch.setattr("runfold.interfaces.alerts.standby._DIFFERENT_FOR_SECONDS", 0)
    other = Duty(store, {NAME: "another file"})
    assert other.take()
    with notifying(EVERYTHING, waits=False, hook=receiver()):
        eventually(lambda: other.renew() and any("whose file differs" in problem for problem in problems(store)))


def test_the_switch_is_pinged_only_while_alerts_get_out(store, notifying, receiver, monkeypatch):
    monkeypatch.setattr("runfold.interfaces.alerts.switch._LOOK_SECONDS", 0.02)
    monkeypatch.setattr("runfold.interfaces.alerts.switch._ASKING_SECONDS", 0.2)
    hook, switch = receiver(status=503), receiver()
    rules = f'[rule.all]\nto = "hook"\n{FAILURES}\n[dead_mans_switch]\nurl = "{switch.url}"\nevery = "0.05s"'
    with notifying(rules, hook=hook):
        eventually(lambda: len(switch.requests) >= 2)
        publish(store, event("r"))
        eventually(lambda: len(hook.requests) >= 2)
        pings = len(switch.requests)
        eventually(lambda: len(hook.requests) >= 5)
        assert len(switch.requests) <= pings + 1  # One may have been on its way.

        hook.status, switch.status = 204, 404
        eventually(lambda: problems(store) == ["The dead man's switch answered HTTP 404"])
        switch.status = 204
        eventually(lambda: problems(store) == [])


def test_only_the_write_token_moves_or_deletes_the_position_of_notify(store):
    publish(store, event("r"))
    subscribers.remember(store, NAME, "0")
    head = Queries(store).head().cursor
    with serving(with_tokens(store.settings)) as url, http_to(url, headers=bearer(READ)) as api:
        for query in (f"name={NAME}", "n%61me=%6Eotify%3Aall%3Ahook", f"name=mine&name={NAME}"):
            assert api.put(f"/subscriber?{query}&cursor={head}").status_code == 401
            assert api.delete(f"/subscriber?{query}").status_code == 401
        with Client(url, read_token=READ) as reader:
            with pytest.raises(InvalidInput, match="RUNFOLD_WRITE_TOKEN"):
                reader.forget(NAME)
            assert reader.position(NAME).cursor == "0"
            assert reader.remember("mine", cursor=head).cursor == head
            reader.forget("mine")
        with Client(url, write_token=WRITE) as operator:
            operator.forget(NAME)
    assert subscribers.positions(store) == {}
