"""An incident ends when the trouble does, and recovery never pages."""

import pytest

from tests.stages.incidents.scenes import brief, told, typed, wrote
from tests.support.folding import NAMESPACE, minute, named, run_event, under

AS_DAG, AS_TASK, AS_QUERY = typed("AIRFLOW", "DAG"), typed("AIRFLOW", "TASK"), typed("SPARK", "SQL_JOB")


def failed(job, at, inputs=(), outputs=(), **more):
    return run_event(f"{job}@{at}", "FAIL", at, job, inputs, outputs, **more)


def for_day(day):
    return {"facets": {"nominalTime": {"nominalStartTime": f"2026-02-{day:02}T00:00:00Z"}}}


def day(name, number):
    condition = {"type": "partition", "partitions": [{"identifier": f"day={number}"}]}
    return named(name, outputFacets={"subset": {"outputCondition": condition}})


def dag_run(run_id, kind, at, dag="dag", **states):
    facets = {"airflowDagRun": {"dagRun": {"run_id": "monday"}}}
    return run_event(
        run_id, kind, at, dag, [], [], facets | ({"airflowState": {"tasksState": states}} if states else {}), AS_DAG
    )


def task(name, kind, at, inputs=(), outputs=(), attempt=1, of="one", dag="dag", **facets):
    airflow = {"task": {"task_id": name, "retries": 0}, "taskInstance": {"try_number": attempt}}
    facets |= under(of, dag) | {"airflow": airflow}
    return run_event(f"{of}.{name}.{attempt}", kind, at, f"{dag}.{name}", inputs, outputs, facets, AS_TASK)


def query(name, kind, at, inputs=(), outputs=()):
    return run_event(f"{name}@{at}", kind, at, name, inputs, outputs, under("cluster", "shell"), AS_QUERY)


def checked(table, success):
    return named(table, facets={"dataQualityAssertions": {"assertions": [{"name": "rows", "success": success}]}})


def one_off(name, kind, at, inputs=(), outputs=()):
    return run_event(name, kind, at, name, inputs, outputs, None, typed("TRINO", "QUERY"))


def with_sql(event, text):
    return event | {"job": event["job"] | {"facets": (event["job"]["facets"] or {}) | {"sql": {"query": text}}}}


def merge(target, kind, at, cluster):
    """An Iceberg MERGE, which lists no output, and so has a job that is named after no table."""
    event = run_event(target, kind, at, "shell.replace_data", ["s.a", target], [], under(cluster, "shell"), AS_QUERY)
    return with_sql(event, f"MERGE INTO {target} USING s.a ON 1 = 1 WHEN MATCHED THEN DELETE")


def on_cluster(name, kind, at, inputs, outputs):
    """A shared Databricks cluster starts, and runs one query."""
    start = run_event(f"c{at}", "START", at, "databricks_shell", job_facets=typed("SPARK", "APPLICATION"))
    return [start, run_event(f"q{at}", kind, at, name, inputs, outputs, under(f"c{at}", "databricks_shell"), AS_QUERY)]


def stream(job, kind, at):
    return run_event(job, kind, at, job, ["a"], ["b"], None, typed("FLINK", "JOB", "STREAMING"))


def application(at, *queries):
    """A Spark application completes, as it says even after a crash. Each query is an ending and a table."""
    run_id, as_application = f"app@{at}", typed("SPARK", "APPLICATION")
    return [
        *(
            run_event(f"{table}@{at}", kind, at, f"app.insert.{table}", ["a"], [table], under(run_id, "app"), AS_QUERY)
            for kind, table in queries
        ),
        run_event(run_id, "COMPLETE", at + 1, "app", job_facets=as_application),
    ]


def watcher(kind, at, outputs=()):
    event = task("watcher", kind, at, [], outputs)
    event["run"]["facets"]["airflow"]["task"]["trigger_rule"] = "one_failed"
    return event


def trino(number, kind, text, table="l.m.b"):
    return with_sql(one_off(f"20260301_000000_0000{number}_abcde", kind, number, [], [table]), text)


def subjects(scene):
    return [one.subject.name for one in scene.queries.incidents().items]


BROKEN_DAG = [
    dag_run("one", "START", 0),
    task("load", "FAIL", 1, ["a"], ["b"]),
    dag_run("one", "FAIL", 2, load="failed", publish="upstream_failed"),
]
CLEARED = [*BROKEN_DAG, dag_run("two", "START", 3), task("load", "START", 4, ["a"], ["b"], 2, "two")]
MARKED = run_event("one.load.1", "COMPLETE", 3, "dag.load", facets=under("one", "dag"), job_facets=AS_TASK)
UNDER_A_TASK = [
    task("submit", "START", 0),
    run_event(
        "app", "START", 1, "app", facets=under("one.submit.1", "dag.submit"), job_facets=typed("SPARK", "APPLICATION")
    ),
    run_event("q", "FAIL", 2, "app.insert", ["a"], ["b"], under("app", "app"), AS_QUERY),
    task("submit", "FAIL", 3),
]

LOADED, FAILED_NEXT = wrote("eu", 0, ["a"], ["b"]), failed("eu", 2, ["a"], ["b"])
AS_MODEL = {"job_facets": typed("DBT", "MODEL")}
STOPPED_BY_A_SENSOR = [
    task("load", "COMPLETE", 0, ["a"], ["b"], of="earlier"),
    task("wait", "FAIL", 1),
    dag_run("one", "FAIL", 2, wait="failed", load="upstream_failed"),
]

ENDS = {
    "by other work on what a sensor stopped": [*STOPPED_BY_A_SENSOR, wrote("renamed.load", 3, ["a"], ["b"])],
    "with the watcher that it set off": [
        task("load", "FAIL", 1, ["a"], ["b"]),
        watcher("FAIL", 2),
        dag_run("one", "FAIL", 3, load="failed", watcher="failed"),
        task("load", "COMPLETE", 4, ["a"], ["b"], 2),
    ],
    "by a run that had no need of a watcher": [
        watcher("FAIL", 1, ["errors"]),
        dag_run("two", "COMPLETE", 3, watcher="skipped"),
    ],
    "by an application that runs the query again": [*application(1, ("FAIL", "b")), *application(3, ("COMPLETE", "b"))],
    "by an application that writes the next day's table": [
        *application(1, ("FAIL", "b_20260301")),
        *application(3, ("COMPLETE", "b_20260302")),
    ],
    "by a job that is run only after failures": [
        LOADED,
        FAILED_NEXT,
        failed("eu", 3, ["a"], ["b"]),
        run_event("repair@4", "START", 4, "repair"),
        wrote("repair", 5, ["a"], ["b"]) | {"run": {"runId": "repair@4"}},
        wrote("repair", -9, ["a"], ["b"]),
    ],
    "by a model that has been built by hand before": [
        LOADED,
        wrote("model", 1, ["a"], ["b"], **AS_MODEL),
        FAILED_NEXT,
        wrote("model", 3, ["a"], ["b"], **AS_MODEL),
    ],
    "of a merge with no source, by the same merge": [
        query("one.execute_merge_into_command.b", "FAIL", 1, ["b"], ["b"]),
        query("two.execute_merge_into_command.b", "COMPLETE", 2, ["b"], ["b"]),
    ],
    "by another job": [failed("old", 1, ["a"], ["b"]), wrote("new", 2, ["a"], ["b"])],
    "whose event names nothing": [wrote("old", 0, ["a"], ["b"]), failed("old", 1), wrote("new", 2, ["a"], ["b"])],
    "by two jobs between them": [
        failed("old", 1, ["a"], ["b", "c"]),
        wrote("x", 2, ["a"], ["b"]),
        wrote("y", 3, ["a"], ["c"]),
    ],
    "for a later period": [failed("old", 1, ["a"], ["b"], **for_day(2)), wrote("new", 2, ["a"], ["b"], **for_day(3))],
    "with no sources, in a renamed DAG": [failed("v1.load", 1, [], ["b"]), wrote("v2.load", 2, [], ["b"])],
    "on a shared cluster": [query("insert", "FAIL", 1, ["a"], ["b"]), query("insert", "COMPLETE", 2, ["a"], ["b"])],
    "on a later shared cluster": [
        *on_cluster("insert", "FAIL", 1, ["a"], ["b"]),
        *on_cluster("insert", "COMPLETE", 2, ["a"], ["b"]),
    ],
    "by a later one-off query": [one_off("q1", "FAIL", 1, ["a"], ["b"]), one_off("q2", "COMPLETE", 2, ["a"], ["b"])],
    "of a read that the cluster outlived": [query("show", "FAIL", 1, ["a"]), query("count", "COMPLETE", 20, ["c"])],
    "by the same check, renamed": [
        failed("v1.check", 1, [checked("b", False)]),
        wrote("v2.check", 2, [checked("b", True)], []),
    ],
    "of a check that named no table, by dbt": [
        wrote("dag.test", 0, [checked("b", True)], []),
        failed("dag.test", 1),
        wrote("b.test", 2, [checked("b", True)], [], job_facets=typed("DBT", "TEST")),
    ],
    "outside its workflow": [*BROKEN_DAG, wrote("by hand", 3, ["a"], ["b"])],
    "when it is cleared": [*CLEARED, task("load", "COMPLETE", 5, ["a"], ["b"], 2, "two")],
    "when it is marked a success": [*BROKEN_DAG, MARKED],
    "when its DAG run's end is corrected": [
        *BROKEN_DAG,
        dag_run("one", "COMPLETE", 2, load="success", publish="success"),
    ],
}
LASTS = {
    "if what a sensor stopped is loaded from elsewhere": (
        "dag.wait",
        [*STOPPED_BY_A_SENSOR, wrote("other.load", 3, ["other"], ["b"])],
    ),
    "if a later application never reaches the query": (
        "app.insert.b",
        [*application(1, ("FAIL", "b")), *application(3), *application(5, ("COMPLETE", "other"))],
    ),
    "of a stream, after a batch catches up": (
        "eu",
        [stream("eu", "RUNNING", 0), stream("eu", "FAIL", 1), wrote("catch up", 2, ["a"], ["b"])],
    ),
    "beside a stream that it ran with": (
        "eu",
        [stream("eu", "RUNNING", 0), stream("us", "RUNNING", 1), stream("eu", "FAIL", 30), stream("us", "RUNNING", 31)],
    ),
    "after another statement on its table": (
        "insert.l.m.b",
        [trino(1, "FAIL", "INSERT INTO l.m.b VALUES (1)"), trino(2, "COMPLETE", "DELETE FROM l.m.b")],
    ),
    "after another loader from the same source": (
        "eu",
        [LOADED, wrote("us", 1, ["a"], ["b"]), FAILED_NEXT, wrote("us", 3, ["a"], ["b"])],
    ),
    "after its table is created like its source": (
        "eu",
        [FAILED_NEXT, with_sql(wrote("ddl", 3, ["a"], ["b"]), "CREATE TABLE IF NOT EXISTS b (LIKE a)")],
    ),
    "after another command on its table": (
        "shell.execute_merge_into_command.b",
        [
            query("shell.execute_merge_into_command.b", "FAIL", 1, ["b"], ["b"]),
            query("shell.execute_optimize_table_command.b", "COMPLETE", 2, ["b"], ["b"]),
        ],
    ),
    "after its job merges into another table": (
        "shell.replace_data",
        [merge("s.b", "FAIL", 1, "first"), merge("s.c", "COMPLETE", 2, "second")],
    ),
    "after a later shared cluster stops": (
        "insert",
        [
            run_event("c1", "START", 0, "databricks_shell", job_facets=typed("SPARK", "APPLICATION")),
            failed("insert", 1, ["a"], ["b"], facets=under("c1", "databricks_shell"), job_facets=AS_QUERY),
            wrote("databricks_shell", 2, [], [], job_facets=typed("SPARK", "APPLICATION")),
        ],
    ),
    "after a later shared cluster loads its table from elsewhere": (
        "insert",
        [*on_cluster("insert", "FAIL", 1, ["a"], ["b"]), *on_cluster("insert", "COMPLETE", 2, ["other"], ["b"])],
    ),
    "after a later shared cluster loads another partition": (
        "insert",
        [
            *on_cluster("insert", "FAIL", 1, ["a"], [day("b", 1)]),
            *on_cluster("insert", "COMPLETE", 2, ["a"], [day("b", 2)]),
        ],
    ),
    "after another loader": ("eu", [failed("eu", 1, ["a"], ["b"]), wrote("us", 2, ["other"], ["b"])]),
    "after a loader that reads more": ("eu", [failed("eu", 1, ["a"], ["b"]), wrote("us", 2, ["a", "other"], ["b"])]),
    "after a known loader with no sources": (
        "eu.load",
        [wrote("us.load", 0, [], ["b"]), failed("eu.load", 1, [], ["b"]), wrote("us.load", 2, [], ["b"])],
    ),
    "with one output left": ("old", [failed("old", 1, ["a"], ["b", "c"]), wrote("new", 2, ["a"], ["b"])]),
    "after an earlier period": (
        "old",
        [failed("old", 1, ["a"], ["b"], **for_day(2)), wrote("new", 2, ["a"], ["b"], **for_day(1))],
    ),
    "after another partition": (
        "insert",
        [query("insert", "FAIL", 1, ["a"], [day("b", 1)]), query("insert", "COMPLETE", 2, ["a"], [day("b", 2)])],
    ),
    "after another task of its run": (
        "dag.eu",
        [task("eu", "FAIL", 1, ["a"], ["b"]), task("us", "COMPLETE", 2, ["a"], ["b"])],
    ),
    "after another check with its name": (
        "b",
        [failed("dag.strict", 1, [checked("b", False)]), wrote("dag.lax", 2, [checked("b", True)], [])],
    ),
    "while it is rerun": ("dag.load", CLEARED),
    "if it fails again": (
        "dag.load",
        [*CLEARED, task("load", "FAIL", 5, ["a"], ["b"], 2, "two"), dag_run("two", "FAIL", 6, load="failed")],
    ),
    "if a query's job comes back": (
        "report",
        [one_off("report", "FAIL", 1), one_off("report", "FAIL", 2) | {"run": {"runId": "2"}}],
    ),
}


@pytest.mark.parametrize("events", ENDS.values(), ids=ENDS)
def test_a_failure_opens_once_and_ends(scene, events):
    found, news = told(scene, events, lambda: subjects(scene))
    assert (found, [what for what, *_ in news]) == ([], ["opened", "resolved"])


@pytest.mark.parametrize(("subject", "events"), LASTS.values(), ids=LASTS)
def test_a_failure_opens_once_and_lasts(scene, subject, events):
    found, news = told(scene, events, lambda: subjects(scene))
    assert (found, [what for what, *_ in news]) == ([subject], ["opened"])


SOURCES = {"their own": (["a"], ["other"]), "the same": (["a"], ["a"]), "none": ([], []), "one's only": ([], ["a"])}


@pytest.mark.parametrize("lifecycle", [None, "OVERWRITE"])
@pytest.mark.parametrize("names_its_table", [True, False])
@pytest.mark.parametrize(("eu", "us"), SOURCES.values(), ids=SOURCES)
def test_one_loaders_success_hides_nothing_of_anothers_failure(scene, eu, us, names_its_table, lifecycle):
    table = named("b", facets=lifecycle and {"lifecycleStateChange": {"lifecycleStateChange": lifecycle}})
    failure = failed("eu.load", 3, eu, [table]) if names_its_table else failed("eu.load", 3)
    events = [wrote("eu.load", 0, eu, [table]), wrote("us.load", 1, us, [table]), failure]

    def ask():
        faults = [fault.kind for fault in scene.queries.check(NAMESPACE, "b").faults]
        causes = [(cause.kind, cause.subject.name) for cause in scene.queries.why(NAMESPACE, "b").causes]
        return faults, causes, brief(scene.queries.incidents().items)

    answer, news = told(scene, [*events, wrote("us.load", 4, us, [table]), wrote("us.load", 5, us, [table])], ask)
    assert answer == (["held_up"], [("failed", "eu.load")], [("failed", "eu.load", ["b"])])
    assert news == [("opened", "failed", "eu.load")]
    scene.at(6, wrote("eu.load", 6, eu, [table]))
    assert ask() == ([], [], [])


def test_a_failure_that_arrives_with_its_remedy_or_in_passing_is_never_announced(scene):
    assert scene.at(5, *ENDS["by another job"], one_off("typo", "FAIL", 3)) == []
    assert scene.news() == []
    assert scene.queries.job(NAMESPACE, "old").open_failure is None
    assert scene.at(9_999, one_off("lost", "START", 4)) == []


def test_a_failed_select_on_a_shared_cluster_is_no_incident_though_nothing_follows_it(scene):
    events = on_cluster("databricks_shell.collect_limit", "FAIL", 1, ["a"], [])
    assert told(scene, events, lambda: subjects(scene), now=600) == ([], [])


def test_a_statement_that_succeeds_in_another_catalog_leaves_its_failure_open(scene):
    text = "INSERT INTO m.b VALUES (1)"
    events = [trino(1, "COMPLETE", text), trino(2, "FAIL", text), trino(3, "COMPLETE", text, "dev.m.b")]
    faults, _ = told(scene, events, lambda: [one.kind for one in scene.queries.check(NAMESPACE, "l.m.b").faults])
    assert faults == ["held_up"]
    assert scene.at(4, trino(4, "COMPLETE", text)) == []


def test_queries_that_share_a_job_each_hold_up_their_own_table(scene):
    def held_up():
        return {one.name for incident in scene.queries.incidents().items for one in incident.holds_up}

    events = [merge(table, "FAIL", at, table) for at, table in enumerate(["s.p", "s.q", "s.r"])]
    assert told(scene, events, held_up)[0] == {"s.p", "s.q", "s.r"}
    scene.at(4, merge("s.q", "COMPLETE", 4, "again") | {"run": {"runId": "redone"}})
    assert {"s.p", "s.r"} <= held_up()
    scene.at(5, merge("s.p", "COMPLETE", 5, "again") | {"run": {"runId": "redone too"}})
    assert "s.q" not in held_up()


def test_a_failure_that_stopped_other_work_is_in_the_history_until_that_was_done(scene):
    scene.at(9, *ENDS["by other work on what a sensor stopped"])
    [past] = scene.queries.incidents(since=minute(0)).items
    assert (past.subject.name, past.ended_at) == ("dag.wait", minute(3))


@pytest.mark.parametrize(("source", "expected"), [("a", []), ("other", ["dag.load"])])
def test_a_plan_lists_a_stopped_task_only_until_its_work_is_redone(scene, source, expected):
    def ask():
        return [step.job.name for step in scene.queries.plan(NAMESPACE, "b").steps]

    events = [*STOPPED_BY_A_SENSOR, task("wait", "COMPLETE", 3, of="two"), wrote("by hand", 4, [source], ["b"])]
    assert told(scene, events, ask)[0] == expected


def test_a_failure_comes_back_if_the_run_that_redid_it_proves_to_have_failed(scene):
    assert scene.at(5, *ENDS["by another job"]) == []
    assert sorted(one.subject.name for one in scene.at(6, failed("new", 2))) == ["new", "old"]


def test_a_workflow_answers_for_what_no_task_does(scene):
    recovered = [
        task("load", "FAIL", 1),
        task("load", "COMPLETE", 2, attempt=2),
        dag_run("one", "FAIL", 3, load="success"),
    ]
    assert [one.subject.name for one in scene.at(5, *recovered)] == ["dag"]


def test_a_task_answers_for_its_statements_and_its_application(scene):
    statement = run_event(
        "s", "FAIL", 5, "dag.store.query.1", [], ["c"], under("one.store.1", "dag.store"), typed("AIRFLOW", "QUERY")
    )
    events = [*UNDER_A_TASK, task("store", "FAIL", 4, errorMessage={"message": "bad rate"}), statement]

    def ask():
        plans = [[step.job.name for step in scene.queries.plan(NAMESPACE, name).steps] for name in "bc"]
        errors = [cause.error for cause in scene.queries.why(NAMESPACE, "c").causes]
        return brief(scene.queries.incidents().items), plans, errors

    assert told(scene, events, ask)[0] == (
        [("failed", "dag.store", ["c"]), ("failed", "dag.submit", ["b"])],
        [["dag.submit"], ["dag.store"]],
        ["bad rate"],
    )


def test_a_failed_check_reaches_the_owners_of_its_table_and_of_its_job(scene):
    def owned(owner):
        return {"ownership": {"owners": [{"name": owner}]}}

    scene.at(5, wrote("load", 0, [], [named("b", facets=owned("data"))]))
    found = scene.at(5, failed("check", 1, [checked("b", False), checked("c", False)], job_facets=owned("billing")))
    assert {one.subject.name: one.owners for one in found} == {"b": ["data", "billing"], "c": ["billing"]}


SILENCES = {
    "a renamed job": ([run_event("lost", "START", 0, "old", ["a"], ["b"])], wrote("new", 2_001, ["a"], ["b"])),
    "a rerun on its cluster": (
        [query("insert", "START", 0, ["a"], ["b"])],
        query("insert", "COMPLETE", 2_001, ["a"], ["b"]),
    ),
    "a renamed stream": ([stream("old", "RUNNING", at) for at in range(5)], stream("new", "RUNNING", 2_001)),
}


@pytest.mark.parametrize(("lost", "remedy"), SILENCES.values(), ids=SILENCES)
def test_a_silence_ends_when_the_work_is_redone(scene, lost, remedy):
    found = scene.at(2_000, *lost, wrote("another loader", 1_999, ["other"], ["b"]))
    assert [one.kind for one in found] == ["silent"]
    assert scene.at(2_001, remedy) == []
    assert scene.queries.check(NAMESPACE, "b")
    assert scene.queries.plan(NAMESPACE, "b").steps == scene.queries.why(NAMESPACE, "b").causes == []
    assert [one.kind for one in scene.queries.incidents(since="7d").items] == ["silent"]


def test_another_loader_is_known_by_a_run_that_arrives_late(scene):
    earlier, later = wrote("us", -9, ["a"], ["b"]), wrote("us", 3, ["a"], ["b"])
    assert scene.at(5, earlier, LOADED, FAILED_NEXT, later) == []
    assert brief(scene.at(5, wrote("us", 1, ["a"], ["b"]))) == [("failed", "eu", ["b"])]


def test_a_check_operator_that_fails_with_no_result_holds_up_the_table_that_it_read(scene):
    def check(kind, at):
        facets = {"airflow": {"task": {"task_id": "check", "operator_class": "SQLValueCheckOperator"}}}
        return run_event(f"check@{at}", kind, at, "dag.check", ["b"], [], facets, AS_TASK)

    assert brief(scene.at(5, LOADED, check("FAIL", 1))) == [("failed", "dag.check", ["b"])]
    assert scene.at(5, check("COMPLETE", 2)) == []


def test_a_streams_failure_dates_from_when_it_failed(scene):
    def stream(run_id, kind, at):
        return run_event(run_id, kind, at, "stream", [], ["a"], None, typed("FLINK", "JOB", "STREAMING"))

    events = [stream("long", "RUNNING", 0), stream("trial", "RUNNING", 1), stream("trial", "COMPLETE", 2)]
    events += [wrote("report", 500, ["a"], ["b"]), stream("long", "FAIL", 900)]
    [found], _ = told(scene, events, lambda: scene.queries.incidents().items)
    assert (found.since, brief([found])) == (minute(900), [("failed", "stream", ["a", "b"])])
    assert scene.at(902, stream("next", "RUNNING", 901)) == []


def test_a_plan_follows_the_tasks_and_goes_through_each_failed_check(scene):
    events = [
        task("wait", "COMPLETE", 1, of="good"),
        task("z_load", "COMPLETE", 2, [], ["b"], of="good"),
        task("check", "COMPLETE", 3, [checked("b", True)], of="good"),
        task("y_dims", "COMPLETE", 4, [], ["d"], of="good"),
        task("publish", "COMPLETE", 5, [], ["b"], of="good"),
        task("a_extra", "COMPLETE", 6, [], ["c"], of="good"),
        wrote("report", 7, ["b", "c", "d"], ["e"]),
    ]
    unstarted = dict.fromkeys(["y_dims", "publish", "a_extra"], "upstream_failed")
    events += [
        task("check", "FAIL", 11, [checked("b", False)]),
        dag_run("one", "FAIL", 12, check="failed", **unstarted),
    ]

    def steps(name="e"):
        return [(step.job.name, *step.reasons) for step in scene.queries.plan(NAMESPACE, name).steps]

    assert [job for job, *_ in told(scene, events, steps)[0]] == [
        "dag.check",
        "dag.y_dims",
        "dag.publish",
        "dag.a_extra",
        "report",
    ]
    assert steps("c")[0] == ("dag.check", "failing")


def test_plan_and_impact_see_what_a_failed_task_that_writes_nothing_holds_up(scene):
    events = task("load", "COMPLETE", 0, [], ["b"], of="good"), task("wait", "FAIL", 1)
    scene.at(5, *events, dag_run("one", "FAIL", 2, wait="failed", load="upstream_failed"))
    assert [step.job.name for step in scene.queries.plan(NAMESPACE, "b").steps] == ["dag.wait", "dag.load"]
    assert [one.name for one in scene.queries.impact("job", NAMESPACE, "dag.wait").items] == ["dag.load", "b"]


def test_a_failure_is_seen_from_any_height(scene):
    runs = [
        run_event(f"r{n}", "COMPLETE", 1, f"j{n}", facets=under(f"r{n - 1}", f"j{n - 1}") if n else None)
        for n in range(230)
    ]
    scene.at(5, *runs[100:], failed("leaf", 1, facets=under("r229", "j229")))
    assert [one.subject.name for one in scene.at(5, *runs[:100])] == ["leaf"]
    assert scene.queries.run("r0").outcome == "partly_failed"
