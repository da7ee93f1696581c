"""What is news, and what is not."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from runfold.pipeline import wall_clock
from runfold.pipeline.derive import derive
from runfold.settings import Settings
from runfold.storage.redis.store import Store
from tests.interfaces.alerts.receivers import FAILURES
from tests.interfaces.alerts.shop import EVERYTHING, HOURLY, Shop, build, load, run, warehouse
from tests.support import eventually
from tests.support.folding import deliver, named

FAILED, RESOLVED = "Job failed: load (shop)", "Resolved. Job recovered: load (shop)"


@pytest.fixture
def shop(store):
    return Shop(store)


def test_many_are_one_digest_history_is_none_and_a_wipe_neither_repeats_nor_loses(notifying, receiver, tmp_path):
    hook = receiver()
    with Store.open(Settings(data_dir=tmp_path / "private")) as store:
        shop = Shop(store)
        shop.publish(*(run(f"r{number}", "FAIL", 60, f"job{number}") for number in range(400)))
        shop.publish(*(run(f"ok{number}", "COMPLETE", 50, f"job{number}") for number in range(100)))
        with notifying(EVERYTHING, store, hook=hook):
            [digest] = eventually(hook.alerts)
            shop.queries.mute("shop", "muted*")
        shop.publish(load("new", "FAIL"), run("unheard", "FAIL", job="muted"))
        shop.wipe()
        with notifying(EVERYTHING, store, hook=hook):
            assert shop.heard(hook) == ["Incidents: 300 opened", FAILED]
    assert digest["type"] == "incident.digest"
    assert "And 280 more" in digest["data"]["body"]


def test_with_nothing_to_heal_from_a_wipe_is_no_recovery(shop, notifying, receiver):
    hook, failure = receiver(), load("one", "FAIL")
    with notifying(EVERYTHING, hook=hook):
        shop.publish(failure, run("lost", "FAIL", job="gone"))
        eventually(lambda: len(hook.requests) == 2)
        shop.wipe()
        assert len(shop.heard(hook)) == 2
        shop.publish(failure)
    with notifying('recovery = "0.1s"\n' + EVERYTHING, hook=hook):
        eventually(lambda: len(hook.requests) == 4)
        assert shop.heard(hook)[2:] == ["Closed. No longer an incident: gone (shop)"]
    assert hook.alerts()[3]["type"] == "incident.closed"


def test_nothing_is_sent_while_the_workers_are_behind_and_steady_traffic_holds_up_nothing(shop, notifying, receiver):
    store, hook, stop = shop.store, receiver(), threading.Event()
    store.write(("SET", store.key("has-workers"), ""))  # So this test alone says how far the topic is folded.

    def work(lag):
        for number in range(5_000):
            shop.publish(run(f"busy{lag}{number}", "COMPLETE", job="busy"))
            derive(store, wall_clock.now() - lag)
            if stop.wait(0.01):
                break
        stop.clear()

    with notifying(EVERYTHING, hook=hook), ThreadPoolExecutor(1) as pool:
        behind = pool.submit(work, 3_600_000_000)
        shop.publish(load("old", "FAIL", 2), run("open", "FAIL", job="other"))
        eventually(lambda: shop.open_kinds() == ["failed", "failed"])
        completed = shop.queries.status().runs["COMPLETED"]
        eventually(lambda: shop.queries.status().runs["COMPLETED"] > completed + 30)
        assert shop.open_kinds() == ["failed", "failed"]
        shop.publish(load("mended", "COMPLETE", 1))
        stop.set()
        behind.result()
        pool.submit(work, 50_000)
        try:
            assert eventually(hook.titles) == ["Job failed: other (shop)"]
        finally:
            stop.set()


def test_an_earlier_failure_that_arrives_late_is_the_same_incident(shop, notifying, receiver):
    hook = receiver()
    with notifying(EVERYTHING, hook=hook):
        shop.publish(load("two", "FAIL", 2))
        [opened] = eventually(hook.alerts)
        shop.publish(load("one", "FAIL", 3))
        eventually(lambda: shop.queries.incidents(announced=True).items[0].id != opened["data"]["incidents"][0]["id"])
        assert shop.heard(hook) == [FAILED]
        shop.publish(load("three", "COMPLETE", 1))
        eventually(lambda: RESOLVED in hook.titles())
        shop.publish(load("four", "FAIL"))
        assert shop.heard(hook) == [FAILED, RESOLVED, FAILED]


def test_a_late_table_that_a_failure_takes_over_is_resolved_only_by_its_write(shop, notifying, receiver):
    hook, late = receiver(), "Dataset late: t00 (shop)"
    shop.apply(HOURLY + '\nname = "t*"')
    with notifying(EVERYTHING, hook=hook):
        shop.publish(*warehouse(1))
        eventually(hook.alerts)
        shop.publish(load("one", "FAIL", 2))
        eventually(lambda: shop.open_kinds() == ["failed"])
        assert shop.heard(hook) == [f"{late}, critical", f"{FAILED}, critical"]
        shop.publish(load("two", "COMPLETE", 1), build("t00"))
        eventually(lambda: len(hook.requests) == 5)
    assert sorted(hook.titles()[3:]) == ["Resolved. Dataset up to date again: t00 (shop)", RESOLVED]


def test_a_table_that_is_still_late_after_its_time_to_recover_is_reported(shop, notifying, receiver):
    hook = receiver()
    shop.apply(HOURLY)
    shop.publish(*warehouse(2), load("one", "FAIL", 2))
    with notifying(EVERYTHING, hook=hook):
        eventually(hook.alerts)
    shop.publish(load("two", "COMPLETE", 1), build("t00"))
    with notifying(EVERYTHING, hook=hook):
        assert shop.heard(hook)[1:] == ["Resolved, with 1 still late. Job recovered: load (shop)"]
    with notifying('recovery = "0.1s"\n' + EVERYTHING, hook=hook):
        eventually(lambda: any("t01 (shop)" in title for title in hook.titles()))
        assert shop.heard(hook)[2:] == ["Dataset late: t01 (shop), critical"]


def test_a_test_that_has_long_failed_hides_no_late_table_below_it(shop, notifying, receiver):
    hook = receiver()
    failing = {"dataQualityAssertions": {"assertions": [{"assertion": "unique", "success": False}]}}
    shop.apply('[[dataset]]\nname = "t00"\nmax_age = "1h"')
    shop.publish(*warehouse(1), run("check", "COMPLETE", 130, "check", inputs=[named("raw", inputFacets=failing)]))
    with notifying(EVERYTHING, hook=hook):
        eventually(lambda: "Dataset late: t00 (shop), critical" in hook.titles())


def test_rules_select_by_kind_level_and_owner(shop, notifying, receiver):
    hooks = {name: receiver() for name in ("kind", "level", "changes")}
    rules = f"""
        rule.kind = {{to = "kind", kind = ["late", "silent"]}}
        rule.level = {{to = "level", level = "critical", owner = "ing*"}}
        rule.misspelt = {{to = "level", level = "critcal", name = "none"}}
        [rule.changes]
        to = "changes"
        owner = "web"
        {FAILURES}
    """
    shop.apply(HOURLY)
    with notifying(rules, **hooks):
        shop.publish(*warehouse(1), load("one", "FAIL", 2), run("other", "FAIL", job="harmless"))
        shop.publish(
            run("w", "COMPLETE", 120, "site", ["web"], outputs=["clicks"]), run("x", "FAIL", 1, "cache", ["web"])
        )
        eventually(lambda: all(hook.requests for hook in hooks.values()))
        [problem] = shop.queries.status().problems
    assert {name: hook.titles() for name, hook in hooks.items()} == {
        "kind": ["Dataset late: clicks (shop), critical"],
        "level": [f"{FAILED}, critical"],
        "changes": ["Run failed: cache (shop)"],
    }
    assert "misspelt asks for the level 'critcal'" in problem


def test_a_mute_silences_every_rule_and_what_is_still_open_is_sent_when_it_ends(shop, notifying, receiver):
    hook, changes = receiver(), receiver()
    deliver(shop.store, load("first", "COMPLETE", 9))
    shop.queries.mute("shop", "load")
    with notifying(f'{EVERYTHING}[rule.changes]\nto = "changes"\n{FAILURES}', hook=hook, changes=changes):
        shop.publish(load("one", "FAIL"))
        assert shop.heard(hook, changes) == [[], []]
        shop.queries.unmute("shop", "load")
        assert shop.heard(hook, changes) == [[FAILED], []]


def test_one_that_its_destination_chokes_on_holds_up_no_other_and_its_end_is_still_told(shop, notifying, receiver):
    hook = receiver(status=lambda body: 500 if b"disk full" in body and b"incident.opened" in body else 204)
    with notifying(EVERYTHING, hook=hook):
        shop.publish(load("one", "FAIL", 1))
        eventually(lambda: len(hook.requests) > 1)
        assert shop.heard(hook) == []
        shop.publish(load("two", "COMPLETE"))
        eventually(lambda: RESOLVED in hook.titles())
    assert len({request.headers["webhook-id"] for request in hook.requests if request.status == 500}) == 1
    assert "may not have arrived" in hook.alerts()[-1]["data"]["body"]


def test_a_refused_opening_holds_up_no_other_and_a_restart_offers_it_again(shop, notifying, receiver):
    hook = receiver(404)
    with notifying(EVERYTHING, hook=hook):
        shop.publish(load("one", "FAIL"))
        eventually(lambda: hook.requests)
        assert shop.heard(hook) == []
    with notifying(EVERYTHING, hook=hook):
        eventually(lambda: FAILED in hook.titles())
    assert json.loads(hook.requests[0].body)["data"]["title"] == FAILED


def test_a_refused_opening_and_ending_are_offered_again_until_they_are_taken(shop, notifying, receiver, monkeypatch):
    monkeypatch.setattr("runfold.interfaces.alerts.incidents.sender._REFUSED_FOR_SECONDS", 0.1)
    hook = receiver(404, 204, 403)
    with notifying(EVERYTHING, hook=hook):
        shop.publish(load("one", "FAIL", 1))
        eventually(lambda: hook.titles() == [FAILED])
        shop.publish(load("two", "COMPLETE"))
        eventually(lambda: hook.titles() == [FAILED, RESOLVED])
        eventually(lambda: not shop.queries.status().problems)
    assert [one.status for one in hook.requests] == [404, 204, 403, 204]
