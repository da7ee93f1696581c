"""Each producer's quirks, in the shapes that its own source gives them, and what a user is then told."""

import random

import pytest

from runfold.errors import NotFound
from runfold.services.queries import Queries
from runfold.spellings import without_partition
from runfold.stages.event_facts import arrival_of
from runfold.stages.names.code import code_version
from runfold.times import micros
from tests.support.folding import NAMESPACE, deliver, incoming, minute, named, run_event, under

DAY = 24 * 60
DB = "postgres://db:5432"


def kind(integration, job_type, processing="BATCH", **more):
    return {"jobType": {"processingType": processing, "integration": integration, "jobType": job_type}, **more}


def at(namespace, name, **facets):
    return {"namespace": namespace, "name": name, "facets": facets}


def told(store, events, now):
    """Deliver the events in a shuffled order, a few at a time, and ask at `now` minutes."""
    events = random.Random(len(events)).sample(events, len(events))
    size = max(1, len(events) // 12)
    for start in range(0, len(events), size):
        assert deliver(store, *events[start : start + size]) == []
    return Queries(store, minute(now))


def arrival(event):
    return arrival_of(incoming([event])[0].payload, micros(minute(9 * DAY)))


def impact(queries, type_, name, namespace=NAMESPACE):
    return [one.name for one in queries.impact(type_, namespace, name).items]


def subjects(queries):
    return sorted((one.kind, one.subject.name) for one in queries.incidents().items)


@pytest.mark.parametrize(
    ("first", "second", "is_same"),
    [
        ("load --day 2026-03-01", "load --day 2026-03-02", True),
        ("cp t_20260301T060000.csv s3://b/2026/03/01/06/", "cp t_20260302T070000.csv s3://b/2026/03/02/07/", True),
        ("load '2026-03-01 06:00:00.5+00:00'", "load '2026-04-02 07:10:00+00:00'", True),
        ("go scheduled__2026-03-01T00:00:00+00:00", "go manual__2026-03-02T09:12:01.4+00:00_LPS1NEYQ", True),
        ("ls year=2026/month=3/day=1 --at 1772323200", "ls year=2027/month=12/day=31 --at 1772409600", True),
        ("load --day 2026-03-01", "load --full --day 2026-03-02", False),
        ("load --days 7 --limit 5000", "load --days 8 --limit 5000", False),
        ("load --limit 5000", "load --limit 6000", False),
    ],
)
def test_what_airflow_renders_into_a_command_is_no_change_of_code(first, second, is_same):
    def version(command, language="bash"):
        facets = kind("AIRFLOW", "TASK", sourceCode={"language": language, "sourceCode": command})
        return code_version(arrival(run_event("r", "START", 0, job_facets=facets)).run.code)

    assert (version(first) == version(second)) is is_same
    assert version(first, "python") != version(second, "python")


@pytest.mark.parametrize(
    ("language", "index", "is_code"),
    [("bash", 0, False), ("bash", -1, True), ("bash", None, True), ("python", 0, True)],
)
def test_a_mapped_command_is_no_version_of_code(language, index, is_code):
    facets = kind("AIRFLOW", "TASK", sourceCode={"language": language, "sourceCode": "load.sh eu"})
    event = run_event("r", "START", 0, facets={"airflow": {"taskInstance": {"map_index": index}}}, job_facets=facets)
    assert (code_version(arrival(event).run.code) is not None) is is_code


def test_impact_follows_asset_schedules_and_job_dependencies(store):
    def dag_run(name, minutes, timetable, **facets):
        facets["airflowDagRun"] = {"dag": {"timetable": timetable}}
        task = f"{name}.task"
        return [
            run_event(f"{name}{minutes}", "COMPLETE", minutes, name, facets=facets, job_facets=kind("AIRFLOW", "DAG")),
            run_event(
                f"{task}{minutes}", "COMPLETE", minutes, task, [], [f"{name}_out"], under(f"{name}{minutes}", name)
            ),
        ]

    def on(uri):
        return {"asset_condition": {"__type": "asset_any", "objects": [{"__type": "asset", "uri": uri}]}}

    cron, by_asset = {"expression": "0 * * * *"}, {"job": named("load"), "dependency_type": "IMPLICIT_ASSET_DEPENDENCY"}
    before = {"jobDependencies": {"downstream": [{"job": named("notify")}]}}
    events = [
        run_event("load", "COMPLETE", 0, "load", outputs=[at(DB, "wh.raw.orders")], facets=before),
        run_event("notify", "COMPLETE", 1, "notify"),
        *dag_run("marts", 2, on("postgresql://db/wh/raw/orders")),
        *dag_run("named", 2, on("orders-ready"), jobDependencies={"upstream": [by_asset]}),
        *dag_run("called", 3, cron, **under("marts.task2", "marts.task")),
        *dag_run("moved", 2, on("postgres://db:5432/wh/raw/orders"), jobDependencies={"upstream": [by_asset]}),
        *dag_run("moved", 9, cron),
    ]
    queries = told(store, events, 10)
    downstream = ["marts", "marts.task", "marts_out", "called", "called.task", "called_out"]
    assert impact(queries, "dataset", "wh.raw.orders", DB) == downstream
    assert set(impact(queries, "job", "load")) == {
        "wh.raw.orders",
        "notify",
        "named",
        "named.task",
        "named_out",
        *downstream,
    }


def model(name, materialized="table", namespace=DB, **config):
    return at(namespace, name, dbt_model={"config": {"materialized": materialized, **config}})


@pytest.mark.parametrize(
    ("job", "output", "statistics", "rows"),
    [
        ("wh.a.shop.m", model("m", "incremental"), None, 0),
        ("wh.a.shop.m", model("m", namespace="bigquery"), {"size": 40}, 0),
        ("wh.a.shop.m", model("m"), {"rowCount": 5}, 5),
        ("wh.a.shop.m", model("m"), {}, None),
        ("wh.a.shop.m", model("m", "view"), None, None),
        ("wh.a.shop.m", model("m", namespace="duckdb://shop.db"), None, None),
        ("model.shop.m", model("m"), None, None),
    ],
)
def test_dbt_leaves_out_a_count_of_zero_only_where_it_would_have_sent_another(job, output, statistics, rows):
    output = output | {"outputFacets": {"outputStatistics": statistics}}
    event = run_event("r", "COMPLETE", 0, job, outputs=[output], job_facets=kind("DBT", "MODEL"))
    [use] = arrival(event).outputs.values()
    assert (use.rows and use.rows[1]) == rows


def test_dbt_endings_that_arrive_as_other(store):
    batches = {"incremental": {"strategy": "microbatch"}}
    nodes = {
        "reused": ("COMPLETE", model("reused", "incremental", **batches)),
        "partial": ("FAIL", model("partial", "incremental", **batches)),
        "bystander": ("FAIL", model("bystander")),
    }
    events = []
    for name, (ending, output) in nodes.items():
        events += [
            run_event(ending, type_, n, ending, job_facets=kind("DBT", "JOB"))
            for n, type_ in ((0, "START"), (3, ending))
        ]
        for minutes, type_ in ((1, "START"), (2, "OTHER")):
            events.append(
                run_event(name, type_, minutes, name, [], [output], under(ending, ending), kind("DBT", "MODEL"))
            )
    queries = told(store, events, 3 * DAY)
    assert [queries.run(name).outcome for name in nodes] == ["skipped", "failed", "skipped"]
    assert [queries.dataset(DB, name).last_write for name in nodes] == [None] * 3
    assert subjects(queries) == [("failed", "partial")]


def test_a_run_is_found_by_its_query_id_and_by_its_invocation(store):
    facets = {"dbt_run": {"invocation_id": "inv"}, "externalQuery": {"externalQueryId": "01c-7", "source": "snowflake"}}
    queries = told(store, [run_event("r", "COMPLETE", 0, facets=facets)], 1)
    assert [[run.id for run in queries.runs(external_id=id_).items] for id_ in ("inv", "01c-7")] == [["r"], ["r"]]


def application(job, day, ending=None, query_ending="COMPLETE"):
    run_id, start = f"{job}{day}", day * DAY
    own = [(start, "START"), (start + 9, ending)]
    events = [run_event(run_id, type_, n, job, job_facets=kind("SPARK", "APPLICATION")) for n, type_ in own if type_]
    for type_ in ("START", query_ending) if query_ending else ():
        query = f"{job}.append_data.t", ["in"], [job], under(run_id, job), kind("SPARK", "SQL_JOB")
        events.append(run_event(f"{run_id}q", type_, start + 1, *query))
    return events


def test_only_habit_tells_a_job_cluster_from_a_killed_application(store):
    events = [
        *(event for day in (0, 1) for event in application("cluster", day)),
        *application("databricks_shell", 0),
        *application("killed", 0, "COMPLETE"),
        *(event for day in (1, 2) for event in application("killed", day)),
        *application("first", 0),
        *application("hung", 0),
        *application("hung", 1, query_ending="RUNNING"),
        *application("idle", 0),
        *application("idle", 1, query_ending=None),
    ]
    expected = [("silent", name) for name in ("first", "hung.append_data.t", "idle", "killed")]
    assert subjects(told(store, events, 5 * DAY)) == expected


def test_a_delta_merge_that_names_only_its_target_is_a_write(store):
    query = kind("SPARK", "SQL_JOB")
    events = [
        run_event("load", "COMPLETE", 0, "app.append_data.t", ["in"], ["t"], job_facets=query),
        run_event("merge", "COMPLETE", 1, "app.execute_merge_into_command_edge.t", ["t"], ["t"], job_facets=query),
        run_event("tidy", "COMPLETE", 2, "app.execute_optimize_table_command.t", ["t"], ["t"], job_facets=query),
    ]
    assert told(store, events, 3).dataset(NAMESPACE, "t").last_write.run_id == "merge"


def test_flink_table_names_join_no_topics_but_a_catalogs_name_still_counts(store):
    def linked(namespace, name, table, catalog):
        return at(namespace, name, symlinks={"identifiers": [{"namespace": catalog, "name": table, "type": "TABLE"}]})

    kafka, facets = "kafka://broker:9092", kind("FLINK", "JOB", "STREAMING")
    lake = linked("s3://lake", "clicks", "web.clicks", "hive://ms")
    events = [
        run_event(job, "RUNNING", 0, job, [linked(kafka, job, "hive.tmp.src", kafka)], outputs, job_facets=facets)
        for job, outputs in (("clicks", [lake]), ("payments", []))
    ]
    assert impact(told(store, events, 1), "dataset", "clicks", kafka) == ["clicks", "web.clicks"]


def test_dagster_assets_of_one_run_have_their_own_outcomes(store):
    def asset(name, type_, minutes, inputs=()):
        producer = "https://github.com/OpenLineage/OpenLineage/tree/0.2.1/integration/dagster"
        return run_event("shared", type_, minutes, name, inputs, [name]) | {"producer": producer}

    events = [asset(name, "START", 0) for name in "abc"]
    queries = told(
        store, [*events, asset("a", "COMPLETE", 1), asset("b", "COMPLETE", 2, ["a"]), asset("c", "FAIL", 3)], 4
    )
    outcomes = {run.job.name: run.outcome for run in queries.runs(external_id="shared").items}
    assert outcomes == {"a": "succeeded", "b": "succeeded", "c": "failed"}
    assert queries.dataset(NAMESPACE, "b").changes == []
    assert subjects(queries) == [("failed", "c")]

    queries = told(store, [asset("d", "FAIL", 3, ["c"]), asset("e", "FAIL", 3, ["x"]), asset("c", "FAIL", 3)], 4)
    assert subjects(queries) == [("failed", "c")]
    assert all("held_up" in [fault.kind for fault in queries.check(NAMESPACE, name).faults] for name in "cde")


def test_prefect_tasks_of_one_name_in_two_flows_are_two_jobs(store):
    def task(flow, name, type_, minutes, **facets):
        facets["parentRun"] = under(flow, flow)["parent"]
        return run_event(flow + name, type_, minutes, name, facets=facets, job_facets=kind("Prefect", "TASK"))

    after_load = {"upstream": [{"job": named("load")}]}
    events = [task("eu", "load", "FAIL", 0), task("us", "load", "COMPLETE", 1)]
    queries = told(store, [*events, task("us", "send", "COMPLETE", 2, jobDependencies=after_load)], 3)
    assert subjects(queries) == [("failed", "eu.load")]
    assert (impact(queries, "job", "us.load"), impact(queries, "job", "eu.load")) == (["us.send"], [])


def test_a_sqlmesh_model_that_completes_with_no_duration_has_failed(store):
    def model(name, **execution):
        event = run_event(name, "COMPLETE", 0, name, outputs=[name], facets={"sqlmesh_execution": execution})
        return event | {"producer": "sqlmesh-openlineage"}

    queries = told(store, [model("orders"), model("customers", durationMs=0)], 1)
    assert subjects(queries) == [("failed", "orders")]
    assert [queries.check(NAMESPACE, name).passed for name in ("orders", "customers")] == [False, True]


@pytest.mark.parametrize(
    ("name", "dataset", "partition"),
    [
        ("p.web.events_20260301", "p.web.events_*", "20260301"),
        ("p.web.ga_sessions20260301", "p.web.ga_sessions*", "20260301"),
        ("p.web.events_202603*", "p.web.events_*", ""),
        ("p.web.orders$20260301", "p.web.orders", "20260301"),
        ("p.web.events_*", "p.web.events_*", None),
        ("p.web.store_12345678", "p.web.store_12345678", None),
        ("p.web.id_120260301", "p.web.id_120260301", None),
        ("p.web_20260301.t", "p.web_20260301.t", None),
    ],
)
def test_bigquery_shards_are_partitions(name, dataset, partition):
    assert without_partition(f"bigquery\0{name}") == (f"bigquery\0{dataset}", partition)
    assert without_partition(f"{DB}\0{name}") == (f"{DB}\0{name}", None)


def test_a_new_shard_makes_the_readers_of_every_shard_stale_and_no_others(store):
    def table(name):
        return at("bigquery", f"p.web.{name}")

    events = [
        run_event("day1", "COMPLETE", 0, "export", outputs=[table("events_20260301")]),
        run_event("all", "COMPLETE", 1, "all", [table("events_*")], [table("sessions")]),
        run_event("one", "COMPLETE", 1, "one", [table("events_20260301")], [table("first_day")]),
        run_event("day2", "COMPLETE", 2, "export", outputs=[table("events_20260302")]),
    ]
    queries = told(store, events, 3)
    changes = [queries.dataset("bigquery", f"p.web.{name}").changes for name in ("sessions", "first_day")]
    assert changes == [["upstream_data_changed"], []]
    with pytest.raises(NotFound):
        queries.dataset("bigquery", "p.web.events")
