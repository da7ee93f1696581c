"""Pagers keep one alert for each incident, and people hear of what nobody has taken."""

import json
import threading
from contextlib import ExitStack

import pytest
from typer.testing import CliRunner

from runfold.interfaces.alerts.courier import Courier
from runfold.interfaces.cli.app import app
from runfold.stages.actions.facts import ACTIONS
from runfold.stages.actions.keys import TIMELINE
from runfold.storage.redis.reads import reader
from tests.interfaces.alerts.pagers import Opsgenie, PagerDuty, SplunkOnCall, alertmanager
from tests.interfaces.alerts.receivers import SECRET
from tests.interfaces.alerts.shop import DAILY, HOURLY, Shop, build, load, run, warehouse
from tests.support import eventually, free_port
from tests.support.folding import deliver, under

FAILED = "Job failed: load (shop)"


@pytest.fixture
def shop(store):
    return Shop(store)


@pytest.fixture
def pagers():
    with ExitStack() as stack:
        yield {kind.__name__: stack.enter_context(kind()) for kind in (PagerDuty, Opsgenie, SplunkOnCall)}


def incident_of(shop, job):
    return next(one for one in shop.queries.incidents().items if one.subject.name == job)


def act(shop, job, action, **details):
    getattr(shop.queries, action)(incident_of(shop, job).id, by="ada", **details)


def test_each_pager_gets_one_alert_for_each_incident_and_it_resolves(shop, notifying, pagers):
    def wait_for(of_load, of_others):
        expected = [*((f"Job failed: job{n} (shop)", of_others) for n in range(3)), *((FAILED, one) for one in of_load)]
        for pager in pagers.values():
            eventually(lambda pager=pager: pager.states() == sorted(expected))

    rules = "digest_above = 1\n" + "".join(pager.table(name) for name, pager in pagers.items())
    rules += f"rule.all.to = {list(pagers)}\n"
    shop.publish(*warehouse(1), load("one", "FAIL", 3), *(run(f"r{n}", "FAIL", 3, f"job{n}") for n in range(3)))
    with notifying(rules):
        wait_for(["open"], "open")
        shop.apply(HOURLY)
        eventually(lambda: all(b"Escalated to critical" in pager.requests[-1].body for pager in pagers.values()))
        act(shop, "load", "ack")
        wait_for(["acknowledged"], "open")
    with notifying(rules):
        shop.queries.mute("shop", "job*")
        shop.publish(
            load("two", "COMPLETE"), build("t00"), *(run(f"ok{n}", "COMPLETE", 0, f"job{n}") for n in range(3))
        )
        wait_for(["resolved"], "resolved")
    assert pagers["Opsgenie"].requests[5].path.endswith("/notes?identifierType=alias")


def test_an_acknowledged_run_that_fails_again_just_after_a_resolution_pages_again(shop, notifying):
    with PagerDuty() as pager:
        rules = pager.table("pager") + 'rule.all.to = "pager"'
        deliver(shop.store, load("one", "FAIL", 3))
        act(shop, "load", "ack")
        with notifying(rules):
            eventually(lambda: pager.states() == [(FAILED, "acknowledged")])
        act(shop, "load", "resolve")
        shop.publish(load("one", "FAIL"))
        with notifying(rules):
            eventually(lambda: pager.states() == [(FAILED, "open"), (FAILED, "resolved")])


def test_a_failure_just_after_a_resolution_by_hand_pages_again(shop, notifying, receiver):
    hook = receiver()
    with PagerDuty() as pager:
        rules = pager.table("pager") + 'rule.all.to = ["pager", "hook"]'
        shop.publish(load("one", "FAIL", 3))
        with notifying(rules, hook=hook):
            eventually(lambda: pager.requests and hook.requests)
        first = incident_of(shop, "load")
        act(shop, "load", "resolve", note="Freed the disk.")
        shop.publish(load("two", "FAIL"))
        with notifying(rules, hook=hook):
            eventually(lambda: pager.states() == [(FAILED, "open"), (FAILED, "resolved")] and len(hook.requests) == 3)
    assert hook.titles() == [FAILED, "Resolved. Fixed by hand: load (shop)", FAILED]
    assert hook.alerts()[1]["data"]["body"].startswith("Resolved by hand by ada: Freed the disk.\n")
    read = reader(shop.store)
    actions = read.run(read.many(ACTIONS, [key for _, key in read.run(read.newest(TIMELINE + first.id, -1))]))
    sent = {(one.to, one.text) for one in actions.values() if one.action == "sent"}
    assert sent == {(to, news) for to in ("pager", "hook") for news in ("opened", "resolved")}


@pytest.mark.parametrize(("written", "said"), [(True, "None of the datasets"), (False, "may still be stale")])
def test_a_resolution_by_hand_sounds_all_clear_only_with_a_write(shop, notifying, receiver, written, said):
    hook, rules = receiver(), 'rule.all.to = "hook"'
    shop.publish(*warehouse(1), load("one", "FAIL", 3))
    with notifying(rules, hook=hook):
        eventually(hook.alerts)
        act(shop, "load", "resolve", written=written)
        eventually(lambda: len(hook.requests) == 2)
    assert said in hook.alerts()[1]["data"]["body"]


def test_an_alert_in_flight_when_notify_stops_is_on_the_timeline(shop, notifying, receiver, monkeypatch):
    offer = Courier.offer

    def offer_until_stopped(courier, alert):
        receipt = offer(courier, alert)
        eventually(lambda: "Recording alerts" not in [thread.name for thread in threading.enumerate()])
        return receipt

    monkeypatch.setattr(Courier, "offer", offer_until_stopped)
    monkeypatch.setattr("runfold.interfaces.alerts.notify._LAST_SENDS_SECONDS", 60)
    shop.publish(load("one", "FAIL", 3))
    with notifying('rule.all.to = "hook"', hook=(hook := receiver())):
        eventually(lambda: hook.requests)
    assert shop.queries.incident(incident_of(shop, "load").id).timeline[-1].message == "Alert sent to hook: opened"


def test_notify_names_the_alerts_that_a_removed_rule_left_open(shop, notifying, caplog):
    def warnings():
        return [line for line in caplog.messages if "by hand" in line]

    with PagerDuty() as pager:
        rules = pager.table("pager") + 'rule.idle = {to = "pager", kind = "late"}\nrule.old.to = "pager"'
        shop.publish(load("one", "FAIL", 3))
        for _ in range(2):
            with notifying(rules):
                eventually(lambda: pager.states() == [(FAILED, "open")])
        assert warnings() == []
        with notifying(pager.table("pager") + 'rule.new = {to = "pager", kind = "late"}'):
            [warning] = warnings()
    assert warning.startswith("notify:old:pager is not in this file") and "load (failed)" in warning


def test_a_rule_for_changes_resolves_its_page_too(shop, notifying):
    with PagerDuty() as pager, notifying(pager.table("pager") + 'rule.late = {to = "pager", type = "dataset.late"}'):
        shop.publish(load("first", "COMPLETE", 120))
        shop.apply(HOURLY)
        eventually(lambda: pager.requests and b"trigger" in pager.requests[-1].body)
        shop.publish(load("second", "COMPLETE"))
        eventually(lambda: b'"resolve"' in pager.requests[-1].body)
    opening, ending = (json.loads(one.body) for one in pager.requests[-2:])
    assert (opening["dedup_key"], opening["payload"]["severity"]) == (ending["dedup_key"], "critical")


def test_alertmanager_has_one_alert_through_an_escalation_and_its_own_restart(shop, notifying, tmp_path, monkeypatch):
    monkeypatch.setattr("runfold.interfaces.alerts.incidents.sender._KEEP_FIRING_SECONDS", 0.2)
    monkeypatch.setattr("runfold.interfaces.alerts.courier._LONGEST_PAUSE_SECONDS", 0.2)
    port = free_port()
    rules = f"""
        page_url = "https://runfold.example/"
        destination.manager.alertmanager = "http://127.0.0.1:{port}"
        rule.all = {{to = "manager", runbook = "https://wiki.example/load"}}
    """

    def firing():
        return api.get("/api/v2/alerts").json()

    shop.publish(*warehouse(1), load("one", "FAIL", 3))
    with notifying(rules):
        with alertmanager(tmp_path, port) as api:
            [opened] = eventually(firing)
            assert opened["generatorURL"] == f"https://runfold.example/#/incident?id={incident_of(shop, 'load').id}"
            shop.apply(HOURLY)
            eventually(lambda: [one["annotations"].get("level") for one in firing()] == ["critical"])
        with alertmanager(tmp_path, port) as api:
            assert [one["fingerprint"] for one in eventually(firing)] == [opened["fingerprint"]]
            shop.publish(load("two", "COMPLETE"), build("t00"))
            eventually(lambda: not firing())
    assert opened["labels"].items() >= {"kind": "failed", "name": "load", "owner": "ingest"}.items()
    assert opened["annotations"].items() >= {"summary": FAILED, "runbook_url": "https://wiki.example/load"}.items()


def test_only_what_nobody_acknowledges_repeats_and_goes_to_a_second_destination(shop, notifying, receiver):
    first, second = receiver(), receiver()

    def rules(after):
        return f'rule.all = {{to = "first", repeat = "0.1s", unacknowledged = {{after = "{after}", to = "second"}}}}'

    def reminders(job):
        return first.titles().count(f"Still open. Job failed: {job} (shop)")

    shop.publish(*(run(job, "FAIL", 3, job) for job in ("taken", "ignored", "brief")))
    with notifying(rules("1h"), first=first, second=second):
        eventually(lambda: reminders("taken") >= 2)
        shop.publish(run("mended", "COMPLETE", job="brief"))
        act(shop, "taken", "ack")
        shop.publish(run("taken", "START", 9, "taken"))  # This late event gives the incident a new id.
        eventually(lambda: "Resolved. Job recovered: brief (shop)" in first.titles())
    assert not second.requests
    taken, ignored = reminders("taken"), reminders("ignored")
    with notifying(rules("0.1s"), first=first, second=second):
        eventually(lambda: reminders("ignored") >= ignored + 2 and second.requests)
        shop.publish(run("at last", "COMPLETE", job="ignored"))
        eventually(lambda: "Resolved. Job recovered: ignored (shop)" in second.titles())
    assert reminders("taken") == taken
    assert second.titles()[0] == "Job failed: ignored (shop)"
    assert all("ignored" in title for title in second.titles())
    assert len({request.headers["webhook-id"] for request in first.requests}) == len(first.requests)


def test_a_message_leads_with_the_most_urgent_table_and_can_reach_its_owners(shop, notifying, receiver):
    ingest, finance, unconcerned = receiver(), receiver(), receiver()
    rules = """
        page_url = "https://runfold.example"
        rule.ingest = {to = "ingest", owner = "ingest", runbook = "https://wiki.example/load", mention = "@ingest"}
        rule.finance = {to = "finance", owner = "finance", include_held_up = true}
        rule.unconcerned = {to = "unconcerned", owner = "finance"}
    """
    shop.apply(f'[[dataset]]\nname = "raw"\nmax_age = "3h"\n[[dataset]]\nname = "t07"\nmax_age = "4h"\n{DAILY}')
    shop.publish(*warehouse(8), load("one", "FAIL"))
    with notifying(rules, ingest=ingest, finance=finance, unconcerned=unconcerned):
        assert shop.heard(ingest, finance, unconcerned) == [[FAILED], [FAILED], []]
    to_ingest, to_finance = (
        next(one["data"] for one in hook.alerts() if one["data"]["title"] == FAILED) for hook in (ingest, finance)
    )
    lines, due_at = to_ingest["body"].splitlines(), shop.queries.dataset("shop", "raw").late.due_at
    assert lines[0] == f"Most urgent: raw is due at {due_at:%F %T} UTC"
    assert "Holds up 9: raw, t07, t00, t01, t02 and 4 more" in lines
    assert lines[-2:] == [
        f"Incident: https://runfold.example/#/incident?id={incident_of(shop, 'load').id}",
        "Runbook: https://wiki.example/load",
    ]
    assert (to_ingest["mention"], to_finance["mention"]) == ("@ingest", None)
    assert to_finance["body"].startswith("Most urgent: t07 is due at")


def test_a_trial_tries_each_destination_and_points_out_idle_rules(shop, redis_url, receiver, pagers, tmp_path):
    good, bad = receiver(), receiver(status=404)
    task = run("task", "COMPLETE", job="nightly.step", facets=under("flow", "nightly"))
    shop.publish(*warehouse(1), run("flow", "COMPLETE", job="nightly"), task)
    (path := tmp_path / "alerts.toml").write_text(
        "".join(pager.table(name) for name, pager in pagers.items())
        + f"""
        destination.good = {{webhook = "{good.url}", secret = "{SECRET}"}}
        destination.bad.apprise = "json://{bad.address}"
        rule.fine = {{to = "good", namespace = "shop", owner = "fin*"}}
        rule.capital = {{to = "good", namespace = "Shop"}}
        rule.nobody = {{to = "good", owner = "finanse"}}
        rule.job = {{to = "good", name = "load", kind = "late"}}
        rule.level = {{to = "good", name = "nightly*", level = "critcal"}}
        rule.flow = {{to = "good", name = "nightly"}}
        """
    )
    env = {"RUNFOLD_REDIS_URL": redis_url, "RUNFOLD_REDIS_PREFIX": shop.store.settings.redis_prefix}
    result = CliRunner().invoke(app, ["notify", str(path), "--test"], env=env, catch_exceptions=False)
    assert result.exit_code == 1
    assert result.stderr.splitlines()[3:] == [
        "good took the test",
        "bad did not take the test. It answered HTTP 404",
        "note: Alert rule level asks for the level 'critcal', which no policy has",
        "note: rule.capital (namespace 'Shop') matches nothing yet",
        "note: rule.nobody (owner 'finanse') matches nothing yet",
        "note: rule.job (name 'load') matches nothing yet",
        "note: rule.flow (name 'nightly') matches a workflow but not its task 'nightly.step', so it will not hear of "
        "that task's failures: give a name with * that covers both",
    ]
    assert good.titles() == ["A test from Runfold"]
    assert [pager.states() for pager in pagers.values()] == [[("A test from Runfold", "resolved")]] * 3
