"""Airflow: tries, mapped tasks, skips, cleared DAG runs and triggered DAGs."""

from typing import Any

from runfold.events.producers.dialect import Dialect, Meaning
from runfold.events.secrets import without_secrets
from runfold.events.wire import Event, Int64, Wire
from runfold.rules.runs import WORKFLOW, Report

_TASK_REPORT, _DAG_RUN_REPORT, _STATE_REPORT = 30, 31, 32


class DagRun(Wire):
    run_id: str | None = None
    triggering_user_name: str | None = None


class Task(Wire):
    task_id: str | None = None
    retries: Int64 | None = None


class TaskInstance(Wire):
    try_number: Int64 | None = None
    map_index: Int64 | None = None
    log_url: str | None = None


class DagRunFacet(Wire):
    dagRun: DagRun | None = None


class TaskFacet(DagRunFacet):
    task: Task | None = None
    taskInstance: TaskInstance | None = None


class StateFacet(Wire):
    tasksState: dict[str, str | None] | None = None


def _task_report(facet: TaskFacet) -> Report:
    dag_run, task, instance = facet.dagRun or DagRun(), facet.task or Task(), facet.taskInstance or TaskInstance()
    return Report(
        dag_run.run_id,
        dag_run.triggering_user_name,
        instance.try_number,
        instance.map_index,
        task.retries,
        task.task_id,
        instance.log_url and without_secrets(instance.log_url),
    )


def _dag_run_report(facet: DagRunFacet) -> Report:
    """Clearing tasks starts a new run with only those tasks, under the same `run_id`."""
    dag_run = facet.dagRun or DagRun()
    return Report(dag_run.run_id, dag_run.triggering_user_name, execution=dag_run.run_id)


def _state_report(facet: StateFacet) -> Report:
    """A skipped task sends COMPLETE with its outputs. Only its DAG run tells the truth."""
    states = facet.tasksState or {}
    return Report(
        skipped_tasks=tuple(sorted(task for task, state in states.items() if state == "skipped")),
        unstarted_tasks=tuple(sorted(task for task, state in states.items() if state == "upstream_failed")),
    )


def _interpret(event: Event, meaning: Meaning) -> None:
    job_type = event.job and event.job.facets and event.job.facets.jobType
    if job_type and job_type.jobType == "DAG":
        meaning.role = WORKFLOW
    facets: Any = event.run and event.run.facets
    if facets is None:
        return
    if facets.airflow is not None:
        meaning.reports[_TASK_REPORT] = (meaning.at, _task_report(facets.airflow))
    if facets.airflowDagRun is not None:
        meaning.reports[_DAG_RUN_REPORT] = (meaning.at, _dag_run_report(facets.airflowDagRun))
    if facets.airflowState is not None:
        meaning.reports[_STATE_REPORT] = (meaning.at, _state_report(facets.airflowState))


DIALECT = Dialect(_interpret, {"airflow": TaskFacet, "airflowDagRun": DagRunFacet, "airflowState": StateFacet})
