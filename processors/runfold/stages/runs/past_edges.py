"""The jobs that have ever read or written a dataset. A walk of the past graph chooses among them."""

from collections.abc import Iterable

from runfold.engine.tables import Entries
from runfold.stages.runs import keys as run_keys


def edge_entries(job: str, inputs: Iterable[str], outputs: Iterable[str], at: int) -> Entries:
    sides = (run_keys.EVER_CONSUMERS, inputs), (run_keys.EVER_PRODUCERS, outputs)
    return {(index + name, job): at for index, names in sides for name in names}
