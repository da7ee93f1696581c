"""Stories in the dialects of Airflow, dbt and Spark."""

from tests.oracle.script import link, name, saying

TASK_STATES = ["success", "success", "success", "failed", "failed", "skipped", "upstream_failed", "upstream_failed"]
STACK_TRACE = "SparkException" + "\n\tat Task.run(Task.scala:1)" * 80 + "\nCaused by: full\n\t... 9 more"


def airflow(script):
    """A DAG's runs, which may be cleared and run again, be backfills, or be triggered by another run."""
    dag = name(f"{script.prefix}-airflow", script.choice(["shop", "shop", "callee"]))
    wirings = {task_id: script.wiring() for task_id in ("load", "clean", "report")}
    dag_run = None
    for _ in range(script.choice([1, 2, 2])):
        if dag_run and script.chance(0.6):
            dag_run = dag_run | {"clear_number": 1}
        else:
            dag_run = {
                "run_id": script.choice(["r1", "r2", "r3", "r4", "backfill__1"]),
                "run_type": script.choice(["scheduled"] * 4 + ["backfill"]),
                "triggering_user_name": script.choice(["ann", None]),
            }
            tries, period = {}, script.period(script.randint(1, 2)) if script.chance(0.7) else {}
        run_id, run = script.run_id(), {"airflowDagRun": {"dagRun": dag_run}} | period
        if script.cast and script.chance(0.3):
            run["parent"] = link(*script.choice(script.cast))
        facets = {"jobType": {"processingType": "BATCH", "integration": "AIRFLOW", "jobType": "DAG"}}
        task_ids = script.sample(list(wirings), script.choice([1, 2, 3]))
        if script.chance(0.9):
            script.run_event(
                "START", run_id, dag, run, facets | {"airflow": {"tasks": {each: {} for each in task_ids}}}
            )
        for task_id in task_ids[:2]:
            for index in script.choice([[None], [None], [-1], [0, 1]]):
                task_tries(script, link(run_id, dag), dag_run, task_id, index, wirings[task_id], tries)
        for kind in script.choice([["COMPLETE"], ["COMPLETE"], ["FAIL"], ["COMPLETE", "FAIL"], []]):
            states = {task_id: script.choice(TASK_STATES) for task_id in task_ids}
            script.run_event(kind, run_id, dag, run | {"airflowState": {"tasksState": states}}, facets)


def task_tries(script, parent, dag_run, task_id, index, wiring, tries):
    job = parent["job"] | {"name": f"{parent['job']['name']}.{task_id}"}
    facets = {"jobType": {"processingType": "BATCH", "integration": "AIRFLOW", "jobType": "TASK"}} | script.code()
    key = (task_id, -1 if index is None else index)
    for ending in script.choice(
        [["COMPLETE"], ["COMPLETE"], ["FAIL"], ["FAIL", "COMPLETE"], ["FAIL", "FAIL"], ["RUNNING"]]
    ):
        run_id, tries[key] = script.run_id(), tries.get(key, 0) + 1
        details = {
            "task": {"task_id": task_id, "retries": script.choice([0, 1, 1, None])},
            "taskInstance": {"try_number": tries[key], "map_index": index, "log_url": f"http://airflow/{task_id}"},
            "dagRun": dag_run,
        }
        inputs, outputs = script.wiring() if script.chance(0.2) else wiring
        for kind in ["START", ending][script.chance(0.2) :]:
            run = {"parent": parent, "airflow": details}
            script.run_event(kind, run_id, job, run, facets, **script.dress(inputs, outputs))
        if script.chance(0.2):
            child = (script.run_id(), job | {"name": f"{task_id}-query"}, {"parent": link(run_id, job)})
            script.run_event(ending, *child, inputs=inputs, outputs=script.some(outputs, 1))
        script.cast.append((run_id, job))


def dbt(script):
    """Invocations over a chain of tables, views and incremental models."""
    models = [name(f"{script.prefix}-warehouse", f"m{number}") for number in range(4)]
    kinds = [script.choice(["table", "view", "view", "incremental"]) for _ in models]
    sources = [[script.choice(script.datasets)]] + [[model, *script.some(models, 1)] for model in models[:-1]]
    project = name(f"{script.prefix}-dbt", "dbt-run-shop")
    for _ in range(script.randint(1, 2)):
        run_id = script.run_id()
        invocation = {"dbt_run": {"invocation_id": f"invocation-{script.run_count}"}}
        script.run_event("START", run_id, project, invocation, dbt_type("JOB"))
        run, build = invocation | {"parent": link(run_id, project)}, script.chance(0.5)
        for index in sorted(script.sample(range(4), script.randint(1, 4))):
            dbt_model(script, run, build, models[index], kinds[index], sources[index])
            if script.chance(0.45):
                dbt_test(script, run, build, models[index])
        ending = script.choice(["COMPLETE", "COMPLETE", "FAIL", "RUNNING"])
        script.run_event(ending, run_id, project, invocation, dbt_type("JOB"))


def dbt_type(job_type, integration="DBT"):
    return {"jobType": {"processingType": "BATCH", "integration": integration, "jobType": job_type}}


def dbt_model(script, run, build, model, kind, inputs):
    run_id, job = script.run_id(), name(f"{script.prefix}-dbt", model["name"] + ".build.run" * build)
    facets = dbt_type("MODEL") | {"sql": {"query": script.choice(["select 1", "select 1", "select 2"])}}
    output = model | {"facets": {"dbt_model": {"config": {"materialized": kind}}}}
    script.run_event("START", run_id, job, run, facets, inputs, [output])
    if script.chance(0.25):
        statement = (script.run_id(), job | {"name": f"{model['name']}.sql.1"})
        integration = script.choice(["DBT", "DBT", None, "SPARK"])
        parent = script.choice([{"parent": link(run_id, job)}] * 5 + [{}])
        ending, datasets = script.choice(["COMPLETE", "COMPLETE", "FAIL"]), script.choice([(), script.wiring()])
        script.run_event(ending, *statement, parent, dbt_type("SQL", integration), *datasets)
        if script.chance(0.4):
            script.run_event("COMPLETE", script.run_id(), script.choice(script.jobs), {"parent": link(*statement)})
    ending = script.choice(["COMPLETE"] * 5 + ["FAIL"])
    script.run_event(ending, run_id, job, run, facets, inputs, [output] if ending == "COMPLETE" else [])


def dbt_test(script, run, build, model):
    job = name(f"{script.prefix}-dbt", model["name"] + (".build.test" if build else ".test"))
    checked = model | {script.choice(["facets", "inputFacets"]): {"dataQualityAssertions": script.assertions()}}
    audit = model | {"name": "audit", "facets": {"dbt_model": {"config": {"materialized": "test"}}}}
    ending = script.choice(["COMPLETE", "FAIL", "FAIL", "ABORT"])
    script.run_event(ending, script.run_id(), job, run, dbt_type("TEST"), [checked], script.some([audit], 1))
    release = script.choice(["1.46.0", "1.47.0", "1.54.0"])
    script.events[-1]["producer"] = f"https://github.com/OpenLineage/OpenLineage/tree/{release}/integration/dbt"


def spark(script):
    """An application's queries. It may be another run's task, and may be stopped with some still open."""
    app = (script.run_id(), name(f"{script.prefix}-spark", "app"))
    run = {"parent": link(*script.choice(script.cast))} if script.cast and script.chance(0.3) else {}
    script.run_event("START", *app, run, spark_type("APPLICATION", "NONE"))
    for _ in range(script.randint(2, 3)):
        script.choice([spark_insert, spark_command, spark_create_as, spark_echo, micro_batches])(script, app)
    if script.chance(0.85):
        script.run_event("COMPLETE", *app, run, spark_type("APPLICATION", "NONE"))


def spark_type(job_type="SQL_JOB", processing="BATCH"):
    return {"jobType": {"processingType": processing, "integration": "SPARK", "jobType": job_type}}


def spark_query(script, app, text, inputs, outputs, facets=None, during=None, details=None):
    run_id, job = script.run_id(), app[1] | {"name": f"app.{text}"}
    endings = [["COMPLETE"]] * 4 + [["FAIL", "COMPLETE"], ["FAIL", "COMPLETE"], ["FAIL", "START", "COMPLETE"], []]
    for kind in ["START", *["RUNNING"] * bool(details), *script.choice(endings)]:
        run = {"parent": link(*app)} | (details if kind == "RUNNING" else {})
        if kind == "FAIL":
            run["spark.exception"] = {"message": script.choice(["bad row", None]), "stackTrace": STACK_TRACE}
        script.run_event(kind, run_id, job, run, facets or spark_type(), inputs, outputs)
        if during:
            during = during()


def spark_insert(script, app):
    path = script.datasets[4]
    places = [f"{path['namespace']}/{each}" for each in script.sample(["daily/x/d1", "daily/x/d2", "other/d1"], 2)]
    subset = {"subset": {"outputCondition": {"type": "location", "locations": places[: script.randint(1, 2)]}}}
    output = script.choice([script.table(), path | {"outputFacets": subset}, spark_table(script)])
    spark_query(script, app, "insert", [script.choice(script.datasets)], [output | {"facets": saying("OVERWRITE")}])


def spark_table(script, folder="shop.db"):
    return name(f"{script.prefix}-lake", f"/wh/{folder}/t")


def spark_command(script, app):
    if script.chance(0.3):
        spark_query(
            script, app, "drop_table", [], [spark_table(script, "shop.db/shop.db") | {"facets": saying("DROP")}]
        )
        return
    commands = ["create_table.t", "execute_create_table_command.t", "append_data.default_cache_iceberg_1f"]
    command = script.choice([*commands, "create_table.loader", "append_data.t"])
    spark_query(script, app, command, [], [script.table() | {"facets": script.choice([{}, saying("CREATE")])}])


def spark_create_as(script, app):
    table, source = script.table(), script.datasets[0]

    def insert():
        spark_query(script, app, "insert", [source], [table])

    spark_query(script, app, "create_table_as_select", [], [table | {"facets": saying("CREATE")}], during=insert)


def spark_echo(script, app):
    table = script.table()
    if script.chance(0.5):
        spark_query(script, app, "command_result", [], [table])
    else:
        outputs = script.choice([[], [table], [script.table()]])
        spark_query(script, app, "map_partitions", [table], outputs, spark_type("RDD_JOB"))


def micro_batches(script, app):
    inputs, outputs = script.wiring()
    for batch in range(script.randint(2, 3)):
        title = script.choice(["copy\n", "copy\n", "copy\n", "other\n", "\n"])
        details = {"spark_jobDetails": {"jobDescription": f"{title}id = 7a\nrunId = 97\nbatch = {batch}"}}
        spark_query(script, app, "project", inputs, outputs, spark_type(processing="STREAMING"), details=details)
