"""Where features are registered."""

from runfold.stages.contents import CONTENTS
from runfold.stages.datasets.derivation import FreshnessDerivation
from runfold.stages.datasets.schema_changes import announce_schemas
from runfold.stages.feature import Feature
from runfold.stages.incidents.derivation import derive_incidents
from runfold.stages.incidents.failed_tests import FAILED_TESTS, PASSED_TESTS, read_test_results
from runfold.stages.inventories.facets import InventoryFacet
from runfold.stages.inventories.facts import PARTS, read_inventory
from runfold.stages.jobs.joining import start_joining
from runfold.stages.jobs.status import derive_jobs
from runfold.stages.journals.facets import JournalFacet
from runfold.stages.journals.facts import JOURNAL_PAGES, read_journal
from runfold.stages.journals.replay import derive_journals
from runfold.stages.names.column_maps import DECLARED_MAPS
from runfold.stages.names.dataset_events import read_datasets
from runfold.stages.names.dataset_facts import DATASET_FACTS, PARTITION_FACTS
from runfold.stages.names.exposures import EXPOSURES, read_exposures
from runfold.stages.names.job_facts import DECLARATIONS, JOB_EVENTS, JOB_FACTS, read_job
from runfold.stages.names.joins import derive_joins
from runfold.stages.names.regrouping import derive_aliases
from runfold.stages.names.schema_facts import SIGHTINGS
from runfold.stages.names.sql import read_sql
from runfold.stages.runs.derivation import RunDerivation
from runfold.stages.runs.from_events import read_run
from runfold.stages.runs.own_labels import derive_labels
from runfold.stages.runs.streams import EARLIER_USES
from runfold.stages.runs.table import FAST_CLOCKS, RUNS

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
    Feature((FAILED_TESTS, PASSED_TESTS), read_test_results, derive_incidents),
)
"""Those that keep or derive something. Each event and each round goes through them in this order."""

FACT_TABLES = {table.name: table for feature in FEATURES for table in feature.tables}
