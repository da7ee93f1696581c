"""The feed."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from runfold.views.common import View

ChangeType = Literal[
    "run.state",
    "run.silent",
    "workflow.snapshot",
    "job.version",
    "dataset.changes",
    "dataset.quality",
    "dataset.late",
    "journal.verdict",
]


class Subject(View):
    """A run has `run_id` and its job's names, a journal has `execution`, and the rest have names."""

    namespace: str | None = None
    name: str | None = None
    run_id: str | None = None
    execution: str | None = None


class Outcome(View):
    run_id: str
    state: str


ChangeValue = str | bool | list[str] | Outcome | None


class Change(View):
    """`from` and `to` hold a state, a flag, an outcome, a version, a list, a level or a verdict, by `type`."""

    id: str
    cursor: str
    type: ChangeType
    subject: Subject
    from_: ChangeValue = Field(alias="from")
    to: ChangeValue
    at: datetime


class ChangePage(View):
    items: list[Change]
    next: str
    """Where to continue, as `after`. The feed has no end, so it is never null."""
    more: bool
    """The feed already holds changes past `next`."""
