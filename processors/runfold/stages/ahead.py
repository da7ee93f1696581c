"""Events that are stamped ahead of the time that they were received.

Say that an event stamped 13:00 is received at 12:00, again at 12:10, and again at 14:00. Every copy gives the same
facts, stamped 13:00, so they merge as any repeat does. Each copy also has a *lead*, which is how far ahead it was: 60
minutes, 50 minutes and none. Leads merge by taking the greatest, so only the earliest copy matters, in any order.

The times that decide whether all is well are shown less their lead, here as 12:00. They are the times of a run and
of its children, of a write, and of a test's result. Everything else, such as which description is the latest, goes by
the stamp alone.
"""

from typing import Any

from msgspec.structs import replace

from runfold.engine.tables import Facts, FactTable
from runfold.stages.incidents.failed_tests import FAILED_TESTS
from runfold.stages.names.dataset_facts import DATASET_FACTS, Use, dataset_with_lead
from runfold.stages.runs.facts import run_with_lead
from runfold.stages.runs.table import RUNS


def with_lead(facts: Facts, lead: int) -> Facts:
    """Note on one event's facts that it was received this long before its stamp."""
    return [(table, key, _with_lead(table, fact, lead)) for table, key, fact in facts]


def _with_lead(table: FactTable[Any], fact: Any, lead: int) -> Any:
    if table is RUNS:
        outputs: dict[str, Use] = {name: replace(use, lead=lead) for name, use in fact.outputs.items()}
        return replace(run_with_lead(fact, lead), outputs=outputs)
    if table is DATASET_FACTS:
        return dataset_with_lead(fact, lead)
    return fact - lead if table is FAILED_TESTS else fact
