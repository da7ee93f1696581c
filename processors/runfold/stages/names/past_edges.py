"""The jobs that have ever read or written a dataset. A walk of the past graph chooses among them."""

from collections.abc import Iterable

from runfold.engine.tables import Entries
from runfold.stages.names import keys as dataset_keys


def edge_entries(job: str, inputs: Iterable[str], outputs: Iterable[str], at: int) -> Entries:
    sides = (dataset_keys.EVER_CONSUMERS, inputs), (dataset_keys.EVER_PRODUCERS, outputs)
    return {(index + name, job): at for index, names in sides for name in names}
