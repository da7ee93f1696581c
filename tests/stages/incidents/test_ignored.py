"""`[[ignore]]` keeps CI schemas and sandboxes out of incidents and impact, whenever it is applied."""

import json
from datetime import datetime, timedelta

import pytest

from runfold.config.policies import parse_policies
from runfold.engine.context import Context
from runfold.errors import InvalidInput
from runfold.interfaces.alerts.config import Rule
from runfold.interfaces.alerts.incidents.endings import ending_of
from runfold.interfaces.alerts.selection import alert_for
from runfold.pipeline.derive import settle
from runfold.services.queries import Queries
from runfold.storage.redis.reads import reader
from runfold.times import micros
from tests.stages.incidents.scenes import brief, told, typed, wrote
from tests.support.folding import announced_incidents, deliver, minute, named, run_event, under

SANDBOX = {"tags": {"tags": [{"key": "env", "value": "dev"}]}}
FAILING = {"dataQualityAssertions": {"assertions": [{"assertion": "unique", "success": False}]}}


def apply(store, text):
    store.save_policies(text)
    settle(store)


def incidents(store):
    """What each open incident holds up, which the feed and a query must agree on."""
    found = {
        (one.kind, one.subject.name): [held.name for held in one.holds_up] for one in Queries(store).incidents().items
    }
    assert {(one["kind"], one["subject"]["name"]) for one in announced_incidents(store)} == set(found)
    return found


def impact(store, *start, **options):
    queries = Queries(store)
    return [one.name for one in queries.each(queries.impact, *start, **options)]


def test_one_rule_takes_a_pull_requests_dbt_build_out_of_production(store, shared_events):
    lines = (shared_events.parent / "stories/events/platform.jsonl").read_bytes().splitlines()
    last = max(number for number, line in enumerate(lines) if b"ci_pr1" in line)
    deliver(store, *lines[: last + 2])
    queries = Queries(store, datetime.fromisoformat(json.loads(lines[last + 1])["eventTime"]))

    def seen():
        subjects = {one.subject.name: [held.name for held in one.holds_up] for one in queries.incidents().items}
        return subjects, impact(store, "dataset", "postgres://db:5432", "wh.raw.orders")

    def production(names):
        return [name for name in names if "ci_pr1" not in name]

    subjects, dependents = before = seen()
    assert "wh.ci_pr1.shop.revenue" in subjects
    assert "wh.ci_pr1.fct_orders" in dependents
    [finding] = [one for one in queries.doctor().findings if one.kind == "environment"]
    assert finding.toml == ["[[ignore]]", 'name = "wh.ci_pr*"']
    apply(store, "\n".join(finding.toml))
    assert seen() == ({name: production(subjects[name]) for name in production(subjects)}, production(dependents))
    of_the_build = queries.incidents(
        since=datetime.fromisoformat(json.loads(lines[last])["eventTime"]) - timedelta(minutes=2)
    )
    assert {one.subject.name for one in of_the_build.items} <= set(production(subjects))
    assert "environment" not in [one.kind for one in queries.doctor().findings]
    assert queries.job("dbt", "wh.ci_pr1.shop.revenue").ignored
    assert "wh.ci_pr1.fct_orders" in impact(store, "dataset", "postgres://db:5432", "wh.ci_pr1.stg_orders")
    apply(store, "# none")
    assert seen() == before


@pytest.mark.parametrize("rule", ['name = "dev.*"', 'tag = "env:dev"'])
@pytest.mark.parametrize("is_applied_first", [True, False])
def test_what_is_ignored_opens_no_incident_and_is_walked_through(store, rule, is_applied_first):
    watched = '[[dataset]]\nname = "dev.copy"\nmax_age = "1h"\n'
    if is_applied_first:
        apply(store, f"{watched}[[ignore]]\n{rule}")
    deliver(
        store,
        run_event("1", "COMPLETE", 1, "load", outputs=["orders"]),
        run_event("2", "COMPLETE", 2, "dev.try", ["orders"], [named("dev.copy", facets=FAILING)], job_facets=SANDBOX),
        run_event("3", "COMPLETE", 3, "report", ["dev.copy"], ["revenue"]),
        run_event("4", "FAIL", 4, "load", outputs=["orders"]),
        run_event("5", "FAIL", 5, "dev.try", ["orders"], ["dev.copy"], job_facets=SANDBOX),
    )
    queries = Queries(store)
    if not is_applied_first:
        assert "job shop dev.try is ignored" in queries.apply_policies(f"[[ignore]]\n{rule}", dry_run=True).changes
        apply(store, f"{watched}[[ignore]]\n{rule}")
    assert incidents(store) == {("failed", "load"): ["orders", "revenue"]}
    assert impact(store, "job", "shop", "load", limit=1) == ["orders", "report", "revenue"]
    assert "ignored" in [fault.kind for fault in queries.check("shop", "dev.copy").faults]
    everything = Rule.model_construct(type=("run.outcome", "dataset.quality"))
    alerted = {one.subject.name for one in queries.changes().items if alert_for(store, everything, one)}
    assert {"load", "dev.try", "dev.copy"} & alerted == {"load"}
    apply(store, watched)
    assert set(incidents(store)) == {("failed", "load"), ("failed", "dev.try"), ("quality", "dev.copy")}
    assert "dev.copy" in incidents(store)["failed", "load"]


def test_an_alert_is_closed_when_a_rule_comes_to_ignore_its_subject(store):
    deliver(store, run_event("1", "COMPLETE", 1, outputs=[named("copy", facets=FAILING)]), run_event("2", "FAIL", 2))
    opened = Queries(store).incidents().items
    apply(store, '[[ignore]]\nnamespace = "shop"')
    context = Context(reader(store), store.policies(), micros(minute(3)))
    endings = [context.read.run(ending_of(context, one, minute(2))) for one in opened]
    assert [ending[:2] for ending in endings] == 2 * [("closed", "A policy now ignores it")]


def test_a_tag_that_comes_or_goes_later_counts(store):
    apply(store, '[[ignore]]\ntag = "env:dev"')
    deliver(
        store,
        run_event("1", "COMPLETE", 1, "try", outputs=[named("copy", facets=FAILING)]),
        run_event("2", "FAIL", 2, "try"),
    )
    both = {("failed", "try"), ("quality", "copy")}
    assert set(incidents(store)) == both
    for at, facets, expected in ((3, SANDBOX, set()), (4, {"tags": {"tags": [{"key": "env", "value": "prod"}]}}, both)):
        deliver(store, {"eventTime": minute(at).isoformat(), "job": named("try", facets=facets)})
        assert set(incidents(store)) == expected


def test_a_production_failure_is_not_hidden_behind_something_ignored(store):
    apply(store, '[[ignore]]\nname = "*scratch"')
    stopped = {
        "airflowState": {"dagRunState": "failed", "tasksState": {"scratch": "failed", "send": "upstream_failed"}}
    }
    deliver(
        store,
        run_event("audit", "FAIL", 1, "audit", [named("scratch", facets=FAILING)]),
        run_event("task", "FAIL", 1, "nightly.scratch", facets=under("flow", "nightly")),
        run_event("flow", "FAIL", 2, "nightly", facets=stopped),
    )
    assert set(incidents(store)) == {("failed", "audit"), ("failed", "nightly")}


@pytest.mark.parametrize("arrival", [(0, 1), (1, 0)])
def test_one_write_from_a_sandbox_does_not_hide_a_production_table(store, arrival):
    text = '[[dataset]]\nmax_age = "1h"\n[[ignore]]\ntag = "env:dev"'
    apply(store, text)
    events = [
        {"eventTime": minute(1).isoformat(), "job": named("load"), "outputs": [named("orders")]},
        run_event("2", "COMPLETE", 2, "try", outputs=["orders", "copy"], job_facets=SANDBOX),
    ]
    for number in arrival:
        deliver(store, events[number])
    queries = Queries(store)

    def ignored():
        return {one.name for one in queries.datasets().items if one.ignored}

    assert (ignored(), [one.subject.name for one in queries.incidents().items]) == ({"copy"}, ["orders"])
    undoing = queries.apply_policies("# none", dry_run=True).changes
    assert [line for line in undoing if "dataset" in line and "ignored" in line] == [
        "dataset shop copy is no longer ignored"
    ]
    queries.retire("job", "shop", "load")
    settle(store)
    assert ignored() == {"orders", "copy"}


@pytest.mark.parametrize(
    "trouble",
    [
        run_event("3", "FAIL", 3, "dev.try", outputs=["dev.copy"]),
        run_event("3", "COMPLETE", 3, "dev.test", [named("dev.copy", facets=FAILING)]),
    ],
)
def test_a_production_table_fails_its_check_while_it_waits_for_something_ignored(store, trouble):
    apply(store, '[[ignore]]\nname = "dev.*"')
    deliver(
        store,
        run_event("1", "COMPLETE", 1, "dev.try", outputs=["dev.copy"]),
        run_event("2", "COMPLETE", 2, "report", ["dev.copy"], ["revenue"]),
        run_event("4", "COMPLETE", 2, "other", outputs=["unrelated"]),
    )
    queries = Queries(store)
    assert queries.check("shop", "revenue").passed
    deliver(store, trouble)
    [fault] = queries.check("shop", "revenue").faults
    assert (fault.kind, fault.message.endswith("a policy ignores it")) == ("held_up", True)
    [cause] = queries.why("shop", "revenue").causes
    assert (cause.subject.name[:4], cause.incident_id, incidents(store)) == ("dev.", None, {})
    assert queries.check("shop", "unrelated").passed


def test_the_doctor_suggests_no_rule_that_would_match_production(store):
    names = [
        "wh.pr7.orders",
        "wh.prod.orders",
        "wh.main.pr_2024",
        "wh.city.roads",
        "lake.sandbox_ann.t",
        "db.dbt_cloud_pr_1_2.t",
    ]
    deliver(store, run_event("1", "COMPLETE", 1, outputs=names))
    rules = [one.toml[1] for one in Queries(store).doctor().findings if one.kind == "environment"]
    assert rules == ['name = "db.dbt_cloud_pr_*"', 'name = "lake.sandbox_*"']


@pytest.mark.parametrize("rule", ["", 'name = "*"'])
def test_a_rule_that_would_ignore_everything_is_refused(rule):
    with pytest.raises(InvalidInput, match="everything would be ignored"):
        parse_policies(f"[[ignore]]\n{rule}")


def dbt_tests(job, at, success):
    results = {"dataQualityAssertions": {"assertions": [{"name": "unique", "success": success, "actual": "1"}]}}
    facets = typed("DBT", "TEST", **(SANDBOX if job == "ci" else {}))
    tested = [named("orders", inputFacets=results)]
    return run_event(f"{job}@{at}", "COMPLETE" if success else "FAIL", at, job, tested, job_facets=facets)


TEST_RUNS = {
    "an ignored failure": ([dbt_tests("prod", 1, True), dbt_tests("ci", 2, False)], None),
    "an ignored pass": ([dbt_tests("prod", 1, False), dbt_tests("ci", 2, True), dbt_tests("prod", 3, False)], 1),
    "only an ignored pass since": ([dbt_tests("prod", 1, False), dbt_tests("ci", 2, True)], 1),
    "another job's pass": ([dbt_tests("prod", 1, False), dbt_tests("shell", 2, True)], None),
    "another job's failure": ([dbt_tests("prod", 1, False), dbt_tests("shell", 2, False)], 1),
    "an ignored job's own bad rows": ([wrote("ci", 1, [], [named("orders", facets=FAILING)], job_facets=SANDBOX)], 1),
}


@pytest.mark.parametrize("rule", ['name = "ci"', 'tag = "env:dev"'])
@pytest.mark.parametrize(("events", "since"), TEST_RUNS.values(), ids=TEST_RUNS)
def test_a_production_table_after(scene, rule, events, since):
    def ask():
        assert scene.queries.check("shop", "orders").passed == (since is None)
        assert (
            "failing" in [why for one in scene.queries.plan("shop", "orders").steps for why in one.reasons]
        ) == bool(since)
        return [(one.kind, one.subject.name, one.since) for one in scene.queries.incidents().items]

    load = run_event("load", "COMPLETE", 0, "load", outputs=["orders"])
    found, _ = told(scene, [load, *events], ask, policies=f"[[ignore]]\n{rule}")
    assert found == ([("quality", "orders", minute(since))] if since else [])


def test_a_failure_that_an_ignored_job_had_cleared_returns_with_the_rule(scene):
    assert scene.at(3, dbt_tests("prod", 1, False), dbt_tests("ci", 2, True)) == []
    assert [one.ended_at for one in scene.queries.incidents(since=minute(0)).items] == [minute(2)]
    scene.policies('[[ignore]]\nname = "ci"')
    assert brief(scene.at(4)) == [("quality", "orders", [])]
    scene.policies("# none")
    assert scene.at(5) == []


def test_an_ignored_jobs_failed_test_is_no_past_incident(scene):
    scene.at(4, dbt_tests("prod", 1, True), dbt_tests("ci", 2, False), dbt_tests("prod", 3, True))
    assert len(scene.queries.incidents(since=minute(0)).items) == 1
    scene.policies('[[ignore]]\nname = "ci"')
    assert scene.at(5) == scene.queries.incidents(since=minute(0)).items == []


def test_an_ignored_table_keeps_an_ignored_jobs_results(scene):
    def ask():
        return [fault.kind for fault in scene.queries.check("shop", "orders").faults if fault.kind == "failing"]

    assert told(scene, [dbt_tests("ci", 1, False)], ask, policies='[[ignore]]\nnamespace = "shop"')[0] == ["failing"]


@pytest.mark.parametrize(("job", "expected"), [("ci", []), ("shell", ["untested"])])
def test_a_skipped_test_leaves_a_table_untested_unless_its_job_is_ignored(scene, job, expected):
    def ask():
        return [fault.kind for fault in scene.queries.check("shop", "orders").faults]

    skipped = dbt_tests(job, 3, False)
    del skipped["inputs"][0]["inputFacets"]["dataQualityAssertions"]["assertions"][0]["actual"]
    events = [dbt_tests("prod", 1, True), wrote("load", 2, [], ["orders"]), skipped | {"eventType": "ABORT"}]
    assert told(scene, events, ask, policies='[[ignore]]\nname = "ci"')[0] == expected
