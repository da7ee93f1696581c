"""The feed."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from runfold.engine.models import View
from runfold.names import matches_wildcard

ChangeType = Literal[
    "run.state",
    "run.outcome",
    "run.silent",
    "workflow.snapshot",
    "job.failure",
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
    outcome: str | None = None
    """Null in a change that was announced in format 1."""


ChangeValue = str | bool | list[str] | Outcome | None


class Change(View):
    """`from` and `to` hold a state, a flag, an outcome, a run, a version, a list, a level or a verdict."""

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


class ChangeFilter(View):
    """A change must match every part that is given, and any one value of a list."""

    type: list[ChangeType] = Field(default_factory=list)
    namespace: str | None = None
    """`*` stands for any text."""
    name: str | None = None
    """`*` stands for any text. A journal's name is its execution."""
    state: list[str] = Field(default_factory=list)
    """What it changed to, in any letter case: a state, an outcome, a level, a verdict or a dataset change."""

    def matches(self, change: Change) -> bool:
        subject, to = change.subject, change.to
        name = subject.execution if subject.name is None else subject.name
        values = to if isinstance(to, list) else [to.state, to.outcome or ""] if isinstance(to, Outcome) else [str(to)]
        return (
            (not self.type or change.type in self.type)
            and _fits(subject.namespace, self.namespace)
            and _fits(name, self.name)
            and (not self.state or not set(map(str.casefold, self.state)).isdisjoint(map(str.casefold, values)))
        )


def _fits(text: str | None, pattern: str | None) -> bool:
    return pattern is None or (text is not None and matches_wildcard(text, pattern))


class Position(View):
    """A place in the feed."""

    cursor: str
