"""Search results."""

from typing import Literal

from runfold.engine.models import Page, View


class Match(View):
    type: Literal["workflow", "job", "dataset", "run"]
    namespace: str
    name: str
    run_id: str | None = None


class Matches(Page[Match]):
    total: int
    older_runs_unsearched: bool
    """Only the newest runs were searched, so an older one needs its whole id."""
