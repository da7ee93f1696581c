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


async def results_if_failing(read: Reader, policies: Policies, dataset: str) -> list[tuple[int, Assertion]]:
    """List and watch a dataset's results. The list is empty unless the dataset is watched and fails an assertion."""
    TEST_RESULTS.watch_each(read, await all_names(read, dataset))
    IGNORED_TESTERS.watch(read, dataset)
    status = await read.get(DATASET_STATUS, dataset) if await FAILING.get(read, dataset) else None
    return [] if status is None else current_results(await status_fact(read, dataset), status, policies)


async def failing_together(read: Reader, policies: Policies, dataset: str, at: int, result: Assertion) -> list[str]:
    """List, in order of name, a dataset and the other watched datasets that still have this result."""
    RENAMED.watch_each(read, tables := await canonical_names(read, result.tables))
    found = [dataset]
    for other in set(tables) - {dataset}:
        if (at, result) in await results_if_failing(read, policies, other):
            found.append(other)
    return sorted(found)
