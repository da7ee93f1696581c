"""The exposures that read a dataset. Each project speaks only for its own."""

from runfold.engine.merging import later, unite
from runfold.engine.reading import Reader
from runfold.engine.tables import FactTable
from runfold.events.identifiers import ref_of
from runfold.events.meaning import Exposure
from runfold.stages.names.aliases import all_names
from runfold.stages.names.arrival import Arrival
from runfold.stages.names.paths import dataset_of

Exposures = dict[str, tuple[int, tuple[Exposure, ...]]]
"""Maps each project to its latest list of exposures, with the time of that list."""


def merge_exposures(a: Exposures, b: Exposures) -> Exposures:
    return unite(a, b, later)


EXPOSURES = FactTable[Exposures]("exposures", Exposures, merge=merge_exposures, recurs=True)


def read_exposures(arrival: Arrival) -> None:
    meaning = arrival.meaning
    for name, exposures in meaning.exposures.items() if meaning.exposures else ():
        arrival.facts.append((EXPOSURES, dataset_of(ref_of(*name)), {meaning.project: (meaning.at, exposures)}))


async def exposures_of(read: Reader, dataset: str) -> list[tuple[str, Exposure]]:
    """List the exposures that read a dataset under any of its names, as (project, exposure) pairs."""
    merged: Exposures = {}
    for fact in (await read.many(EXPOSURES, await all_names(read, dataset))).values():
        merged = merge_exposures(merged, fact)
    return [(project, exposure) for project, (_, exposures) in merged.items() for exposure in exposures]
