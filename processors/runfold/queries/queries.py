"""One method for each view. The command line and HTTP both call these."""

from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Concatenate, Literal, ParamSpec

from runfold.errors import InvalidEvent, InvalidInput, NotFound
from runfold.events.identifiers import normal_run_id, ref_of
from runfold.pipeline import wall_clock
from runfold.queries import datasets, inventories, jobs, journals, lineage, runs, search, workflows
from runfold.queries.changes import change_page
from runfold.queries.context import LARGEST_PAGE, PAGE, Context, cut_page, read_cursor
from runfold.queries.datasets import DatasetFilter
from runfold.queries.export import export_lines
from runfold.queries.runs import RunFilter
from runfold.rules.reading import Result, Rule
from runfold.rules.times import micros, moment
from runfold.store import rejects
from runfold.store.reads import reader
from runfold.store.store import Store
from runfold.views.changes import ChangeFilter, ChangePage
from runfold.views.common import Name, Page
from runfold.views.datasets import Dataset, DatasetBrief, Direction, Lineage, Partition, Plan
from runfold.views.inventories import Difference, Inventory, Record
from runfold.views.jobs import FailedPeriod, Job, Task, Workflow, WorkflowBrief
from runfold.views.journals import Journal
from runfold.views.rejects import Reject
from runfold.views.runs import Run
from runfold.views.search import Match, Overview

Arguments = ParamSpec("Arguments")


def _ref(namespace: str, name: str) -> str:
    try:
        return ref_of(namespace, name)
    except InvalidEvent as error:
        raise NotFound(f"Nothing has that name: {error}") from None


def _id(text: str) -> str:
    try:
        return normal_run_id(text)
    except InvalidEvent as error:
        raise NotFound(f"Nothing has that id: {error}") from None


def _checked(limit: int) -> int:
    if not 1 <= limit <= LARGEST_PAGE:
        raise InvalidInput(f"limit must be from 1 to {LARGEST_PAGE:,}")
    return limit


class Queries:
    """`at` is the time at which `late` and `silent` are judged; by default, that of each call.

    In a view, `limit` and `cursor` page its inner list.
    """

    def __init__(self, store: Store, at: datetime | None = None) -> None:
        self._store = store
        self._at = None if at is None else micros(at)

    def _context(self) -> Context:
        return Context(reader(self._store), self._store.policies(), wall_clock.now() if self._at is None else self._at)

    def _answer(
        self,
        view: Callable[Concatenate[Context, Arguments], Rule[Result]],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Result:
        context = self._context()
        return context.read.run(view(context, *args, **kwargs))

    def run(self, run_id: str) -> Run:
        return self._answer(runs.run_view, _id(run_id))

    def runs(self, wanted: RunFilter | None = None, limit: int = PAGE, cursor: str | None = None) -> Page[Run]:
        """Newest first."""
        return self._answer(runs.run_list, wanted or RunFilter(), _checked(limit), cursor)

    def tasks(self, run_id: str, limit: int = PAGE, cursor: str | None = None) -> Page[Task]:
        """Any run's descendants. A snapshot's `tasks_next` continues here."""
        return self._answer(workflows.task_list, _id(run_id), _checked(limit), cursor)

    def workflow(self, namespace: str, name: str, limit: int = PAGE, cursor: str | None = None) -> Workflow:
        return self._answer(workflows.workflow_view, _ref(namespace, name), _checked(limit), cursor)

    def workflows(
        self, namespace: str | None = None, limit: int = PAGE, cursor: str | None = None
    ) -> Page[WorkflowBrief]:
        return self._answer(workflows.workflow_list, namespace, _checked(limit), cursor)

    def job(self, namespace: str, name: str, versions: bool = False) -> Job:
        return self._answer(jobs.job_view, _ref(namespace, name), versions)

    def jobs(
        self, namespace: str | None = None, limit: int = PAGE, cursor: str | None = None, retired: bool = False
    ) -> Page[Job]:
        """The current jobs, or else the retired ones."""
        return self._answer(jobs.job_list, namespace, _checked(limit), cursor, retired)

    def failed_periods(
        self, namespace: str, name: str, limit: int = PAGE, cursor: str | None = None
    ) -> Page[FailedPeriod]:
        """Newest first."""
        return self._answer(workflows.failed_period_list, _ref(namespace, name), _checked(limit), cursor)

    def dataset(self, namespace: str, name: str, limit: int = PAGE, cursor: str | None = None) -> Dataset:
        return self._answer(datasets.dataset_view, _ref(namespace, name), _checked(limit), cursor)

    def datasets(
        self, wanted: DatasetFilter | None = None, limit: int = PAGE, cursor: str | None = None
    ) -> Page[DatasetBrief]:
        return self._answer(datasets.dataset_list, wanted or DatasetFilter(), _checked(limit), cursor)

    def partitions(self, namespace: str, name: str, limit: int = PAGE, cursor: str | None = None) -> Page[Partition]:
        return self._answer(datasets.partition_list, _ref(namespace, name), _checked(limit), cursor)

    def lineage(
        self, kind: Literal["job", "dataset"], namespace: str, name: str, direction: Direction = "both", depth: int = 20
    ) -> Lineage:
        if depth < 0:
            raise InvalidInput("depth must be 0 or more")
        return self._answer(lineage.lineage_view, kind, _ref(namespace, name), direction, depth)

    def plan(self, namespace: str, name: str) -> Plan:
        return self._answer(lineage.plan_view, _ref(namespace, name))

    def inventory(
        self, namespace: str, name: str, kind: str, run: str | None = None, limit: int = PAGE, cursor: str | None = None
    ) -> Inventory:
        """Reads the whole capture for `count` and `diff`; `records` reads one page alone."""
        job = _ref(namespace, name)
        return self._answer(inventories.inventory_view, job, kind, run and _id(run), _checked(limit), cursor)

    def records(
        self, namespace: str, name: str, kind: str, run: str | None = None, limit: int = PAGE, cursor: str | None = None
    ) -> Page[Record]:
        job = _ref(namespace, name)
        return self._answer(inventories.record_list, job, kind, run and _id(run), _checked(limit), cursor)

    def differences(
        self, namespace: str, name: str, kind: str, run: str | None = None, limit: int = PAGE, cursor: str | None = None
    ) -> Page[Difference]:
        job = _ref(namespace, name)
        return self._answer(inventories.difference_list, job, kind, run and _id(run), _checked(limit), cursor)

    def journal(self, execution: str) -> Journal:
        return self._answer(journals.journal_view, _id(execution))

    def changes(
        self, wanted: ChangeFilter | None = None, after: str | None = None, limit: int = PAGE, wait: float = 0
    ) -> ChangePage:
        """Raises `CursorGone` if the feed no longer continues from `after`."""
        return change_page(self._store, wanted or ChangeFilter(), after, _checked(limit), wait)

    def rejects(self, limit: int = PAGE, cursor: str | None = None) -> Page[Reject]:
        """Newest first."""
        offset = min(max(read_cursor(cursor, int) or 0, 0), rejects.KEPT)
        page, following = cut_page(
            rejects.newest(self._store, _checked(limit) + 1, offset), limit, lambda _: offset + limit
        )
        items = [
            Reject(id=one.id, at=moment(one.at), reason=one.reason, origin=one.origin, size=one.size) for one in page
        ]
        return Page[Reject](items=items, next=following)

    def overview(self, limit: int = 20) -> Overview:
        return self._answer(search.overview, _checked(limit))

    def search(self, text: str, limit: int = 20) -> Page[Match]:
        read = reader(self._store)
        return Page[Match](items=read.run(search.search(read, text, _checked(limit))), next=None)

    def near_matches(self, kind: Literal["workflow", "job", "dataset"], namespace: str, name: str) -> list[Name]:
        read = reader(self._store)
        return read.run(search.near_matches(read, kind, _ref(namespace, name)))

    def unmatched_policies(self) -> list[str]:
        """A line about each stored policy that applies to nothing."""
        context = self._context()
        return context.read.run(search.unmatched_patterns(context.read, context.policies))

    def export(self) -> Iterator[bytes]:
        start = self._context()
        return export_lines(lambda: Context(reader(self._store), start.policies, start.at))
