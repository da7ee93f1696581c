"""Where features are registered."""

from typing import Any

from runfold.engine.queries import Query
from runfold.features.datasets.feature import FEATURE as DATASETS
from runfold.features.datasets.queries import DatasetQueries
from runfold.features.deployment.queries import DeploymentQueries, events, export
from runfold.features.feed.queries import Feed
from runfold.features.freshness.feature import FEATURE as FRESHNESS
from runfold.features.freshness.queries import FreshnessQueries
from runfold.features.inventories.feature import FEATURE as INVENTORIES
from runfold.features.inventories.queries import InventoryQueries
from runfold.features.jobs.feature import FEATURE as JOBS
from runfold.features.jobs.queries import JobQueries
from runfold.features.journals.feature import FEATURE as JOURNALS
from runfold.features.journals.queries import JournalQueries
from runfold.features.lineage.queries import LineageQueries
from runfold.features.overview.queries import OverviewQueries
from runfold.features.runs.feature import FEATURE as RUNS
from runfold.features.runs.queries import RunQueries
from runfold.features.search.queries import SearchQueries
from runfold.features.workflows.queries import WorkflowQueries

FEATURES = (DATASETS, RUNS, INVENTORIES, JOURNALS, JOBS, FRESHNESS)
"""Those that keep or derive something. Each event and each round goes through them in this order."""


class Views(
    RunQueries,
    WorkflowQueries,
    JobQueries,
    DatasetQueries,
    LineageQueries,
    FreshnessQueries,
    InventoryQueries,
    JournalQueries,
    DeploymentQueries,
    OverviewQueries,
    SearchQueries,
):
    """Each query of these is a method of `Client`, `AsyncClient` and `Queries`, and has an HTTP route."""


def queries_of(group: type) -> dict[str, Query[..., Any]]:
    return {name: one for part in group.__mro__ for name, one in vars(part).items() if isinstance(one, Query)}


BY_NAME: dict[str, Query[..., Any]] = queries_of(Views) | queries_of(Feed) | {"export": export, "events": events}
