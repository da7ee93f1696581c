"""Carrying flags downstream, touching only the datasets that they newly reach or leave.

Each dataset keeps up to two *witnesses* for each kind of flag. A witness is a flag that was raised at the dataset or
upstream of it. Two are enough to tell whether *another* dataset has the change.

A plain yes or no would keep itself alive around a cycle. So a witness that loses its support is first withdrawn from
every dataset that inherited it, and only then are the gaps filled again.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from runfold.engine.merging import holds
from runfold.engine.rounds import Round
from runfold.engine.signals import parse_dirty_key
from runfold.stages.datasets.signals import WRITTEN
from runfold.stages.datasets.staleness import SHARED_SOURCES, STALENESS
from runfold.stages.datasets.status import DATASET_STATUS, NO_STATUS, WITNESSES, few_witnesses


async def _readers(round_: Round, names: Iterable[str]) -> list[tuple[str, str]]:
    """Find the datasets that inherit flags from these datasets, as (source, reader) pairs."""
    dependents = await round_.dependents(WRITTEN, names)
    pairs = {
        (source, reader)
        for source, dirty_keys in dependents.items()
        for derivation, reader in map(parse_dirty_key, dirty_keys)
        if derivation in (STALENESS.name, SHARED_SOURCES.name)
    }
    readers = {reader for _, reader in pairs}
    # The flags will probably travel further, so the readers' own readers are fetched in the same round trip.
    round_.read.want(DATASET_STATUS, readers)
    await round_.dependents(WRITTEN, readers)
    statuses = await round_.read.many(DATASET_STATUS, readers)
    return [(name, reader) for name, reader in pairs if reader in statuses and holds(statuses[reader].upstream, name)]


async def propagate_flags(round_: Round) -> None:
    """Update witnesses after this round's changes to `raised` and `upstream`."""
    read = round_.read
    unsupported: dict[str, set[str]] = {}
    for name, stored in read.replaced.get(DATASET_STATUS, {}).items():
        old, new = stored or NO_STATUS, read.known(DATASET_STATUS)[name]
        if new is not None and (old.raised, old.upstream) != (new.raised, new.upstream):
            lost_an_edge = not set(old.upstream) <= set(new.upstream)
            unsupported[name] = set(old.witnesses) if lost_an_edge else set(old.raised) - set(new.raised)
    await _fill(round_, unsupported.keys() | await _withdraw(round_, unsupported))


async def _withdraw(round_: Round, unsupported: dict[str, set[str]]) -> set[str]:
    """Remove unsupported witnesses from these datasets and from those downstream. Return the datasets that lost any."""
    read, emptied = round_.read, set[str]()
    while unsupported:
        withdrawn = {}
        for name, status in (await read.many(DATASET_STATUS, unsupported)).items():
            if flags := unsupported[name].intersection(status.witnesses):
                kept = tuple(flag for flag in status.witnesses if flag not in flags)
                read.put(DATASET_STATUS, name, replace(status, witnesses=kept))
                withdrawn[name] = flags
        emptied.update(withdrawn)
        unsupported = {}
        for name, reader in await _readers(round_, withdrawn):
            unsupported.setdefault(reader, set()).update(withdrawn[name])
    return emptied


async def _fill(round_: Round, frontier: set[str]) -> None:
    """Top up each dataset's witnesses from its own flags and its sources, moving downstream until nothing changes."""
    read = round_.read
    while frontier:
        statuses = await read.many(DATASET_STATUS, frontier)
        hungry = {name: status for name, status in statuses.items() if len(status.witnesses) < 2 * WITNESSES}
        sources = await read.many(DATASET_STATUS, {source for status in hungry.values() for source in status.upstream})
        grown = []
        for name, status in hungry.items():
            offered = set(status.raised).union(*(sources[at].witnesses for at in status.upstream if at in sources))
            if offered.issubset(status.witnesses):
                continue
            witnesses = few_witnesses([*status.witnesses, *sorted(offered.difference(status.witnesses))])
            if len(witnesses) > len(status.witnesses):
                read.put(DATASET_STATUS, name, replace(status, witnesses=witnesses))
                grown.append(name)
        frontier = {reader for _, reader in await _readers(round_, grown)}
