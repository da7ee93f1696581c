"""Rejected events."""

from datetime import datetime

from runfold.views.common import View


class Reject(View):
    id: str
    at: datetime
    reason: str
    origin: str
    """`topic[partition]@offset`, `file:line` or `http`."""
    size: int
    """Of the payload, in bytes."""
