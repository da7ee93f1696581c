"""A route for each view."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Literal

from fastapi import APIRouter, Query
from pydantic import BeforeValidator

from runfold.errors import NotFound
from runfold.ops.status import status as status_of
from runfold.queries import DatasetFilter, Queries, RunFilter
from runfold.queries.context import PAGE
from runfold.views.common import Page
from runfold.views.datasets import Dataset, DatasetBrief, DatasetChange, Direction, Lineage, Partition, Plan
from runfold.views.inventories import Difference, Inventory, Record
from runfold.views.jobs import FailedPeriod, Job, Task, Workflow, WorkflowBrief
from runfold.views.journals import Journal
from runfold.views.rejects import Reject
from runfold.views.runs import Run, RunOutcome, RunState
from runfold.views.search import Match, Overview
from runfold.views.status import Status
from runfold.web.backend import Served
from runfold.web.parameters import At, Cursor, Depth, Limit
from runfold.web.problems import UnknownName

router = APIRouter(tags=["Views"])

EarlierRun = Annotated[str | None, Query(description="The id of an earlier run of the workflow.")]


@contextmanager
def _suggesting(
    queries: Queries, kind: Literal["workflow", "job", "dataset"], namespace: str, name: str
) -> Iterator[Queries]:
    try:
        yield queries
    except NotFound as error:
        near = queries.near_matches(kind, namespace, name)
        others = [one for one in near if (one.namespace, one.name) != (namespace, name)]
        raise UnknownName(str(error), others) from None


@router.get("/run")
def run(backend: Served, id: str, at: At = None) -> Run:
    return backend.queries(at).run(id)


@router.get("/runs")
def runs(
    backend: Served,
    namespace: str | None = None,
    name: str | None = None,
    state: Annotated[RunState | None, BeforeValidator(str.upper)] = None,
    outcome: Annotated[RunOutcome | None, BeforeValidator(str.lower)] = None,
    external_id: str | None = None,
    top_level: bool = False,
    silent: bool | None = None,
    limit: Limit = PAGE,
    cursor: Cursor = None,
    at: At = None,
) -> Page[Run]:
    """Newest first. `top_level` keeps only workflows' runs."""
    wanted = RunFilter(namespace, name, state, external_id, top_level, silent, outcome)
    return backend.queries(at).runs(wanted, limit, cursor)


@router.get("/tasks")
def tasks(backend: Served, id: str, limit: Limit = PAGE, cursor: Cursor = None, at: At = None) -> Page[Task]:
    """A run's descendants. A snapshot's `tasks_next` continues here."""
    return backend.queries(at).tasks(id, limit, cursor)


@router.get("/workflow")
def workflow(
    backend: Served, namespace: str, name: str, limit: Limit = PAGE, cursor: Cursor = None, at: At = None
) -> Workflow:
    """`limit` and `cursor` page the snapshot's tasks."""
    with _suggesting(backend.queries(at), "workflow", namespace, name) as queries:
        return queries.workflow(namespace, name, limit, cursor)


@router.get("/workflows")
def workflows(
    backend: Served, namespace: str | None = None, limit: Limit = PAGE, cursor: Cursor = None, at: At = None
) -> Page[WorkflowBrief]:
    return backend.queries(at).workflows(namespace, limit, cursor)


@router.get("/failed-periods")
def failed_periods(
    backend: Served, namespace: str, name: str, limit: Limit = PAGE, cursor: Cursor = None
) -> Page[FailedPeriod]:
    """Newest first. A workflow's `failed_periods_next` continues here."""
    with _suggesting(backend.queries(), "workflow", namespace, name) as queries:
        return queries.failed_periods(namespace, name, limit, cursor)


@router.get("/job")
def job(backend: Served, namespace: str, name: str, versions: bool = False, at: At = None) -> Job:
    with _suggesting(backend.queries(at), "job", namespace, name) as queries:
        return queries.job(namespace, name, versions)


@router.get("/jobs")
def jobs(
    backend: Served,
    namespace: str | None = None,
    limit: Limit = PAGE,
    cursor: Cursor = None,
    at: At = None,
    retired: bool = False,
) -> Page[Job]:
    return backend.queries(at).jobs(namespace, limit, cursor, retired)


@router.get("/dataset")
def dataset(
    backend: Served, namespace: str, name: str, limit: Limit = PAGE, cursor: Cursor = None, at: At = None
) -> Dataset:
    """`limit` and `cursor` page its partitions."""
    with _suggesting(backend.queries(at), "dataset", namespace, name) as queries:
        return queries.dataset(namespace, name, limit, cursor)


@router.get("/datasets")
def datasets(
    backend: Served,
    namespace: str | None = None,
    late: Annotated[str | None, Query(description="A level, or `any` for all but `ok` and `unknown`.")] = None,
    change: Literal[DatasetChange, "any"] | None = None,
    failing: bool = False,
    limit: Limit = PAGE,
    cursor: Cursor = None,
    at: At = None,
) -> Page[DatasetBrief]:
    return backend.queries(at).datasets(DatasetFilter(namespace, late, change, failing), limit, cursor)


@router.get("/partitions")
def partitions(
    backend: Served, namespace: str, name: str, limit: Limit = PAGE, cursor: Cursor = None
) -> Page[Partition]:
    with _suggesting(backend.queries(), "dataset", namespace, name) as queries:
        return queries.partitions(namespace, name, limit, cursor)


@router.get("/lineage")
def lineage(
    backend: Served,
    type: Literal["job", "dataset"],
    namespace: str,
    name: str,
    direction: Direction = "both",
    depth: Depth = 20,
    at: At = None,
) -> Lineage:
    with _suggesting(backend.queries(at), type, namespace, name) as queries:
        return queries.lineage(type, namespace, name, direction, depth)


@router.get("/plan")
def plan(backend: Served, namespace: str, name: str) -> Plan:
    """What to run again to bring a dataset up to date."""
    with _suggesting(backend.queries(), "dataset", namespace, name) as queries:
        return queries.plan(namespace, name)


@router.get("/inventory")
def inventory(
    backend: Served,
    namespace: str,
    name: str,
    kind: str,
    run: EarlierRun = None,
    limit: Limit = PAGE,
    cursor: Cursor = None,
) -> Inventory:
    """`limit` and `cursor` page its records."""
    with _suggesting(backend.queries(), "workflow", namespace, name) as queries:
        return queries.inventory(namespace, name, kind, run, limit, cursor)


@router.get("/inventory/records")
def inventory_records(
    backend: Served,
    namespace: str,
    name: str,
    kind: str,
    run: EarlierRun = None,
    limit: Limit = PAGE,
    cursor: Cursor = None,
) -> Page[Record]:
    with _suggesting(backend.queries(), "workflow", namespace, name) as queries:
        return queries.records(namespace, name, kind, run, limit, cursor)


@router.get("/inventory/diff")
def inventory_diff(
    backend: Served,
    namespace: str,
    name: str,
    kind: str,
    run: EarlierRun = None,
    limit: Limit = PAGE,
    cursor: Cursor = None,
) -> Page[Difference]:
    with _suggesting(backend.queries(), "workflow", namespace, name) as queries:
        return queries.differences(namespace, name, kind, run, limit, cursor)


@router.get("/journal")
def journal(backend: Served, execution: str) -> Journal:
    return backend.queries().journal(execution)


@router.get("/rejects")
def rejects(backend: Served, limit: Limit = PAGE, cursor: Cursor = None) -> Page[Reject]:
    """Newest first."""
    return Queries(backend.store).rejects(limit, cursor)


@router.get("/status")
def status(backend: Served) -> Status:
    return status_of(backend.store)


@router.get("/overview")
def overview(backend: Served, limit: Limit = 20, at: At = None) -> Overview:
    return backend.queries(at).overview(limit)


@router.get("/search")
def search(backend: Served, q: str, limit: Limit = 20) -> Page[Match]:
    return backend.queries().search(q, limit)
