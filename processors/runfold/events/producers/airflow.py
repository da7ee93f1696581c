"""Airflow: tries, mapped tasks, skips, cleared DAG runs, triggered DAGs, asset schedules and rendered commands."""

import re
from typing import Any

from msgspec import Raw

from runfold.events.meaning import WORKFLOW, Meaning, Report
from runfold.events.memo import remembered
from runfold.events.producers.airflow_assets import scheduling_datasets
from runfold.events.producers.dialect import Dialect
from runfold.events.secrets import without_secrets
from runfold.events.wire import Deletable, Event, Int64, JobFacets, Owner, Tag, Tags, Wire

_TASK_REPORT, _DAG_RUN_REPORT, _STATE_REPORT, _NAME_REPORT = 30, 31, 32, 33
_NOBODY = ("", "airflow", "***")
"""Owner names that mean nobody. Airflow masks its default owner as `***` where "airflow" is also a password."""
_QUOTED = re.compile(r"""(['"])(.*?)\1""")
# What Airflow's templates put into a command. Each may change from one run to the next.
_RENDERED = re.compile(
    r"""[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}                        # the id of a parent run
    | (?:manual|scheduled|backfill|(?:asset|dataset)_triggered)__[\w:.+-]+  # the id of a DAG run
    | (?<!\d) (?: (?:19|20)\d\d [-/_.]? (?:0[1-9]|1[0-2]) [-/_.]? [0-3]\d | [0-3]\d [-/.] [0-3]\d [-/.] 20\d\d )
      (?: [T _/-]? [0-2]\d (?:[:-]?[0-5]\d){0,2} (?:\.\d+)? (?:Z|[+-]\d\d:?\d\d)? )? (?!\d)
    | (?<!\d) (?: 20\d\d [-/]? (?:0[1-9]|1[0-2]) | 1\d{9} (?:\d{3}|\.\d+)? ) (?!\d)  # a month, or a Unix time
    | (?<![a-z]) (?: year [= ] ['"]? \d{4} | (?:month|day|hour|minute) [= ] ['"]? \d\d? ) (?!\d)""",
    re.VERBOSE,
)


class DagRun(Wire):
    run_id: str | None = None
    triggering_user_name: str | None = None
    run_type: str | None = None
    clear_number: Int64 | None = None

    def report(self) -> Report:
        is_backfill = self.run_type == "backfill" or (self.run_id or "").startswith("backfill__")
        cleared = (self.clear_number or 0) > 0
        return Report(self.run_id, self.triggering_user_name, cleared=cleared or None, backfill=is_backfill or None)


class Task(Wire):
    task_id: str | None = None
    retries: Int64 | None = None
    operator_class: str | None = None
    trigger_rule: Any = None


class TaskInstance(Wire):
    try_number: Int64 | None = None
    map_index: Int64 | None = None
    log_url: str | None = None


class Dag(Wire):
    tags: Any = None
    """A list of tags, or a string that holds Python's `repr` of such a list."""
    timetable: Raw = Raw()


class DagRunFacet(Wire):
    dag: Dag | None = None
    dagRun: DagRun | None = None


class TaskFacet(DagRunFacet):
    task: Task | None = None
    taskInstance: TaskInstance | None = None


class StateFacet(Wire):
    tasksState: dict[str, str | None] | None = None


class DagFacet(Deletable):
    tasks: dict[str, Raw] | None = None


def _task_report(facet: TaskFacet) -> Report:
    report, task, instance = (
        (facet.dagRun or DagRun()).report(),
        facet.task or Task(),
        facet.taskInstance or TaskInstance(),
    )
    report.attempt, report.map_index = instance.try_number, instance.map_index
    report.retries, report.task_id = task.retries, task.task_id
    report.log_url = instance.log_url and without_secrets(instance.log_url)
    return report


def _dag_run_report(facet: DagRunFacet) -> Report:
    """Read a DAG run's facet, using Airflow's `run_id` as the execution.

    Clearing tasks starts a new run with only those tasks, under the same `run_id`.
    """
    report = (facet.dagRun or DagRun()).report()
    report.execution = report.external_id
    return report


def _state_report(facet: StateFacet) -> Report:
    """Read the states of a DAG run's tasks.

    Only the DAG run reports these reliably: a skipped task sends COMPLETE with its outputs, and a killed task sends
    nothing.
    """

    def tasks_in(wanted: str) -> tuple[str, ...]:
        return tuple(sorted(task for task, state in (facet.tasksState or {}).items() if state == wanted))

    return Report(
        skipped_tasks=tasks_in("skipped"),
        unstarted_tasks=tasks_in("upstream_failed"),
        succeeded_tasks=tasks_in("success"),
        failed_tasks=tasks_in("failed"),
    )


def _read_labels(job: JobFacets, dag: Dag | None) -> None:
    if job.ownership is not None:
        job.ownership.owners = [one for owner in job.ownership.owners or () for one in _owners_in(owner.name)]
    if dag is not None and isinstance(given := dag.tags, str | list):
        own = _tags_in(given) if isinstance(given, str) else [Tag(key) for key in given if isinstance(key, str)]
        sent = job.tags.tags or () if job.tags and not job.tags.deleted else ()
        job.tags = Tags(tags=[*sent, *own])


@remembered
def _owners_in(text: str) -> list[Owner]:
    return [Owner(name) for name in map(str.strip, text.split(",")) if name not in _NOBODY]


@remembered
def _tags_in(printed_list: str) -> list[Tag]:
    return [Tag(key) for _, key in _QUOTED.findall(printed_list)]


@remembered
def _as_template(command: str) -> str:
    """Take the dates and run ids out of a rendered command, so that they do not count as a change of code."""
    return _RENDERED.sub("{{}}", command)


def _interpret(event: Event, meaning: Meaning) -> None:
    job_type = event.job and event.job.facets and event.job.facets.jobType
    if job_type and job_type.jobType == "DAG":
        meaning.manner.role = WORKFLOW
    if job_type and job_type.integration == "AIRFLOW" and job_type.jobType in ("DAG", "TASK"):
        meaning.manner.can_be_marked = True
    if job_type and job_type.integration == "AIRFLOW" and job_type.jobType == "QUERY":
        meaning.speaks_for_parent = True  # A hook's statements are all sent when their task ends.
    source = event.job and event.job.facets and event.job.facets.sourceCode
    if source and source.sourceCode and source.language == "bash":
        task_facet: Any = getattr(event.run and event.run.facets, "airflow", None)
        index = task_facet and _task_report(task_facet).map_index
        # Each run of a mapped task has a command of its own, so a different command shows no change of code.
        source.sourceCode = None if index is not None and index >= 0 else _as_template(source.sourceCode)
    dag: DagFacet | None = getattr(event.job and event.job.facets, "airflow", None)
    if dag is not None and not dag.deleted and dag.tasks is not None:
        meaning.task_ids = tuple(sorted(dag.tasks))
    facets: Any = event.run and event.run.facets
    if facets is None:
        return
    if event.job and (own := facets.airflow or facets.airflowDagRun) is not None:
        event.job.facets = event.job.facets or JobFacets()
        _read_labels(event.job.facets, own.dag)
    if facets.airflow is not None:
        meaning.reports[_TASK_REPORT] = (meaning.at, _task_report(facets.airflow))
        if (task := facets.airflow.task) is not None:
            meaning.manner.is_test = (task.operator_class or "").endswith("CheckOperator")
            meaning.manner.follows_a_failure = task.trigger_rule in ("one_failed", "all_failed")
    may_be_a_task = not job_type or (job_type.integration or "AIRFLOW").upper() == "AIRFLOW"
    if may_be_a_task and event.job and facets.parent and not (facets.airflow and facets.airflow.task):
        dag_id, name = facets.parent.job.name + ".", event.job.name
        if name.startswith(dag_id):
            meaning.reports[_NAME_REPORT] = (meaning.at, Report(task_id=name.removeprefix(dag_id)))
    if facets.airflowDagRun is not None:
        meaning.reports[_DAG_RUN_REPORT] = (meaning.at, _dag_run_report(facets.airflowDagRun))
        if (described := facets.airflowDagRun.dag) is not None and described.timetable:
            meaning.scheduled_on = scheduling_datasets(bytes(described.timetable))
    if facets.airflowState is not None:
        # Once a failed task is marked a success, its DAG run's COMPLETE has the time of the FAIL that it corrects.
        at = meaning.at + (event.eventType == "COMPLETE")
        meaning.reports[_STATE_REPORT] = (at, _state_report(facets.airflowState))


DIALECT = Dialect(
    _interpret, {"airflow": TaskFacet, "airflowDagRun": DagRunFacet, "airflowState": StateFacet}, {"airflow": DagFacet}
)
