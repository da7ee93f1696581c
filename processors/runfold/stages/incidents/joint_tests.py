"""Finds the tables that fail one test together, so that they share one incident.

Say that a check compares `orders` with `payments`, and fails. Nothing says which table is wrong, so both fail the
assertion. The first of them by name has the incident, and that incident holds up the other.
"""

from runfold.config.policies import Policies
from runfold.engine.reading import Reader
from runfold.stages.datasets.many_names import status_fact
from runfold.stages.datasets.quality import IGNORED_TESTERS, current_results
from runfold.stages.datasets.status import DATASET_STATUS
from runfold.stages.incidents.signals import FAILING, TEST_RESULTS
from runfold.stages.names.aliases import all_names, canonical_names
from runfold.stages.names.dataset_facts import Assertion
from runfold.stages.names.signals import RENAMED


async def failing_together(read: Reader, policies: Policies, dataset: str, at: int, result: Assertion) -> list[str]:
    """List, in order of name, a dataset and the other watched datasets that still have this result."""
    RENAMED.watch_each(read, tables := await canonical_names(read, result.tables))
    found = [dataset]
    for other in set(tables) - {dataset}:
        TEST_RESULTS.watch_each(read, await all_names(read, other))
        IGNORED_TESTERS.watch(read, other)
        status = await read.get(DATASET_STATUS, other) if await FAILING.get(read, other) else None
        if status is not None and (at, result) in current_results(await status_fact(read, other), status, policies):
            found.append(other)
    return sorted(found)
