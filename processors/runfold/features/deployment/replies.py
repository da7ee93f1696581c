"""What HTTP says besides views."""

from typing import Literal

from runfold.engine.models import Name, View


class Problem(View):
    detail: str
    """One line."""
    suggestions: list[Name] | None = None
    """For an unknown name, the nearest known ones."""


class BatchSummary(View):
    received: int
    successful: int
    failed: int


class FailedEvent(View):
    index: int
    """From 0."""
    reason: str


class BatchReply(View):
    status: Literal["success", "partial_success", "failure"]
    summary: BatchSummary
    failed_events: list[FailedEvent]
    detail: str | None = None
    """The first reject, in one line."""
