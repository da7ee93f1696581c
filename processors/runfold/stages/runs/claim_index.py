"""Where claims are indexed: by scope, which is a part of a dataset name, and within that by claimant.

So each job's latest claims are found without reading those of the others.
"""

from collections.abc import Iterator, Sequence
from functools import partial

from runfold.engine.merging import value_of
from runfold.engine.reading import Reader, first
from runfold.engine.tables import Entries
from runfold.names import SEPARATOR
from runfold.stages.datasets import keys as freshness_keys
from runfold.stages.names.dataset_facts import RENAMED_AWAY, Use
from runfold.stages.runs import keys as run_keys
from runfold.stages.runs.facts import RunFact
from runfold.times import DAY

WHOLE, ANY_PARTITION, ONE_PARTITION = "w", "a", "p"

# A claimant is a job's digest, or one of these.
EARLIER_OUTPUTS = "-"  # what rolling streams have shed
RESETS = "!"  # a second entry for each claim that may remove earlier writes

CLAIMANTS_READ = 1_000
"""The latest of a scope. docs/freshness.md states this."""
STANDS_FOR = 35 * DAY
_FEW_CLAIMANTS = 32


def scope(name: str, part: str) -> str:
    return f"{name}{SEPARATOR}{part}"


def claims_index(scope: str, claimant: str) -> str:
    return f"{run_keys.CLAIMS}{scope}{SEPARATOR}{claimant}"


async def claimants_of_each(read: Reader, scopes: Sequence[str]) -> list[list[str]]:
    """At least the latest of each that still have a claim."""
    pages = await read.newest_of_each((run_keys.CLAIMANTS + one for one in scopes), _FEW_CLAIMANTS)
    return [
        [claimant for _, claimant in page]
        if len(page) < _FEW_CLAIMANTS
        else await read.once(("claimants", one), partial(_still_claiming, read, one))
        for one, page in zip(scopes, pages, strict=True)
    ]


async def _still_claiming(read: Reader, scope: str) -> list[str]:
    """A name stays listed when its runs are joined to another job, and must not crowd out a write that may stand."""
    entries = read.descending(run_keys.CLAIMANTS + scope, size=CLAIMANTS_READ)
    found: list[str] = []
    newest = None
    while len(found) < CLAIMANTS_READ and (page := await first(CLAIMANTS_READ, entries)):
        tops = await read.tops(claims_index(scope, claimant) for _, claimant in page)
        found += [claimant for (_, claimant), top in zip(page, tops, strict=True) if top]
        newest = page[0][0] if newest is None else newest
        if found and newest - page[-1][0] > STANDS_FOR:
            break
    return found[:CLAIMANTS_READ]


def claimed_uses(run: RunFact) -> Iterator[tuple[str, Use]]:
    """Its outputs, and the inputs that it renamed."""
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


def dirtied_by_use(name: str, use: Use) -> list[str]:
    if not (partitions := use.named_partitions):
        return [freshness_keys.DIRTY_DATASET + name]
    return [f"{freshness_keys.DIRTY_PARTITION}{name}{SEPARATOR}{id_}" for id_ in partitions]


def dirtied_by_claims(run: RunFact) -> list[str]:
    return [] if run.claimed_at is None else [key for claimed in claimed_uses(run) for key in dirtied_by_use(*claimed)]
