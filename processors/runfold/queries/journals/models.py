"""Replay journals."""

from typing import Literal

from runfold.engine.models import View

Verdict = Literal["consistent", "incomplete", "diverged"]


class JournalStep(View):
    step: str
    activity: str


class JournalEntry(JournalStep):
    seq: int
    attempt: int
    version: str | None


class Attempt(View):
    attempt: int
    version: str | None


class Divergence(View):
    seq: int
    attempt: int
    kind: Literal["completion_order", "request_order"]
    expected: JournalStep
    found: JournalStep
    message: str


class Journal(View):
    execution: str
    version: str | None
    attempts: list[Attempt]
    entries: list[JournalEntry]
    verdict: Verdict
    divergence: Divergence | None
