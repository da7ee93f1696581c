"""Corrections."""

from datetime import datetime
from typing import Literal

from runfold.engine.models import Name, View


class Correction(Name):
    """A run goes by its job's name."""

    type: Literal["job", "dataset", "run"]
    run_id: str | None = None
    at: datetime
    """The time of its event: now, or that of a later one that it must follow."""


class Corrections(View):
    items: list[Correction]
    published: bool
    """False for a dry run."""
