"""The indexes of claims, by scope and then by claimant. A scope is a dataset name and a part of that dataset.

Indexing by claimant lets each job's latest claims be found without reading the claims of other jobs.
"""

import re
from collections.abc import Iterator

from runfold.engine.merging import value_of
from runfold.engine.reading import Reader
from runfold.engine.tables import Entries
from runfold.names import SEPARATOR, digest, short_digest, split
from runfold.stages.names.aliases import all_names
from runfold.stages.names.dataset_facts import RENAMED_AWAY, Use
from runfold.stages.runs import keys as run_keys
from runfold.stages.runs.facts import RunFact

# A part is one of these. A partition's id follows ONE_PARTITION.
WHOLE, ANY_PARTITION, ONE_PARTITION = "w", "a", "p"
LOADS = "l"
"""A part that has claimants and no claims. It lists the jobs that have claimed a name while they read another."""

# A claimant is a job's digest, or one of these.
DATASET_EVENTS = ""
EARLIER_OUTPUTS = "-"  # what rolling streams have shed
RESETS = "!"  # a second entry for each claim that may remove earlier writes

_DATED = re.compile(r"(?<!\d)20\d\d[-_/]?(?:0[1-9]|1[0-2])")


def scope(name: str, part: str) -> str:
    return f"{name}{SEPARATOR}{part}"


def claims_index(scope: str, claimant: str) -> str:
    return f"{run_keys.CLAIMS}{scope}{SEPARATOR}{claimant}"


async def claims_of_job(read: Reader, job: str, dataset: str) -> list[str]:
    """Name the indexes that hold one job's claims on a dataset, under any of its names."""
    names, claimant = await all_names(read, dataset), short_digest(job)
    return [claims_index(scope(name, part), claimant) for name in names for part in (WHOLE, ANY_PARTITION)]


def is_dated(dataset: str) -> bool:
    """Tell whether a dataset's name holds a year and a month. Its job moves on to the next date's dataset."""
    return _DATED.search(split(dataset)[1]) is not None


def version_prefix(version: str) -> str:
    """Return the prefix of this version's entries in the index of versions.

    An entry goes on with the claim's time (only for a stream's earlier output), a colon and the run id.
    """
    return digest(version, 6)


def claimed_uses(run: RunFact) -> Iterator[tuple[str, Use]]:
    """Yield a run's outputs, and the inputs that it renamed and so dropped."""
    yield from run.current(run.outputs).items()
    for name, use in run.current(run.inputs).items():
        if use.lifecycle is not None and use.lifecycle[1] == RENAMED_AWAY:
            yield name, Use(use.at, lifecycle=(use.at, "DROP"))


def add_claim(
    entries: Entries, name: str, use: Use, claimant: str, run_id: str, at: int, may_overwrite: bool = False
) -> None:
    partitions = use.named_partitions
    resets = value_of(use.lifecycle) in (("OVERWRITE",) if partitions else ("DROP", "CREATE", "RENAME"))
    resets = resets or (may_overwrite and bool(partitions))
    for part in (ANY_PARTITION, *(ONE_PARTITION + id_ for id_ in partitions)) if partitions else (WHOLE,):
        claimed = scope(name, part)
        entries[claims_index(claimed, claimant), run_id] = at
        entries[run_keys.CLAIMANTS + claimed, claimant] = at
        if resets:
            entries[claims_index(claimed, RESETS), run_id] = at
    if (version := value_of(use.version)) is not None:
        time = at if claimant == EARLIER_OUTPUTS else ""
        entries[run_keys.VERSIONS + name, f"{version_prefix(version)}{time}:{run_id}"] = 0
