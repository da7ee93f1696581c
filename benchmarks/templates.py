"""Events shaped like those of Airflow, dbt and Spark: the facets that Runfold keeps, amid the bulk that it skips."""

from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache

from msgspec import Raw
from msgspec.json import decode, encode

from benchmarks.estate import AIRFLOW, DBT, NAMESPACES, SPARK, Task, Workflow

_SOURCE = "https://github.com/OpenLineage/OpenLineage/tree/1.40.0/integration/"
_PRODUCERS = {producer: _SOURCE + producer for producer in (AIRFLOW, DBT, SPARK)}
_ENGINES = {AIRFLOW: ("Airflow", "3.1.0"), DBT: ("dbt", "1.10.4"), SPARK: ("spark", "3.5.6")}
_COLUMNS = ("id", "created_at", "amount", "country", "status", "customer_id", "quantity", "channel")
_TYPES = ("bigint", "timestamp", "decimal(18,2)", "varchar")
_TRACE = '  File "/opt/pipelines/lib/warehouse.py", line 214, in execute\n    return cursor.execute(statement)\n' * 16


@dataclass(slots=True)
class Run:
    id: str
    workflow: Workflow
    started: float
    task: Task | None = None
    parent: "Run | None" = None
    attempt: int = 1
    map_index: int = -1
    revision: int = 0


def timestamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


def job_name(workflow, task=None):
    if task is None:
        return f"dbt-run-{workflow.name}" if workflow.producer == DBT else workflow.name
    return f"{workflow.name}.{task.name}{'.test' if task.is_test else ''}"


def event(run, event_type, at):
    """One run event, as bytes."""
    producer = run.workflow.producer
    run_facets, job_facets, inputs, outputs = _DIALECTS[producer](run, event_type)
    run_facets["processing_engine"] = _engine(producer)
    if run.parent:
        named = {"run": {"runId": run.parent.id}, "job": {"namespace": producer, "name": job_name(run.workflow)}}
        run_facets["parent"] = _facet(producer, "ParentRun", **named, root=named)
    if event_type == "FAIL":
        problem = {"message": "connection to the warehouse timed out", "programmingLanguage": "python"}
        run_facets["errorMessage"] = _facet(producer, "ErrorMessageRun", **problem, stackTrace=_TRACE)
    return encode(
        {
            "eventTime": timestamp(at),
            "eventType": event_type,
            "inputs": inputs,
            "job": {"namespace": producer, "name": job_name(run.workflow, run.task), "facets": job_facets},
            "outputs": outputs,
            "producer": _PRODUCERS[producer],
            "run": {"runId": run.id, "facets": run_facets},
            "schemaURL": "https://openlineage.io/spec/2-0-2/OpenLineage.json#/$defs/RunEvent",
        }
    )


def _facet(producer, kind, /, **fields):
    schema = f"https://openlineage.io/spec/facets/1-0-1/{kind}Facet.json#/$defs/{kind}Facet"
    return {"_producer": _PRODUCERS[producer], "_schemaURL": schema, **fields}


def _fixed(build):
    """Encode a part of an event once, however often it is sent."""
    return cache(lambda *arguments: Raw(encode(build(*arguments))))


@_fixed
def _engine(producer):
    name, version = _ENGINES[producer]
    return _facet(producer, "ProcessingEngineRun", name=name, version=version, openlineageAdapterVersion="1.40.0")


@_fixed
def _job_type(producer, kind):
    processing = "NONE" if kind == "APPLICATION" else "BATCH"
    return _facet(producer, "JobTypeJob", processingType=processing, integration=producer.upper(), jobType=kind)


@_fixed
def _tags(producer):
    tag = {"key": "openlineage_client_version", "value": "1.40.0", "source": "OPENLINEAGE_CLIENT"}
    return _facet(producer, "TagsRun", tags=[tag])


def _columns(table):
    return [_COLUMNS[number % 8] + ("" if number < 8 else f"_{number}") for number in range(table.width)]


def _query(run):
    sources = " natural join ".join(table.name for table in run.task.inputs) or "unnest(sequence(1, 100))"
    return f"select {', '.join(_columns((run.task.outputs or run.task.inputs)[0]))} from {sources} -- r{run.revision}"


@_fixed
def _dataset_facets(producer, table, source=None):
    """`source` is the table that an output's columns come from."""
    facets = {}
    # Producers say nothing about many sources, and most Airflow operators about any table.
    unknown = ".raw." in table.name and table.width % 2 == 0
    if not unknown and (producer != AIRFLOW or table.width % 3 == 0):
        fields = [{"name": name, "type": _TYPES[number % 4]} for number, name in enumerate(_columns(table))]
        facets["schema"] = _facet(producer, "SchemaDataset", fields=fields)
        if source:
            origin = {"namespace": source.namespace, "name": source.name}
            lineage = {name: {"inputFields": [{**origin, "field": name}]} for name in _columns(table)}
            facets["columnLineage"] = _facet(producer, "ColumnLineageDataset", fields=lineage)
    if producer != AIRFLOW and not unknown:
        facets["dataSource"] = _facet(producer, "DatasourceDataset", name=table.namespace, uri=table.namespace)
    if producer == DBT and ".raw." not in table.name:
        facets["dbt_model"] = _facet(producer, "Dataset", config={"materialized": "table", "access": "protected"})
    return facets


@_fixed
def _spark_facets(table, source=None):
    link = {"namespace": table.namespace, "name": table.name, "type": "TABLE"}
    facets = {"symlinks": _facet(SPARK, "SymlinksDataset", identifiers=[link])}
    if source:
        facets["lifecycleStateChange"] = _facet(SPARK, "LifecycleStateChangeDataset", lifecycleStateChange="OVERWRITE")
    return facets | decode(_dataset_facets(SPARK, table, source))


def dataset_name(producer, table):
    if producer == SPARK and table.namespace == NAMESPACES[SPARK]:  # It names the folder, and links that to the table.
        return {"namespace": "hdfs://lake:8020", "name": "/warehouse/" + table.name.replace(".", "/")}
    return {"namespace": table.namespace, "name": table.name}


def _dataset(producer, table, source=None):
    name = dataset_name(producer, table)
    linked = name["name"] != table.name
    return name | {"facets": _spark_facets(table, source) if linked else _dataset_facets(producer, table, source)}


def _datasets(run, counted=False):
    producer, task = run.workflow.producer, run.task
    inputs = [_dataset(producer, table) for table in task.inputs]
    outputs = [_dataset(producer, table, task.inputs[0] if task.inputs else None) for table in task.outputs]
    if counted and outputs:
        rows = int(run.id[-4:], 16)
        statistics = _facet(producer, "OutputStatisticsOutputDataset", rowCount=rows, size=rows * 96)
        outputs[0]["outputFacets"] = {"outputStatistics": statistics}
    return inputs, outputs


@cache
def _operator(workflow, task):
    switches = ("depends_on_past", "ignore_first_depends_on_past", "multiple_outputs", "wait_for_downstream")
    properties = dict.fromkeys(switches, False) | {
        "task_id": task.name,
        "retries": 1,
        "mapped": bool(task.mapped),
        "owner": workflow.team,
        "operator_class": "PythonOperator",
        "operator_class_path": "airflow.providers.standard.operators.python.PythonOperator",
        "inlets": str([table.name for table in task.inputs]),
        "outlets": str([table.name for table in task.outputs]),
        "executor_config": {},
        "priority_weight": 1,
        "queue": "default",
        "trigger_rule": "all_success",
    }
    return Raw(encode(properties))


@_fixed
def _dag_structure(workflow):
    look = {"operator": "airflow.providers.standard.operators.python.PythonOperator", "ui_color": "#ffefeb"}
    look |= {"emits_ol_events": True, "is_setup": False, "is_teardown": False, "downstream_task_ids": []}
    return _facet(AIRFLOW, "Job", taskGroups={}, tasks={t.name: {**look, "ui_label": t.name} for t in workflow.tasks})


def _airflow(run, event_type):
    workflow, task = run.workflow, run.task
    began = timestamp((run.parent or run).started)
    context = {
        "dag": {"dag_id": workflow.name, "fileloc": f"/opt/dags/{workflow.name}.py", "owner": workflow.team},
        "dagRun": {"dag_id": workflow.name, "run_id": f"scheduled__{began}", "run_type": "scheduled", "conf": {}},
    }
    context["dag"] |= {"start_date": "2024-01-01T00:00:00+00:00", "tags": "[]", "timetable_summary": "@hourly"}
    context["dagRun"] |= {"start_date": began, "data_interval_start": began, "data_interval_end": began}
    run_facets = {"tags": _tags(AIRFLOW)}
    job_facets = {
        "jobType": _job_type(AIRFLOW, "TASK" if task else "DAG"),
        "ownership": _facet(AIRFLOW, "OwnershipJob", owners=[{"name": workflow.team}]),
    }
    if event_type == "START":
        run_facets["nominalTime"] = _facet(AIRFLOW, "NominalTimeRun", nominalStartTime=began, nominalEndTime=began)
    if task is None:
        run_facets["airflowDagRun"] = _facet(AIRFLOW, "Run", **context)
        if event_type == "START":
            job_facets["airflow"] = _dag_structure(workflow)
        else:
            states = {task.name: "success" for task in workflow.tasks}
            outcome = "failed" if event_type == "FAIL" else "success"
            run_facets["airflowState"] = _facet(AIRFLOW, "Run", dagRunState=outcome, tasksState=states)
        return run_facets, job_facets, [], []
    log = f"https://airflow.example.com/dags/{workflow.name}/runs/{began}/tasks/{task.name}?try_number={run.attempt}"
    instance = {"try_number": run.attempt, "log_url": log} | ({"map_index": run.map_index} if task.mapped else {})
    operator = _operator(workflow, task)
    run_facets["airflow"] = _facet(AIRFLOW, "Run", **context, task=operator, taskInstance=instance, taskUuid=run.id)
    unknown = [{"name": "PythonOperator", "properties": operator, "type": "operator"}]
    run_facets["unknownSourceAttribute"] = _facet(AIRFLOW, "Run", unknownItems=unknown)
    job_facets["sourceCode"] = _facet(AIRFLOW, "SourceCodeJob", language="python", sourceCode=f"run({_query(run)!r})")
    return run_facets, job_facets, *(_datasets(run) if event_type == "COMPLETE" else ([], []))


def _dbt(run, event_type):
    workflow, task = run.workflow, run.task
    project = {"profile_name": workflow.team, "project_name": workflow.name, "project_version": "1.0"}
    run_facets = {
        "dbt_run": _facet(DBT, "DbtRunRun", invocation_id=(run.parent or run).id, dbt_runtime="core", **project),
        "dbt_version": _facet(DBT, "DbtVersionRun", version=_ENGINES[DBT][1]),
        "tags": _tags(DBT),
    }
    if task is None:
        return run_facets, {"jobType": _job_type(DBT, "JOB")}, [], []
    node = {"unique_id": f"model.{workflow.name}.{task.name}", "original_file_path": f"models/{task.name}.sql"}
    job_facets = {
        "jobType": _job_type(DBT, "TEST" if task.is_test else "MODEL"),
        "dbt_node": _facet(DBT, "Job", **node),
    }
    if not task.is_test:
        job_facets["sql"] = _facet(DBT, "SQLJob", query=_query(run))
        return run_facets, job_facets, *_datasets(run, counted=event_type == "COMPLETE")
    tested = {"namespace": task.inputs[0].namespace, "name": task.inputs[0].name}
    if event_type != "START":
        passed = event_type == "COMPLETE"
        result = {"column": "id", "severity": "error", "success": passed, "actual": str(int(not passed))}
        results = [{"assertion": kind, "name": f"{kind}_{task.name}", **result} for kind in ("unique", "not_null")]
        quality = {"dataQualityAssertions": _facet(DBT, "DataQualityAssertionsDataset", assertions=results)}
        tested |= {"facets": quality, "inputFacets": quality}
    return run_facets, job_facets, [tested], []


@_fixed
def _logical_plan(task):
    package = "org.apache.spark.sql.catalyst"
    reference = {"class": f"{package}.expressions.AttributeReference", "num-children": 0, "nullable": True}
    plan = [
        {
            "class": f"{package}.plans.logical.Project",
            "num-children": 1,
            "projectList": [
                [{**reference, "name": name, "dataType": "string", "metadata": {}, "exprId": {"id": number}}]
                for number, name in enumerate(_columns(table))
            ],
        }
        for table in (*task.inputs, *task.outputs)
    ]
    return _facet(SPARK, "Run", plan=plan)


def _spark(run, event_type):
    workflow, task = run.workflow, run.task
    run_facets = {
        "spark_properties": _facet(SPARK, "Run", properties={"spark.master": "yarn", "spark.app.name": workflow.name}),
        "environment-properties": _facet(SPARK, "Run", **{"environment-properties": {}}),
    }
    job_facets = {"jobType": _job_type(SPARK, "SQL_JOB" if task else "APPLICATION")}
    if task is None:
        details = {"master": "yarn", "appName": workflow.name, "applicationId": f"application_{int(run.started)}_0001"}
        details |= {"deployMode": "cluster", "driverHost": "edge-1", "userName": workflow.team}
        run_facets["spark_applicationDetails"] = _facet(SPARK, "Run", **details)
        return run_facets, job_facets, [], []
    if len(workflow.name) % 4 == 0:  # Some clusters leave this large facet on.
        run_facets["spark.logicalPlan"] = _logical_plan(task)
    job_facets["sql"] = _facet(SPARK, "SQLJob", query=_query(run))
    return run_facets, job_facets, *_datasets(run, counted=event_type != "START")


_DIALECTS = {AIRFLOW: _airflow, DBT: _dbt, SPARK: _spark}
