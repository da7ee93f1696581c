"""Which failures alert, and how often, for a notifier that keeps up and for one that comes late."""

import pytest

from runfold.interfaces.alerts.config import Rule
from runfold.interfaces.alerts.selection import alert_for
from runfold.services.queries import Queries
from tests.interfaces.alerts.receivers import event, publish

PARENT = {"run": {"runId": "dag"}, "job": {"namespace": "etl", "name": "nightly"}}


def task(run_id, event_type, attempt=1, retries=1):
    airflow = {"task": {"task_id": "load", "retries": retries}, "taskInstance": {"try_number": attempt}}
    return event(run_id, event_type, airflow=airflow, parent=PARENT)


def dag(event_type, load):
    return event("dag", event_type, "nightly", airflowState={"tasksState": {"load": load}})


def heard(store, events, prompt=True, **rule):
    rule, alerts, after = Rule.model_validate({"to": "hook", **rule}), [], None
    for batch in [[one] for one in events] if prompt else [events]:
        for one in batch:
            publish(store, one)
        page = Queries(store).changes(after=after)
        alerts += filter(None, (alert_for(store, rule, change) for change in page.items))
        after = page.next
    return [alert for alert in alerts if alert.type != "run.silent"]


STORIES = {
    "failed for good": ([task("t", "FAIL", retries=0), dag("FAIL", "failed")], ["dag", "t"]),
    "the retry never comes": ([task("t", "FAIL"), dag("FAIL", "failed")], ["dag", "t"]),
    "killed": ([task("t", "START"), dag("FAIL", "failed")], ["dag", "t"]),
    "its end comes late": ([task("t", "START"), dag("FAIL", "failed"), task("t", "FAIL")], ["dag", "t"]),
    "retried": ([task("t", "FAIL"), task("t2", "COMPLETE", 2), dag("COMPLETE", "success")], []),
    "overridden": ([task("t", "FAIL"), dag("COMPLETE", "success")], []),
    "skipped": ([task("t", "FAIL"), dag("COMPLETE", "skipped")], []),
    "partly, then wholly": (
        [task("t", "FAIL", retries=0), dag("COMPLETE", "failed"), dag("FAIL", "failed")],
        ["dag", "t"],
    ),
}
RULES = {
    "type and state": {"type": "run.outcome", "state": "failed"},
    "state alone": {"state": "FAILED"},
    "outcomes": {"type": ["run.state", "run.outcome"], "state": ["failed", "partly_failed"]},
}


@pytest.mark.parametrize("prompt", [True, False])
@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("story", STORIES)
def test_each_run_that_fails_for_good_alerts_once(store, story, rule, prompt):
    events, failed = STORIES[story]
    assert sorted(alert.run.id for alert in heard(store, events, prompt, **RULES[rule])) == failed


@pytest.mark.parametrize("rule", [{"state": "FAILED"}, {"type": "run.state", "state": "FAILED"}])
@pytest.mark.parametrize("story", ["the retry never comes", "killed", "retried"])
def test_every_change_that_is_sent_is_on_the_feed(store, story, rule):
    sent = [alert.change for alert in heard(store, STORIES[story][0], **rule)]
    on_feed = Queries(store).changes(**rule).items
    assert all(change in on_feed for change in sent)
    if "type" in rule:
        assert sent == on_feed != []


@pytest.mark.parametrize(
    ("rule", "titles"),
    [
        ({"include_retries": True}, ["Run retrying", "Run failed"]),
        ({"include_retries": True, "state": "FAILED"}, ["Run retrying", "Run failed"]),
        ({"state": "retrying"}, ["Run retrying"]),
        ({"type": "job.failure"}, ["Job has an open failure"]),
    ],
)
def test_retries_and_open_failures_alert_when_asked_for(store, rule, titles):
    alerts = heard(store, STORIES["the retry never comes"][0], name="load", **rule)
    assert [alert.title.partition(":")[0] for alert in alerts] == titles


@pytest.mark.parametrize(
    "rule",
    [
        {"include_retries": True},
        {"state": "partly_failed"},
        {"type": "run.state", "state": "COMPLETED"},
        {"type": "workflow.snapshot"},
    ],
)
def test_a_run_that_completed_with_a_failed_task_is_bad_news(store, rule):
    [alert] = heard(store, [task("t", "START"), dag("COMPLETE", "failed")], name="nightly", **rule)
    assert alert.trouble
    assert alert.title.endswith(" partly failed: nightly (etl)")
    assert alert.body.startswith("Failed task: load")


def test_a_dataset_that_is_behind_names_the_job_the_input_and_the_time(store):
    raw, tidy = ({"namespace": "db", "name": name} for name in ("raw", "tidy"))
    clean = event("c", "COMPLETE", "clean") | {"inputs": [raw], "outputs": [tidy]}
    load = event("l", "COMPLETE") | {"outputs": [raw], "eventTime": "2025-01-01T07:00:00Z"}
    [alert] = heard(store, [clean, load], type="dataset.changes")
    assert alert.body.startswith("Cause: raw was written at 2025-01-01 07:00:00 UTC, and clean has not read it since")
