"""Stories in the dialects of Airflow and dbt."""

from tests.oracle.script import link, name


def airflow(script):
    """A DAG run, perhaps cleared and run again, perhaps triggered by another run."""
    dag = name(f"{script.prefix}-airflow", script.choice(["shop", "shop", "callee"]))
    dag_run = {"run_id": script.choice(["r1", "r2", "r3"]), "triggering_user_name": script.choice(["ann", None])}
    wirings = {task_id: script.wiring() for task_id in ("load", "clean", "report")}
    tries = {}
    for _ in range(script.choice([1, 1, 2])):
        run_id, run = script.run_id(), {"airflowDagRun": {"dagRun": dag_run}}
        if script.cast and script.chance(0.3):
            run["parent"] = link(*script.choice(script.cast))
        facets = {"jobType": {"processingType": "BATCH", "integration": "AIRFLOW", "jobType": "DAG"}}
        if script.chance(0.9):
            script.run_event("START", run_id, dag, run, facets)
        for task_id in script.sample(list(wirings), script.randint(1, 2)):
            for index in script.choice([[None], [-1], [0, 1]]):
                task_tries(script, link(run_id, dag), dag_run, task_id, index, wirings[task_id], tries)
        for kind in script.choice([["COMPLETE"], ["COMPLETE"], ["FAIL"], ["COMPLETE", "FAIL"], []]):
            states = {
                task_id: script.choice(["success", "success", "skipped", "upstream_failed"]) for task_id in wirings
            }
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
            if script.chance(0.35):
                dbt_test(script, run, build, models[index])
        script.run_event(script.choice(["COMPLETE", "COMPLETE", "FAIL"]), run_id, project, invocation, dbt_type("JOB"))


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
        script.run_event(
            "COMPLETE", *statement, parent, dbt_type("SQL", integration), *script.choice([(), script.wiring()])
        )
        if script.chance(0.4):
            script.run_event("COMPLETE", script.run_id(), script.choice(script.jobs), {"parent": link(*statement)})
    ending = script.choice(["COMPLETE"] * 5 + ["FAIL"])
    script.run_event(ending, run_id, job, run, facets, inputs, [output] if ending == "COMPLETE" else [])


def dbt_test(script, run, build, model):
    job = name(f"{script.prefix}-dbt", model["name"] + (".build.test" if build else ".test"))
    checked = model | {script.choice(["facets", "inputFacets"]): {"dataQualityAssertions": script.assertions()}}
    audit = model | {"name": "audit", "facets": {"dbt_model": {"config": {"materialized": "test"}}}}
    ending = script.choice(["COMPLETE", "FAIL"])
    script.run_event(ending, script.run_id(), job, run, dbt_type("TEST"), [checked], script.some([audit], 1))
