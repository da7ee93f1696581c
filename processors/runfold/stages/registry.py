"""Every table of facts, with the function that reads its facts from an event."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import runfold.stages.derivation  # noqa: F401 - The stages declare the signals that a changed fact must send.
from runfold.engine.tables import FactTable
from runfold.stages.actions.facts import ACTIONS, HANDLING
from runfold.stages.contents import CONTENTS
from runfold.stages.incidents.failed_tests import FAILED_TESTS, PASSED_TESTS, read_test_results
from runfold.stages.inventories.facets import InventoryFacet
from runfold.stages.inventories.facts import PARTS, read_inventory
from runfold.stages.journals.facets import JournalFacet
from runfold.stages.journals.facts import JOURNAL_PAGES, read_journal
from runfold.stages.names.arrival import Arrival
from runfold.stages.names.column_maps import DECLARED_MAPS
from runfold.stages.names.dataset_events import read_datasets
from runfold.stages.names.dataset_facts import DATASET_FACTS, PARTITION_FACTS, PARTITION_TESTS
from runfold.stages.names.exposures import EXPOSURES, read_exposures
from runfold.stages.names.job_facts import DECLARATIONS, JOB_EVENTS, JOB_FACTS, read_job
from runfold.stages.names.schema_facts import SIGHTINGS
from runfold.stages.names.sql import read_sql
from runfold.stages.runs.from_events import read_run
from runfold.stages.runs.rejections import REJECTIONS
from runfold.stages.runs.streams import EARLIER_USES
from runfold.stages.runs.table import FAST_CLOCKS, RUNS


@dataclass(frozen=True)
class Feature:
    """Some tables of facts, and how to read them from an event."""

    tables: tuple[FactTable[Any], ...] = ()
    read_event: Callable[[Arrival], None] | None = None
    """Adds the feature's facts for each event that is not a correction. It may raise `InvalidEvent`."""
    run_facets: Mapping[str, type] = field(default_factory=dict)
    """The run facets that belong to this feature. A facet of the wrong shape becomes a warning on the run."""


FEATURES = (
    Feature((CONTENTS,), read_sql),
    Feature((DATASET_FACTS, PARTITION_FACTS, PARTITION_TESTS, DECLARED_MAPS, SIGHTINGS), read_datasets),
    Feature((RUNS, EARLIER_USES, FAST_CLOCKS), read_run),
    Feature((REJECTIONS,)),
    Feature((EXPOSURES,), read_exposures),
    Feature((PARTS,), read_inventory, {"runfold_inventory": InventoryFacet}),
    Feature((JOURNAL_PAGES,), read_journal, {"runfold_journal": JournalFacet}),
    Feature((JOB_FACTS, DECLARATIONS, JOB_EVENTS), read_job),
    Feature((FAILED_TESTS, PASSED_TESTS), read_test_results),
    Feature((ACTIONS, HANDLING)),
)
"""The features, in the order in which they read each event."""

FACT_TABLES = {table.name: table for feature in FEATURES for table in feature.tables}
