"""Each route, described once for both clients."""

from collections.abc import Callable, Coroutine, Sequence
from datetime import datetime
from functools import wraps
from types import NoneType
from typing import Any, Concatenate, Generic, Literal, ParamSpec, Protocol, Self, overload

from runfold.client.calls import Call, Reply
from runfold.views.changes import ChangePage, ChangeType
from runfold.views.common import Page
from runfold.views.datasets import Dataset, DatasetBrief, DatasetChange, Direction, Lineage, Partition, Plan
from runfold.views.inventories import Difference, Inventory, Record
from runfold.views.jobs import FailedPeriod, Job, Task, Workflow, WorkflowBrief
from runfold.views.journals import Journal
from runfold.views.rejects import Reject
from runfold.views.replies import Position
from runfold.views.runs import Run, RunOutcome, RunState
from runfold.views.search import Match, Overview
from runfold.views.status import Status

Arguments = ParamSpec("Arguments")


class _Awaiting(Protocol):
    async def aclose(self) -> None: ...


class endpoint(Generic[Arguments, Reply]):
    """Turns a method that describes a call into one that makes it: at once, or when awaited."""

    def __init__(self, describe: Callable[Concatenate[Any, Arguments], Call[Reply]]) -> None:
        self._describe = describe
        self.__doc__ = describe.__doc__

    @overload
    def __get__(self, client: None, owner: type) -> Self: ...
    @overload
    def __get__(self, client: _Awaiting, owner: type) -> Callable[Arguments, Coroutine[Any, Any, Reply]]: ...
    @overload
    def __get__(self, client: object, owner: type) -> Callable[Arguments, Reply]: ...
    def __get__(self, client: Any, owner: type) -> Any:
        if client is None:
            return self
        describe = self._describe.__get__(client)
        return wraps(describe)(lambda *args, **kwargs: client._send(describe(*args, **kwargs)))


def _call(reply: type[Reply], path: str, arguments: dict[str, Any], method: str = "GET") -> Call[Reply]:
    """`arguments` is the method's `locals()`: its parameters have the names of the route's."""
    return Call(reply, path, {name: value for name, value in arguments.items() if name != "self"}, method)


class Endpoints:
    """`at` judges `late` and `silent` as at that time. In a view, `limit` and `cursor` page its inner list."""

    @endpoint
    def run(self, id: str, *, at: datetime | None = None) -> Call[Run]:
        return _call(Run, "run", locals())

    @endpoint
    def runs(
        self,
        namespace: str | None = None,
        name: str | None = None,
        *,
        state: RunState | None = None,
        outcome: RunOutcome | None = None,
        external_id: str | None = None,
        top_level: bool = False,
        silent: bool | None = None,
        limit: int | None = None,
        cursor: str | None = None,
        at: datetime | None = None,
    ) -> Call[Page[Run]]:
        """Newest first. `top_level` keeps only workflows' runs."""
        return _call(Page[Run], "runs", locals())

    @endpoint
    def tasks(
        self, id: str, *, limit: int | None = None, cursor: str | None = None, at: datetime | None = None
    ) -> Call[Page[Task]]:
        """A run's descendants."""
        return _call(Page[Task], "tasks", locals())

    @endpoint
    def workflow(
        self, namespace: str, name: str, *, limit: int | None = None, at: datetime | None = None
    ) -> Call[Workflow]:
        return _call(Workflow, "workflow", locals())

    @endpoint
    def workflows(
        self,
        namespace: str | None = None,
        *,
        limit: int | None = None,
        cursor: str | None = None,
        at: datetime | None = None,
    ) -> Call[Page[WorkflowBrief]]:
        return _call(Page[WorkflowBrief], "workflows", locals())

    @endpoint
    def failed_periods(
        self, namespace: str, name: str, *, limit: int | None = None, cursor: str | None = None
    ) -> Call[Page[FailedPeriod]]:
        """A workflow's, newest first."""
        return _call(Page[FailedPeriod], "failed-periods", locals())

    @endpoint
    def job(self, namespace: str, name: str, *, versions: bool = False, at: datetime | None = None) -> Call[Job]:
        return _call(Job, "job", locals())

    @endpoint
    def jobs(
        self,
        namespace: str | None = None,
        *,
        retired: bool = False,
        limit: int | None = None,
        cursor: str | None = None,
        at: datetime | None = None,
    ) -> Call[Page[Job]]:
        return _call(Page[Job], "jobs", locals())

    @endpoint
    def dataset(
        self, namespace: str, name: str, *, limit: int | None = None, at: datetime | None = None
    ) -> Call[Dataset]:
        return _call(Dataset, "dataset", locals())

    @endpoint
    def datasets(
        self,
        namespace: str | None = None,
        *,
        late: str | None = None,
        change: Literal[DatasetChange, "any"] | None = None,
        failing: bool = False,
        limit: int | None = None,
        cursor: str | None = None,
        at: datetime | None = None,
    ) -> Call[Page[DatasetBrief]]:
        """`late` is a level, or `any`."""
        return _call(Page[DatasetBrief], "datasets", locals())

    @endpoint
    def partitions(
        self, namespace: str, name: str, *, limit: int | None = None, cursor: str | None = None
    ) -> Call[Page[Partition]]:
        return _call(Page[Partition], "partitions", locals())

    @endpoint
    def lineage(
        self,
        type: Literal["job", "dataset"],
        namespace: str,
        name: str,
        *,
        direction: Direction = "both",
        depth: int | None = None,
        at: datetime | None = None,
    ) -> Call[Lineage]:
        return _call(Lineage, "lineage", locals())

    @endpoint
    def plan(self, namespace: str, name: str) -> Call[Plan]:
        """What to run again to bring a dataset up to date."""
        return _call(Plan, "plan", locals())

    @endpoint
    def inventory(
        self, namespace: str, name: str, kind: str, *, run: str | None = None, limit: int | None = None
    ) -> Call[Inventory]:
        return _call(Inventory, "inventory", locals())

    @endpoint
    def records(
        self,
        namespace: str,
        name: str,
        kind: str,
        *,
        run: str | None = None,
        limit: int | None = None,
        cursor: str | None = None,
    ) -> Call[Page[Record]]:
        """An inventory's."""
        return _call(Page[Record], "inventory/records", locals())

    @endpoint
    def differences(
        self,
        namespace: str,
        name: str,
        kind: str,
        *,
        run: str | None = None,
        limit: int | None = None,
        cursor: str | None = None,
    ) -> Call[Page[Difference]]:
        """An inventory's, against the run before."""
        return _call(Page[Difference], "inventory/diff", locals())

    @endpoint
    def journal(self, execution: str) -> Call[Journal]:
        return _call(Journal, "journal", locals())

    @endpoint
    def rejects(self, *, limit: int | None = None, cursor: str | None = None) -> Call[Page[Reject]]:
        """Newest first."""
        return _call(Page[Reject], "rejects", locals())

    @endpoint
    def status(self) -> Call[Status]:
        return Call(Status, "status")

    @endpoint
    def overview(self, *, limit: int | None = None, at: datetime | None = None) -> Call[Overview]:
        return _call(Overview, "overview", locals())

    @endpoint
    def search(self, q: str, *, limit: int | None = None) -> Call[Page[Match]]:
        return _call(Page[Match], "search", locals())

    @endpoint
    def changes(
        self,
        *,
        type: ChangeType | Sequence[ChangeType] = (),
        namespace: str | None = None,
        name: str | None = None,
        state: str | Sequence[str] = (),
        after: str | None = None,
        limit: int | None = None,
        wait: float = 0,
    ) -> Call[ChangePage]:
        """One page. With no `after`, from the oldest change kept."""
        return _call(ChangePage, "changes", locals())

    @endpoint
    def head(self) -> Call[Position]:
        """The place in the feed that stands for now."""
        return Call(Position, "changes/head")

    @endpoint
    def position(self, name: str) -> Call[Position]:
        """Where a named subscriber has got to."""
        return _call(Position, "subscriber", locals())

    @endpoint
    def forget(self, name: str) -> Call[None]:
        """Drop a subscriber's position."""
        return _call(NoneType, "subscriber", locals(), "DELETE")
