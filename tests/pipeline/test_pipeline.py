"""Conflicts, crashes and alarms in the fold and in derivation, on a real Redis."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from runfold.engine.reading import Reader
from runfold.errors import InvalidInput
from runfold.pipeline import derive as deriving
from runfold.pipeline import wall_clock
from runfold.pipeline.derive import derive, settle
from runfold.pipeline.fold import fold
from runfold.services.queries import Queries
from runfold.stages.datasets.staleness import STALENESS
from runfold.stages.runs import table as run_table
from runfold.stages.runs.derivation import _RunStage
from runfold.storage.redis import committing, rejects
from runfold.storage.redis.store import FORMAT, Store
from tests.oracle import AT, POLICIES, compare, expected, history
from tests.support.folding import NAMESPACE, deliver, incoming, minute, run_event, under


def announced(store, kind):
    return Queries(store).changes(type=[kind], limit=1_000).items


def test_a_fact_that_changes_under_a_batch_is_merged_again(store, monkeypatch):
    read = committing.read_stored

    def read_then_lose_the_race(*arguments, **options):
        stale = read(*arguments, **options)
        monkeypatch.undo()
        deliver(store, run_event("r", "FAIL", 2))
        return stale

    monkeypatch.setattr(committing, "read_stored", read_then_lose_the_race)
    assert fold(store, incoming([run_event("r", "START", 1)])).conflicts > 0
    run = Queries(store).run("r")
    assert (run.state, run.started_at) == ("FAILED", minute(1))
    assert [change.to for change in announced(store, "run.state")] == ["FAILED"]


def test_threads_that_fold_and_derive_at_once_agree_with_the_oracle(store):
    events = history(7, size=30)
    store.save_policies(POLICIES)
    with ThreadPoolExecutor(4) as pool:
        assert not any(pool.map(lambda event: deliver(store, event), events))
    assert compare(list(Queries(store, AT).export()), expected(events)) == []


def test_an_event_that_crashes_a_rule_is_set_aside_whole(store, monkeypatch):
    def crash_on_one(job, *_):
        if "poison" in job:
            raise ZeroDivisionError("hunter2")
        return {}

    monkeypatch.setattr(run_table, "edge_entries", crash_on_one)
    events = [run_event(f"r{n}", "START", n, "poison" if n == 13 else "job", outputs=[f"t{n}"]) for n in range(40)]
    [reason] = deliver(store, *events)
    assert "ZeroDivisionError" in reason and "hunter2" not in reason
    queries = Queries(store)
    assert [reject.origin for reject in queries.rejects().items] == ["test:14"]
    assert len(queries.runs().items) == len(queries.datasets().items) == 39


def test_a_round_that_was_overtaken_writes_nothing(store, monkeypatch):
    read = deriving.fetch

    def freeze_past_the_lease(*arguments, **options):
        stale = read(*arguments, **options)
        if arguments[2] and any(stale[1]):
            monkeypatch.undo()
            store.command("DEL", store.key("0:round-lease"))
            deliver(store, run_event("r2", "FAIL", 2))
        return stale

    fold(store, incoming([run_event("r1", "COMPLETE", 1)]))
    monkeypatch.setattr(deriving, "fetch", freeze_past_the_lease)
    assert derive(store) is None
    assert Queries(store).workflow(NAMESPACE, "job").snapshot.run.id == "r2"


def test_an_alarm_waits_for_the_watermark_and_is_dated_at_its_deadline(store):
    store.save_policies('[[dataset]]\nmax_age = "1h"\nlevels = [{after="0s", level="a"}, {after="5m", level="b"}]')
    before = wall_clock.now()
    deliver(store, run_event("r", "COMPLETE", 0, outputs=["t"]))
    settle(store, before)
    assert announced(store, "dataset.late") == []

    settle(store, wall_clock.now())
    settle(store, wall_clock.now())
    assert [(change.to, change.at) for change in announced(store, "dataset.late")] == [
        ("a", minute(60)),
        ("b", minute(65)),
    ]
    deliver(store, run_event("r2", "COMPLETE", datetime.now(UTC), outputs=["t"]))
    assert [change.to for change in announced(store, "dataset.late")] == ["a", "b", "ok"]


def test_a_task_that_speaks_ends_its_parents_silence(store):
    deliver(store, run_event("w", "START", 0, "w"), run_event("t", "COMPLETE", 1, facets=under("w", "w")))
    settle(store, wall_clock.now())
    deliver(store, run_event("t", "OTHER", datetime.now(UTC)))
    changes = announced(store, "run.silent")
    assert [(change.subject.run_id, change.to) for change in changes] == [("w", True), ("w", False)]
    assert changes[0].at == minute(1) + timedelta(days=1)


def test_only_the_newest_rejects_are_kept(store):
    deliver(store, *(b"{%d" % number for number in range(rejects.KEPT + 5)))
    origins = [reject.origin for reject in Queries(store).rejects(limit=rejects.KEPT).items]
    assert (origins[0], origins[-1], rejects.total(store)) == ("test:10005", "test:6", 10_005)


def test_a_newer_format_is_refused_at_the_start_and_in_mid_run(store, settings):
    deliver(store, run_event("r", "START", 0))
    assert store.required_access().format == FORMAT
    store.command("HSET", store.format_key, "format", FORMAT + 1)
    with pytest.raises(InvalidInput, match="upgrade Runfold"), Store.open(settings):
        pass
    with pytest.raises(InvalidInput, match=f"format {FORMAT + 1}"):
        deliver(store, run_event("r", "FAIL", 1))


def test_a_run_that_moves_under_a_round_is_announced_as_it_was_derived(store, monkeypatch):
    announce, task = _RunStage._announce, {"job": "task", "facets": under("flow", "job")}

    async def after_a_failure(derivation, *arguments):
        fold(store, incoming([run_event("flow", "FAIL", 9)]))
        derivation._read.forget_facts()  # As a large round does.
        await announce(derivation, *arguments)

    deliver(store, run_event("flow", "COMPLETE", 5), run_event("task", "FAIL", 1, **task))
    monkeypatch.setattr(_RunStage, "_announce", after_a_failure)
    deliver(store, run_event("task", "START", 2, **task), run_event("task", "COMPLETE", 3, **task))
    outcomes = [one.to for one in announced(store, "run.outcome") if one.subject.run_id == "flow"]
    assert outcomes == ["partly_failed", "succeeded", "failed"]


def test_a_failure_is_withdrawn_though_its_run_turns_out_to_be_hidden(store):
    def spark(kind):
        return {"jobType": {"processingType": "BATCH", "integration": "SPARK", "jobType": kind}}

    scan = {"job": "scan", "outputs": ["t"], "facets": under("app", "job"), "job_facets": spark("RDD_JOB")}
    app = run_event("app", "COMPLETE", 5, job_facets=spark("APPLICATION"))
    deliver(store, app, run_event("scan", "START", 1, inputs=["other"], **scan))
    deliver(store, run_event("scan", "COMPLETE", 2, inputs=["t"], **scan))
    outcomes = [one.to for one in announced(store, "run.outcome") if one.subject.run_id == "scan"]
    assert outcomes == ["failed", "succeeded"]


def test_a_backlog_of_many_rounds_derives_a_shared_dataset_once(store, monkeypatch):
    judged, judge = [], STALENESS.rule

    async def counted(derivation, name, *rest):
        judged.append(name)
        return await judge(derivation, name, *rest)

    monkeypatch.setattr(STALENESS, "rule", counted)
    fold(store, incoming(run_event(f"r{at}", "FAIL" if at % 2 else "COMPLETE", at, outputs=["t"]) for at in range(200)))
    fold(store, incoming(run_event(f"c{at}", "START", at, facets=under(f"r{at}", "job")) for at in range(200)))
    rounds = 0
    while derive(store, most=40):
        rounds += 1
    assert rounds > 5
    assert 1 <= len(judged) <= 3


def test_a_round_leaves_no_cycle_that_would_keep_all_that_it_read(store, monkeypatch):
    readers, start = weakref.WeakSet(), Reader.__init__
    monkeypatch.setattr(Reader, "__init__", lambda read, *given: start(read, *given) or readers.add(read))
    fold(store, incoming(history(7, size=30)))
    gc.disable()
    try:
        assert derive(store) > 0
        assert not readers
    finally:
        gc.enable()
