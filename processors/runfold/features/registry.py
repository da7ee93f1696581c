"""Where features are registered."""

from typing import Any

from runfold.engine.queries import Query
from runfold.features.checks.queries import CheckQueries
from runfold.features.columns.maps import DECLARED_MAPS
from runfold.features.columns.queries import ColumnQueries
from runfold.features.comparison.queries import ComparisonQueries
from runfold.features.contents import CONTENTS
from runfold.features.corrections.queries import CorrectionQueries
from runfold.features.datasets.facts import DATASET_FACTS, PARTITION_FACTS
from runfold.features.datasets.from_events import read_datasets
from runfold.features.datasets.queries import DatasetQueries
from runfold.features.datasets.regrouping import derive_aliases
from runfold.features.deployment.queries import DeploymentQueries
from runfold.features.doctor.queries import DoctorQueries
from runfold.features.feature import Feature
from runfold.features.freshness.derivation import FreshnessDerivation
from runfold.features.freshness.queries import FreshnessQueries
from runfold.features.history.queries import HistoryQueries
from runfold.features.impact.facts import EXPOSURES, read_exposures
from runfold.features.impact.queries import ImpactQueries
from runfold.features.incidents.derivation import IncidentDerivation
from runfold.features.incidents.failed_tests import FAILED_TESTS, PASSED_TESTS, read_test_results
from runfold.features.incidents.queries import IncidentQueries
from runfold.features.inventories.facets import InventoryFacet
from runfold.features.inventories.facts import PARTS, read_inventory
from runfold.features.inventories.queries import InventoryQueries
from runfold.features.jobs.facts import DECLARATIONS, JOB_EVENTS, JOB_FACTS, read_job
from runfold.features.jobs.joins import derive_joins
from runfold.features.jobs.queries import JobQueries
from runfold.features.jobs.sql import read_sql
from runfold.features.jobs.status import derive_jobs
from runfold.features.joining.progress import start_joining
from runfold.features.journals.facets import JournalFacet
from runfold.features.journals.facts import JOURNAL_PAGES, read_journal
from runfold.features.journals.queries import JournalQueries
from runfold.features.journals.replay import derive_journals
from runfold.features.labels.status import derive_labels
from runfold.features.lineage.queries import LineageQueries
from runfold.features.mutes.queries import MuteQueries
from runfold.features.overview.queries import OverviewQueries
from runfold.features.runs.derivation import RunDerivation
from runfold.features.runs.from_events import read_run
from runfold.features.runs.queries import RunQueries
from runfold.features.runs.streams import EARLIER_USES
from runfold.features.runs.table import FAST_CLOCKS, RUNS
from runfold.features.schemas.announcing import announce_schemas
from runfold.features.schemas.facts import SIGHTINGS
from runfold.features.schemas.queries import SchemaQueries
from runfold.features.search.queries import SearchQueries
from runfold.features.why.queries import WhyQueries
from runfold.features.workflows.queries import WorkflowQueries

FEATURES = (
    Feature(derive=start_joining),
    Feature(derive=derive_joins),
    Feature((CONTENTS,), read_sql),
    Feature((DATASET_FACTS, PARTITION_FACTS, DECLARED_MAPS), read_datasets, derive_aliases),
    Feature((RUNS, EARLIER_USES, FAST_CLOCKS), read_run, lambda round_: RunDerivation(round_).run()),
    Feature((EXPOSURES,), read_exposures),
    Feature((PARTS,), read_inventory, run_facets={"runfold_inventory": InventoryFacet}),
    Feature((JOURNAL_PAGES,), read_journal, derive_journals, {"runfold_journal": JournalFacet}),
    Feature(derive=derive_labels),
    Feature((JOB_FACTS, DECLARATIONS, JOB_EVENTS), read_job, derive_jobs),
    Feature(derive=lambda round_: FreshnessDerivation(round_).run()),
    Feature((SIGHTINGS,), derive=announce_schemas),
    Feature((FAILED_TESTS, PASSED_TESTS), read_test_results, lambda round_: IncidentDerivation(round_).run()),
)
"""Those that keep or derive something. Each event and each round goes through them in this order."""

FACT_TABLES = {table.name: table for feature in FEATURES for table in feature.tables}


class Views(
    RunQueries,
    WorkflowQueries,
    JobQueries,
    DatasetQueries,
    LineageQueries,
    ColumnQueries,
    SchemaQueries,
    HistoryQueries,
    ComparisonQueries,
    FreshnessQueries,
    IncidentQueries,
    WhyQueries,
    ImpactQueries,
    CheckQueries,
    InventoryQueries,
    JournalQueries,
    DeploymentQueries,
    OverviewQueries,
    SearchQueries,
    CorrectionQueries,
    DoctorQueries,
    MuteQueries,
):
    """Each query of these is a method of `Client`, `AsyncClient` and `Queries`, and has an HTTP route."""


def queries_of(group: type) -> dict[str, Query[..., Any]]:
    return {name: one for part in group.__mro__ for name, one in vars(part).items() if isinstance(one, Query)}
