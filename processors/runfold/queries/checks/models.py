"""Checks."""

from datetime import datetime
from typing import Literal

from runfold.engine.models import Name, View
from runfold.queries.runs.models import Run

Allowance = Literal[
    "unwritten",
    "late",
    "changes",
    "partial",
    "dropped",
    "truncated",
    "retired",
    "ignored",
    "failing",
    "warnings",
    "untested",
    "held_up",
    "rejected",
    "unheard",
]
FaultKind = Literal[Allowance, "unknown_partition"]


class Fault(View):
    """A test that a dataset fails."""

    kind: FaultKind
    dataset: Name
    partition: str | None
    message: str
    """It reads on from the dataset's name."""
    since: datetime | None


class _Verdict(View):
    passed: bool

    def __bool__(self) -> bool:
        """Otherwise `if client.check(…)` would always hold."""
        return self.passed


class Check(_Verdict):
    dataset: Name
    partition: str | None
    faults: list[Fault]
    """The first of `faults_total`, nearest first."""
    faults_total: int
    allowed: list[Fault]
    """The first of those that `allow` let through."""
    awaits: list[Name]
    """The jobs and datasets whose next change on the feed may clear `faults`."""


class RunCheck(_Verdict):
    ended: bool
    """If not, it is new, running or silent, and may yet pass."""
    run: Run
