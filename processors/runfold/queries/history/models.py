"""Runs and writes over time."""

from datetime import datetime
from typing import Literal

from runfold.engine.models import Name, View
from runfold.queries.runs.models import RunOutcome

Oddity = Literal["zero_rows", "few_rows", "many_rows", "no_row_count", "few_bytes", "many_bytes", "no_size", "slow"]


class Measures(View):
    duration_ms: int | None
    rows: int | None
    bytes: int | None


class Occasion(Measures):
    """A run of a job, or a write of a dataset."""

    at: datetime
    """When the run was first seen, or the write made."""
    run_id: str | None
    job: Name | None
    """Both are null for a dataset event."""
    period: datetime | None
    outcome: RunOutcome | None
    oddities: list[Oddity]
    usual: Measures | None
    """The medians that an oddity departs from; null if there is none."""
