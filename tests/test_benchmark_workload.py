"""The benchmarks' workload is what their page says it is."""

import json
import time
import uuid
from collections import Counter
from datetime import datetime

import pytest

from benchmarks import workload
from benchmarks.any_release import fold_all
from benchmarks.checking import WrongResult
from benchmarks.estate import Estate
from benchmarks.lab import Lab, check_views
from runfold.pipeline.derive import settle
from runfold.services.queries import Queries

COUNT, JOBS, NOW = 6000, 1000, 1_750_000_000


@pytest.fixture(scope="module")
def messages():
    return list(workload.events(COUNT, jobs=JOBS, now=NOW))


def test_a_seed_gives_the_same_bytes(messages):
    assert list(workload.events(COUNT, jobs=JOBS, now=NOW)) == messages
    assert list(workload.events(COUNT, seed=1, jobs=JOBS, now=NOW)) != messages


def test_the_estate_has_its_stated_size():
    estate = Estate(workload.JOBS, seed=0)
    tasks = [task for workflow in estate.workflows for task in workflow.tasks]
    uses = Counter(table for task in tasks for table in (*task.inputs, *task.outputs))
    assert len(estate.workflows) + len(tasks) == 10_000
    assert len(uses) == 20_000
    assert sum(count > 20 for count in uses.values()) == 10


def test_events_are_about_5_kb_with_duplicates_and_disorder():
    steps = list(workload.steps(40_000))
    sizes = [len(step.message()[1]) for step in steps[::20]]
    assert 4500 < sum(sizes) / len(sizes) < 5600
    seen, late, newest = set(), 0, 0
    for step in steps:
        late += step.at < newest and (step.run.id, step.at) not in seen
        newest = max(newest, step.at)
        seen.add((step.run.id, step.at))
    assert 0.04 < 1 - len(seen) / len(steps) < 0.06
    assert 0.08 < late / len(steps) < 0.12
    assert time.time() - 7200 < newest < time.time()


def test_run_ids_are_dated_like_their_events_and_keys_name_the_root_job(messages):
    for key, payload in messages[::10]:
        event = json.loads(payload)
        run_id, at = uuid.UUID(event["run"]["runId"]), datetime.fromisoformat(event["eventTime"]).timestamp()
        assert run_id.version == 7
        assert -0.001 < at - (run_id.int >> 80) / 1000 < 3600
        root = event["run"]["facets"].get("parent", {}).get("root", event)["job"]
        assert key.decode() == f"run:{root['namespace']}/{root['name']}"


def test_the_views_have_the_states_that_the_workload_implies():
    steps = list(workload.steps(1500, jobs=200))
    states = workload.count_states(steps)
    assert states.keys() >= {"RUNNING", "COMPLETED", "FAILED"}
    with Lab() as lab, lab.store() as store:
        fold_all(store, [step.message()[1] for step in steps[:1000]])
        with pytest.raises(WrongResult, match="runs by state"):
            check_views(store, states)
        fold_all(store, [step.message()[1] for step in steps[1000:]])
        settle(store)
        check_views(store, states)
        assert not [run.warnings for run in Queries(store).runs(limit=1000).items if run.warnings]
