"""What a job event changes about the runs and jobs that came before it."""

from itertools import permutations

import pytest

from runfold.pipeline import wall_clock
from runfold.pipeline.derive import settle
from runfold.services.queries import Queries
from tests.support.folding import NAMESPACE, deliver, minute, named, run_event

DELETED = {"_deleted": True}


def job_event(at, job="job", **facets):
    return {"eventTime": minute(at).isoformat(), "job": named(job, facets=facets)}


def code(version):
    return {"sourceCodeLocation": {"version": version}}


def test_deleting_the_code_facet_leaves_the_version_unknown(store):
    deliver(
        store,
        run_event("old", "COMPLETE", 1, outputs=["table"], job_facets=code("v1")),
        run_event("new", "FAIL", 2, job_facets=code("v2")),
    )
    assert Queries(store).dataset(NAMESPACE, "table").changes == ["code_changed"]
    deliver(store, job_event(3, sourceCodeLocation=DELETED))
    assert Queries(store).job(NAMESPACE, "job").code_version is None
    assert Queries(store).dataset(NAMESPACE, "table").changes == []


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_deleting_the_rename_facet_brings_the_old_job_back(store, order):
    rename = {"from": named("old")}
    events = [
        job_event(1, "old"),
        job_event(2, "new", runfold_rename=rename),
        job_event(3, "new", runfold_rename=DELETED),
    ]
    for index in order:
        deliver(store, events[index])
    assert Queries(store).job(NAMESPACE, "old").renamed_to is None
    deliver(store, job_event(4, "new", runfold_rename=rename))
    assert Queries(store).job(NAMESPACE, "old").renamed_to.name == "new"


def test_a_plan_names_a_renamed_job_as_it_is_now_called(store):
    deliver(
        store,
        run_event("stale", "COMPLETE", 1, "first", ["source"], ["table"]),
        run_event("load", "COMPLETE", 2, "loader", outputs=["source"]),
        job_event(3, "second", runfold_rename={"from": named("first")}),
        job_event(4, "third", runfold_rename={"from": named("second")}),
    )
    assert [step.job.name for step in Queries(store).plan(NAMESPACE, "table").steps] == ["third"]


def test_a_run_with_no_type_of_its_own_is_silent_by_its_jobs(store):
    deliver(store, run_event("run", "START", 1))
    settle(store, wall_clock.now())
    for at, kind, silent in [(2, "STREAMING", False), (3, "BATCH", True)]:
        deliver(store, job_event(at, jobType={"processingType": kind}))
        settle(store, wall_clock.now())
        assert Queries(store).run("run").silent is silent
        announced = [change.to for change in Queries(store).changes().items if change.type == "run.silent"]
        assert announced[-1] is silent
