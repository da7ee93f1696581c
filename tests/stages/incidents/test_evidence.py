"""An all-clear needs evidence."""

import json

import pytest

from runfold.services.queries import Queries
from runfold.services.rebuild import rebuild
from runfold.settings import Settings
from runfold.storage.redis.store import Store
from tests import oracle
from tests.stages.incidents.scenes import HOURLY, Scene, brief, told, typed, wrote
from tests.support.folding import NAMESPACE, deliver, minute, named, run_event, under


def faults(scene, name="t"):
    return [fault.kind for fault in scene.queries.check(NAMESPACE, name).faults]


def measured(newest_row_at, at):
    facet = {"measuredAt": minute(at).isoformat()}
    return {
        "eventTime": minute(newest_row_at).isoformat(),
        "dataset": named("t", facets={"runfold_measurement": facet}),
    }


def by_an_older_release(newest_row_at):
    dataset = named("t", facets={"version": {"datasetVersion": "1"}})
    return {"eventTime": minute(newest_row_at).isoformat(), "producer": "urn:runfold:dbt-sources", "dataset": dataset}


def load(at, rows=None):
    return wrote("load", at, [], [named("t", outputFacets={"outputStatistics": {"rowCount": rows}})])


def set_up(job, at, rows=None):
    sql = {"sql": {"query": "CREATE TABLE IF NOT EXISTS t AS SELECT * FROM s"}}
    return wrote(job, at, ["s"], load(at, rows)["outputs"], job_facets=sql)


def drop(at):
    """Airflow lists the table as an output, and only the SQL says what became of it."""
    return wrote("drop", at, [], ["t"], job_facets={"sql": {"query": "DROP TABLE IF EXISTS t"}})


SET_UPS = {
    "beside a loader": ([set_up("create", 0), wrote("load", 1, ["s"], ["t"]), set_up("create", 90)], ["late"]),
    "that reports rows": ([wrote("load", 1, ["s"], ["t"]), set_up("create", 90, rows=9)], []),
    "for the first time": ([set_up("create", 90)], []),
    "again": ([set_up("create", at) for at in (0, 50, 60, 90)], ["late"]),
    "after another": ([set_up("create", 0), set_up("make", 90)], ["late"]),
    "after each drop": ([set_up("create", 0), drop(49), set_up("create", 50), drop(89), set_up("create", 90)], []),
    "and a drop": ([set_up("create", 80), drop(90)], ["truncated"]),
    "again, and its source has moved": (
        [set_up("create", 70), wrote("feed", 80, [], ["s"]), set_up("create", 90)],
        ["changes"],
    ),
}


@pytest.mark.parametrize(("events", "expected"), SET_UPS.values(), ids=SET_UPS)
def test_a_create_table_if_not_exists(scene, events, expected):
    assert told(scene, events, lambda: faults(scene), 100, HOURLY)[0] == expected
    scene.policies(oracle.POLICIES)
    scene.go_to(100)
    assert oracle.compare(list(Queries(scene.store, oracle.AT).export()), oracle.expected(events)) == []


def purge(at, condition=""):
    return wrote("purge", at, [], ["t"], job_facets={"sql": {"query": f"DELETE FROM t {condition}"}})


def by_hooks(*scripts):
    """A task runs statements, each of which Airflow reports as a run of its own."""
    statements = [
        wrote(f"task.query.{n}", 90 + n, [], ["t"], facets=under("task", "task"), job_facets=facets)
        for n, sql in enumerate(scripts, 1)
        for facets in [typed("AIRFLOW", "QUERY", sql={"query": sql})]
    ]
    return [*statements, run_event("task", "COMPLETE", 95, "task", job_facets=typed("AIRFLOW", "TASK"))]


DELETES = {
    "of some rows": ([purge(90, "WHERE id = 7")], ["late"]),
    "of every row": ([purge(90)], ["truncated", "late"]),
    "after a load": ([load(80), purge(90, "WHERE id = 7")], []),
    "before a load": ([purge(80), load(90)], []),
    "in a script that loads": ([purge(90, "WHERE id = 7; INSERT INTO t VALUES (7)")], []),
}


@pytest.mark.parametrize(("events", "expected"), DELETES.values(), ids=DELETES)
def test_a_delete(scene, events, expected):
    events = [load(0), *events]
    assert told(scene, events, lambda: faults(scene), 100, HOURLY)[0] == expected
    scene.policies(oracle.POLICIES)
    scene.go_to(100)
    assert oracle.compare(list(Queries(scene.store, oracle.AT).export()), oracle.expected(events)) == []


@pytest.mark.parametrize(
    ("scripts", "expected"),
    [
        (["DELETE FROM t WHERE id = 7"], ["late"]),
        (["DELETE FROM t WHERE id = 7", "INSERT INTO t VALUES (7)"], []),
        (["DELETE FROM t", "INSERT INTO t VALUES (7)"], []),
    ],
)
def test_a_tasks_statements_deliver_if_one_does_more_than_delete(scene, scripts, expected):
    assert told(scene, [load(0), *by_hooks(*scripts)], lambda: faults(scene), 100, HOURLY)[0] == expected


@pytest.mark.parametrize("script", ["DELETE FROM t WHERE id = 7", "DELETE FROM t"])
def test_a_policy_can_say_that_a_task_which_reports_only_its_delete_also_loads(scene, script):
    policies = HOURLY + '[[job]]\nname = "task"\nupkeep = false'
    assert told(scene, [load(0), *by_hooks(script)], lambda: faults(scene), 100, policies)[0] == []


MEASUREMENTS = {
    "it outranks the loads before it": ([load(80, 9), measured(0, 90)], ["late"]),
    "once late, a load must count rows": ([measured(0, 70), load(80), load(90, 0)], ["late"]),
    "a load with rows is a delivery": ([measured(0, 70), load(80, 5), load(90, 0)], []),
    "found in time, loads are trusted": ([measured(0, 10), load(80)], []),
    "found in time, an empty load brings no newer row": ([measured(0, 10), load(20, 5), load(90, 0)], ["late"]),
    "found in time, and rows came since": ([measured(0, 10), load(80, 5), load(90, 0)], []),
    "with none, an empty load is a delivery": ([load(0, 5), load(90, 0)], []),
    "a newer row ends it": ([measured(0, 70), load(80), measured(79, 90)], []),
    "with no time, it is not known to have been in time": ([by_an_older_release(0), load(80)], ["late"]),
}


@pytest.mark.parametrize(("events", "expected"), MEASUREMENTS.values(), ids=MEASUREMENTS)
def test_a_measurement(scene, events, expected):
    assert told(scene, events, lambda: faults(scene), 100, HOURLY)[0] == expected


def test_a_policy_can_say_that_empty_loads_of_a_measured_table_are_normal(scene):
    scene.policies(HOURLY + "min_rows = 0")
    assert scene.at(100, measured(0, 10), load(90, 0)) == []


def beat(at, completed=None, kind="RUNNING"):
    facets = None if completed is None else {"checkpoints": {"completed": completed}}
    return run_event("s", kind, at, "stream", [], ["t"], facets, typed("FLINK", "JOB", "STREAMING"))


def flink_2_beat(at, completed):
    """Flink 2 names its datasets and its type only at the start."""
    producer = "https://github.com/OpenLineage/OpenLineage/tree/1.53.0/integration/flink"
    return beat(at, completed) | {"job": named("stream"), "outputs": [], "producer": producer}


def test_checkpoints_count_in_a_heartbeat_with_no_job_type(scene):
    scene.at(9, beat(0, kind="START"), *map(flink_2_beat, [1, 2, 3], [1, 1, 1]))
    assert scene.queries.dataset(NAMESPACE, "t").last_write.at == minute(1)


@pytest.mark.parametrize(
    ("counts", "written_at"),
    [([1, 2, 3], 2), ([1, 2, *[2] * 10], 1), ([0, 0], None), ([7, 8, 0, 1, 1], 3), ([1, None], 0), ([None, None], 1)],
)
def test_a_heartbeat_is_a_write_only_when_its_checkpoints_rise(scene, counts, written_at):
    write, _ = told(scene, list(map(beat, range(20), counts)), lambda: scene.queries.dataset(NAMESPACE, "t").last_write)
    assert (write and write.at) == (None if written_at is None else minute(written_at))


@pytest.mark.parametrize(
    ("times", "silent_at"),
    [
        ([0, 1, 2], 12),
        ([0, 60, 120], 300),
        ([0, 60, *(120 + n / 60 for n in range(10)), 121], 302),
        ([0, 0.1, 0.2, 0.3], None),
    ],
)
def test_a_stream_is_silent_once_it_stops_its_usual_heartbeats(scene, times, silent_at):
    assert scene.at((silent_at or 9_999) - 1, *map(beat, times)) == []
    if silent_at:
        [found] = scene.at(silent_at)
        assert (brief([found]), found.since) == ([("silent", "stream", ["t"])], minute(times[-1]))
        assert [step.reasons for step in scene.queries.plan(NAMESPACE, "t").steps] == [["silent"]]
        assert scene.at(silent_at + 1, beat(silent_at + 1)) == []


@pytest.mark.parametrize(("counts", "is_silent"), [([3], True), ([None, 0, 1], True), ([None, 0], False), ([], False)])
def test_a_stream_that_dies_young_is_silent_after_a_day_if_it_had_completed_a_checkpoint(scene, counts, is_silent):
    # With checkpoints turned off, Flink 2 reports that the job is running, then a count of zero, and then nothing.
    assert scene.at(24 * 60 - 1, beat(0, kind="START"), *map(flink_2_beat, [0.1, 1, 1.5], counts)) == []
    assert brief(scene.at(24 * 60 + 2)) == [("silent", "stream", ["t"])] * is_silent


@pytest.mark.parametrize(
    ("policies", "expected"),
    [
        ("", ["unheard"]),
        ('[[job]]\nname = "*"\nsilent_after = "7d"', []),
        ('[[dataset]]\nname = "t"\nmax_age = "7d"', []),
    ],
)
def test_a_stream_that_may_have_died_young_fails_the_check_and_pages_nobody(scene, policies, expected):
    scene.policies(policies)
    assert (scene.at(24 * 60, beat(0), beat(1)), faults(scene)) == ([], [])
    assert (scene.at(24 * 60 + 1), faults(scene)) == ([], expected)
    assert (scene.at(24 * 60 + 2, beat(24 * 60 + 2)), faults(scene)) == ([], [])


def test_a_stream_that_was_deployed_again_is_not_silent(scene):
    events = [*map(beat, range(4)), *(beat(at) | {"run": {"runId": "next"}} for at in range(30, 36))]
    found, news = told(scene, events, lambda: scene.queries.incidents().items)
    assert (found, [what for what, *_ in news]) == ([], [])
    assert brief(scene.at(50)) == [("silent", "stream", ["t"])]
    assert scene.at(52, beat(51) | {"run": {"runId": "third"}}) == []


def check(at, kind, inputs, status=None, **test):
    facets = status and {"test": {"tests": [{"name": "rows", "status": status, **test}]}}
    return run_event(f"check@{at}", kind, at, "check", inputs, facets=facets)


CHECKS = {
    "fails": ([check(1, "FAIL", ["t"], "fail")], ["failing"]),
    "warns": ([check(1, "COMPLETE", ["t"], "fail", severity="warn")], ["warnings"]),
    "breaks": ([check(1, "COMPLETE", ["t"], "pass"), check(2, "FAIL", ["t"], "error")], ["held_up"]),
    "passes again": ([check(1, "FAIL", ["t"], "fail"), check(2, "COMPLETE", ["t"], "pass")], []),
    "fails and names nothing": ([check(1, "COMPLETE", ["t"], "pass"), check(2, "FAIL", [])], ["held_up"]),
    "fails in a run that completes": ([check(1, "COMPLETE", ["t"]), check(2, "COMPLETE", [], "fail")], ["held_up"]),
    "has never given a result": (
        [check(1, "FAIL", ["t"]) | {"job": named("check", facets=typed("DBT", "TEST"))}],
        ["held_up"],
    ),
    "is only a reader": ([check(1, "COMPLETE", ["t"]), check(2, "FAIL", [])], []),
}


@pytest.mark.parametrize(("events", "expected"), CHECKS.values(), ids=CHECKS)
def test_a_check_that(scene, events, expected):
    def ask():
        return faults(scene), [step.job.name for step in scene.queries.plan(NAMESPACE, "t").steps]

    steps = ["check"] if expected in (["failing"], ["held_up"]) else []
    assert told(scene, [load(0), *events], ask)[0] == (expected, steps)


def compared(at, status, tables="tu"):
    return check(at, "COMPLETE" if status == "pass" else "FAIL", list(tables), status)


COMPARED = [load(0), wrote("other", 0, [], ["u"]), wrote("report", 1, ["u"], ["v"]), compared(2, "fail")]


def test_a_check_that_reads_two_tables_is_one_incident_and_one_step(scene):
    def ask():
        [incident] = scene.queries.incidents().items
        plans = [[step.job.name for step in scene.queries.plan(NAMESPACE, name).steps] for name in "tuv"]
        return brief([incident]), incident.owners, plans, [faults(scene, name)[0] for name in "tuv"]

    owners = "".join(f'[[dataset]]\nname = "{name}"\nowners = ["team-{name}"]\n' for name in "tu")
    (incidents, owners, plans, found), news = told(scene, COMPARED, ask, policies=owners)
    assert (incidents, owners) == ([("quality", "t", ["u", "v"])], ["team-t", "team-u"])
    assert (plans, found) == ([["check"], ["check"], ["check", "report"]], ["failing", "failing", "held_up"])
    assert news == [("opened", "quality", "t")]
    scene.policies(oracle.POLICIES)
    scene.go_to(100)
    assert oracle.compare(list(Queries(scene.store, oracle.AT).export()), oracle.expected(COMPARED)) == []
    scene.policies("# none")
    assert scene.at(101, compared(101, "pass")) == []
    assert [one.subject.name for one in scene.queries.incidents(since=minute(0)).items] == ["t"]


@pytest.mark.parametrize(
    "event",
    [
        compared(3, "pass", "t"),
        {"eventTime": minute(3).isoformat(), "dataset": named("t", facets={"runfold_retired": {}})},
    ],
)
def test_the_other_table_of_a_check_has_the_incident_once_the_first_has_none(scene, event):
    found, _ = told(scene, [*COMPARED, event], lambda: brief(scene.queries.incidents().items))
    assert found == [("quality", "u", ["v"])]


def check_in(dag, at, status, sql, expected):
    test = {"test": {"tests": [{"name": "check", "status": status, "expected": expected}]}}
    kind = "COMPLETE" if status == "pass" else "FAIL"
    return run_event(dag, kind, at, f"{dag}.check", ["t"], [], test, sql and {"sql": {"query": sql}})


COUNT = "SELECT count(*) FROM t WHERE at < '2026-03-0{0}T0{0}:00:00' AND region = 'eu' AND n > 5 -- run {0}"
SUCCESSORS = {
    "the same check on another day": (COUNT.format(2), ">= 1000", []),
    "a check that says nothing of itself": (None, None, []),
    "another text": (COUNT.format(1).replace("eu", "us"), ">= 1000", ["failing"]),
    "another number": (COUNT.format(1).replace("5", "6"), ">= 1000", ["failing"]),
    "other SQL": ("SELECT max(refund) FROM t", ">= 1000", ["failing"]),
    "another expected value": (COUNT.format(2), "<= 9000", ["failing"]),
}


@pytest.mark.parametrize(("sql", "value", "expected"), SUCCESSORS.values(), ids=SUCCESSORS)
def test_a_new_workflows_task_of_the_same_name_passes_with(scene, sql, value, expected):
    events = [load(0), check_in("old", 1, "fail", COUNT.format(1), ">= 1000"), check_in("new", 2, "pass", sql, value)]
    assert told(scene, events, lambda: faults(scene))[0] == expected
    scene.policies(oracle.POLICIES)
    scene.go_to(100)
    assert oracle.compare(list(Queries(scene.store, oracle.AT).export()), oracle.expected(events)) == []


def test_one_run_of_a_mapped_check_does_not_clear_another(scene):
    def shard(index, at, status):
        event = check(at, "COMPLETE" if status == "pass" else "FAIL", ["t"], status)
        airflow = {"task": {"task_id": "check"}, "taskInstance": {"map_index": index, "try_number": 1}}
        event["run"]["facets"] |= under(f"day {at // 10}", "dag") | {"airflow": airflow}
        return event

    events = [load(0), shard(0, 1, "fail"), shard(1, 2, "pass"), asserting("audit", "COMPLETE", 3, True)]
    assert told(scene, events, lambda: faults(scene))[0] == ["held_up"]
    assert scene.at(12, shard(0, 11, "pass")) == []


def as_the_oracle_has_it(scene, events):
    scene.policies(oracle.POLICIES)
    scene.go_to(scene.now + 100)
    return oracle.compare(list(Queries(scene.store, oracle.AT).export()), oracle.expected(events)) == []


THRESHOLDS = {
    "is under it": ([(">10", "3")], ["warnings"]),
    "is on it": ([("> 10", "10")], ["warnings"]),
    "reaches it": ([(">=10", "10")], ["failing"]),
    "is over it": ([(">10", "11")], ["failing"]),
    "has the default": ([("0", "3")], ["failing"]),
    "has one that is no number": ([("> (select 10)", "3")], ["failing"]),
    "broke, and so counted nothing": ([(">10", "0")], ["failing"]),
    "is under it beside one that fails": ([(">10", "3"), ("0", "1")], ["failing", "warnings"]),
}


@pytest.mark.parametrize(("counts", "expected"), THRESHOLDS.values(), ids=THRESHOLDS)
def test_a_dbt_test_with_an_error_threshold_that(scene, counts, expected):
    results = [
        {"name": f"rows {number}", "success": False, "severity": "error", "expected": threshold, "actual": count}
        for number, (threshold, count) in enumerate(counts)
    ]
    table = named("t", inputFacets={"dataQualityAssertions": {"assertions": results}})
    events = [load(0), run_event("r", "FAIL", 1, "t.test", [table], job_facets=typed("DBT", "TEST"))]
    found, news = told(scene, events, lambda: faults(scene))
    assert (found, news) == (expected, [("opened", "quality", "t")] if "failing" in expected else [])
    assert as_the_oracle_has_it(scene, events)


@pytest.mark.parametrize(("count", "expected"), [("3", []), ("30", ["failed"])])
def test_a_singular_dbt_test_fails_only_over_its_threshold(scene, count, expected):
    event = check(1, "COMPLETE", [], "fail", severity="error", expected=">10", actual=count)
    event["job"]["facets"] = typed("DBT", "TEST")
    assert [one.kind for one in scene.at(2, event)] == expected
    assert as_the_oracle_has_it(scene, [event])


def test_a_mapped_run_that_names_nothing_holds_up_what_its_index_last_wrote(scene):
    def shard(day, index, kind, outputs):
        airflow = {"task": {"task_id": "load"}, "taskInstance": {"map_index": index, "try_number": 1}}
        facets = under(f"day {day}", "dag") | {"airflow": airflow}
        return run_event(f"{day}.{index}", kind, 10 * day + index, "load", [], outputs, facets)

    # Index 0 fails on two days, so the last day with a success is not enough. The table `gone` has left the list.
    events = [shard(0, 0, "COMPLETE", ["t"]), shard(0, 1, "COMPLETE", ["u"]), shard(0, 2, "COMPLETE", ["gone"])]
    for day in (1, 2):
        events += [shard(day, 0, "FAIL", []), shard(day, 1, "COMPLETE", ["u"])]
    assert told(scene, events, lambda: (faults(scene), faults(scene, "gone")))[0] == (["held_up"], [])
    assert [step.job.name for step in scene.queries.plan(NAMESPACE, "t").steps] == ["load"]
    assert as_the_oracle_has_it(scene, events)


LAKE = "s3://lake"


def by_path(day, **facets):
    return {"namespace": LAKE, "name": f"t/dt={day}" if day else "t", "inputFacets": facets}


def by_subset(day, **facets):
    subset = {"inputCondition": {"type": "partition", "partitions": [{"identifier": f"dt={day}"}]}}
    return by_path(None, **facets, **({"subset": subset} if day else {}))


RETESTS = {
    "the next day": ([2], ["failing"]),
    "the same day, and then the next": ([1, 2], []),
    "the whole table, and then the next day": ([None, 2], []),
}


@pytest.mark.parametrize("part", [by_path, by_subset])
@pytest.mark.parametrize(("passes", "expected"), RETESTS.values(), ids=RETESTS)
def test_a_partition_fails_a_check_that_then_passes_on(scene, part, passes, expected):
    def tested(day, at, success):
        results = {"assertions": [{"name": "rows", "success": success}]}
        return wrote("check", at, [part(day, dataQualityAssertions=results)], [])

    def ask():
        checks = (scene.queries.check(LAKE, "t", partition=one) for one in ("dt=1", "dt=2", None))
        return [[fault.kind for fault in one.faults] for one in checks], scene.queries.incidents().items

    events = [wrote("load", 0, [], [by_path(1), by_path(2)]), tested(1, 1, False)]
    events += [tested(day, at, True) for at, day in enumerate(passes, 2)]
    assert told(scene, events, ask)[0] == ([expected, [], []], [])
    assert [one.since for one in scene.at(10, tested(2, 10, False))] == [minute(10)]


def check_of_day(day, at, status, kind=None):
    event = check(at, kind or ("COMPLETE" if status == "pass" else "FAIL"), ["t"], status)
    event["run"]["facets"]["nominalTime"] = {"nominalStartTime": f"2026-02-{day:02}T00:00:00Z"}
    return event


@pytest.mark.parametrize("status", ["pass", "warn"])
def test_a_backfill_that_passes_a_check_does_not_clear_a_later_day(scene, status):
    events = [load(0), check_of_day(20, 1, "fail"), check_of_day(2, 2, status, "COMPLETE")]
    assert told(scene, events, lambda: brief(scene.queries.incidents().items))[0] == [("failed", "check", ["t"])]
    assert scene.at(3, check_of_day(20, 3, "pass")) == []


def test_a_rerun_that_reports_its_pass_before_it_ends_opens_no_incident(scene):
    rerun = [check_of_day(20, 2, "pass", "START"), run_event("check@2", "COMPLETE", 3, "check")]
    found, news = told(scene, [load(0), check_of_day(20, 1, "fail"), *rerun], lambda: faults(scene))
    assert (found, news) == ([], [("opened", "quality", "t"), ("resolved", "quality", "t")])


def test_a_backfill_does_not_bring_back_a_failed_check_that_was_resolved(scene):
    [incident] = scene.at(2, load(0), check_of_day(20, 1, "fail"))
    scene.queries.resolve(incident.id)
    assert scene.at(4, check_of_day(2, 3, "pass")) == []


STARTED = run_event("r", "START", 5, "load", [], ["t"])
REJECTED = run_event("r", "FAILED", 6, "load", [], ["t"])
FAILED_TEST = check(6, "FAILED", ["t"], "fail")
AS_MODEL = typed("DBT", "MODEL")


def asserting(job, kind, at, success):
    results = {"dataQualityAssertions": {"assertions": [{"name": "rows", "success": success}]}}
    return run_event(f"{job}@{at}", kind, at, job, [named("t", inputFacets=results)])


def linked_to_t(path):
    return named(path, facets={"symlinks": {"identifiers": [named("t", type="TABLE")]}})


def mapped(index, kind, at, attempt=1):
    airflow = {"task": {"task_id": "load"}, "taskInstance": {"map_index": index, "try_number": attempt}}
    return run_event(f"{index}.{attempt}", kind, at, "load", [], ["t"], under("d", "dag") | {"airflow": airflow})


def for_day(number, kind, at):
    period = {"nominalTime": {"nominalStartTime": f"2026-02-{number:02}T00:00:00Z"}}
    return run_event(f"day {number}", kind, at, "load", [], ["t"], period)


def submitted(at, ending, writes):
    """A task starts an application, which may write the table."""
    below = [wrote("app", at + 0.5, [], ["t"], facets=under(f"s{at}", "submit"))] if writes else []
    return [run_event(f"s{at}", "START", at, "submit"), *below, run_event(f"s{at}", ending, at + 1, "submit")]


LOST_SHARD = [mapped(0, "START", 4), mapped(1, "START", 5), mapped(0, "FAILED", 6), mapped(1, "COMPLETE", 7)]
LOST_DAY = [for_day(20, "START", 5), for_day(20, "FAILED", 6)]
LOST_COPY = [run_event("r", "START", 5, "old", ["a"], ["t"]), run_event("r", "FAILED", 6, "old", ["a"], ["t"])]
LOST_TASK = [*submitted(1, "COMPLETE", True), *submitted(5, "FAILED", False)]

REJECTS = {
    "and a sibling's write": (LOST_SHARD, ["rejected"]),
    "and a retry": ([*LOST_SHARD, mapped(0, "COMPLETE", 8, attempt=2)], []),
    "and a backfill": ([*LOST_DAY, for_day(2, "COMPLETE", 7)], ["rejected"]),
    "and the next day, then a backfill": ([*LOST_DAY, for_day(21, "COMPLETE", 7), for_day(2, "COMPLETE", 8)], []),
    "and another reject that is made good": (
        [REJECTED, run_event("next", "BEGIN", 7, "load", [], ["t"]), run_event("next", "ABORT", 8, "load")],
        ["rejected"],
    ),
    "and its work redone by a renamed job": ([*LOST_COPY, wrote("new", 7, ["a"], ["t"])], []),
    "and a load from another source": ([*LOST_COPY, wrote("new", 7, ["b"], ["t"])], ["rejected"]),
    "of the task above its writer": (LOST_TASK, ["rejected"]),
    "of the task above its writer, which runs again": ([*LOST_TASK, *submitted(7, "COMPLETE", True)], []),
    "of a task under which it was written": (submitted(5, "FAILED", True), []),
    "that names the table": ([REJECTED], ["rejected"]),
    "that names only its job": ([run_event("r", "FAILED", 6, "load")], ["rejected"]),
    "that has no job": ([STARTED, run_event("r", "FAIL", 6) | {"job": None}], ["rejected"]),
    "of another job": ([run_event("r", "FAILED", 6, "other", ["t"])], []),
    "and another loader's write": ([REJECTED, wrote("other", 7, [], ["t"])], ["rejected"]),
    "and its run's success": ([STARTED, REJECTED, run_event("r", "COMPLETE", 7, "load")], ["rejected"]),
    "and its job's next write": ([REJECTED, load(7)], []),
    "that is sent again, corrected": ([REJECTED, run_event("r", "FAIL", 6, "load")], ["held_up"]),
    "that was only a start": ([run_event("r", "BEGIN", 5, "load"), run_event("r", "COMPLETE", 6, "load")], []),
    "of a new writer": ([run_event("r", "FAILED", 6, "new", [], ["t"])], ["rejected"]),
    "of a new writer, and another's write": ([run_event("r", "FAILED", 6, "new", [], ["t"]), load(7)], ["rejected"]),
    "of a new writer that writes later": (
        [run_event("r", "FAILED", 6, "new", [], ["t"]), wrote("new", 7, [], ["t"])],
        [],
    ),
    "of a new writer, with a broken input": ([wrote("new", 6, [], ["t"]) | {"inputs": [7]}], ["rejected"]),
    "of a new writer of the table's folder": (
        [run_event("r", "FAILED", 6, "new", [], [linked_to_t("/t")])],
        ["rejected"],
    ),
    "of a job that goes by another name, which writes later": (
        [run_event("r", "FAILED", 6, "t.build.run", [], ["t"], None, AS_MODEL), wrote("t", 7, [], ["t"])],
        [],
    ),
    "of a first test": ([FAILED_TEST], ["rejected"]),
    "of a first assertion": ([asserting("audit", "DONE", 6, False)], ["rejected"]),
    "of a known test that names nothing": ([check(1, "COMPLETE", ["t"], "pass"), check(6, "FAILED", [])], ["rejected"]),
    "of a test, and a later write": ([FAILED_TEST, load(7)], ["rejected"]),
    "of a test, and another job's pass": ([FAILED_TEST, asserting("audit", "COMPLETE", 7, True)], ["rejected"]),
    "of a test whose job goes on to another table": ([FAILED_TEST, check(7, "COMPLETE", ["u"], "pass")], ["rejected"]),
    "of a test that passes later": ([FAILED_TEST, check(7, "COMPLETE", ["t"], "pass")], []),
    "of a test that is sent again, corrected": ([FAILED_TEST, check(6, "FAIL", ["t"], "fail")], ["failing"]),
    "of a test of another table": ([check(6, "FAILED", ["u"], "fail")], []),
}


@pytest.mark.parametrize(("events", "expected"), REJECTS.values(), ids=REJECTS)
def test_a_rejected_event(scene, events, expected):
    def ask():
        reasons = {reason for step in scene.queries.plan(NAMESPACE, "t").steps for reason in step.reasons}
        return faults(scene), "rejected" in reasons

    assert told(scene, [load(0), *events], ask, 10)[0] == (expected, "rejected" in expected)


@pytest.mark.parametrize("event", [wrote("new", 6, [], ["t"]), asserting("audit", "COMPLETE", 6, False)])
def test_a_first_event_that_was_cut_short_fails_the_check(scene, event):
    scene.at(10, load(0))
    assert deliver(scene.store, json.dumps(event | {"producer": "a long address"}).encode()[:-9])
    assert faults(scene) == ["rejected"]


def test_an_event_that_was_cut_short_fails_the_check_even_after_a_rebuild(monkeypatch, tmp_path):
    with Store.open(Settings(data_dir=tmp_path)) as store:
        scene = Scene(store, monkeypatch)
        scene.at(10, load(0), STARTED)
        deliver(store, json.dumps(REJECTED).encode()[:-20])
        rebuild(store, lambda *_: None)
        [cause] = scene.queries.why(NAMESPACE, "t").causes
        assert (faults(scene), cause.kind, cause.subject.name, cause.run_id) == (["rejected"], "rejected", "load", "r")


def test_impact_says_where_it_had_to_stop(scene):
    source = named("t", facets={"schema": {"fields": [{"name": "rate"}]}})
    unparsed = {"extractionError": {"failedTasks": 1}}
    scene.at(5, wrote("model", 1, [source], ["mart"]), wrote("export", 2, ["mart"], [], facets=unparsed))
    [model] = scene.queries.impact("dataset", NAMESPACE, "t", column="rate").items
    assert "no column lineage follows it into mart" in model.stopped
    assert [one.name for one in scene.queries.impact("dataset", NAMESPACE, "t").items if one.stopped] == ["export"]
