"""Carrying flags downstream, touching only the datasets that they newly reach or leave.

Each dataset keeps, for each kind of flag, up to two witnesses: flags raised at it or upstream of it. Two are enough
to tell whether *another* dataset has the change. A plain yes or no would keep itself alive round a cycle, so a
witness that loses its support is first withdrawn from all who took it, and only then are the gaps filled again.
"""

from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from runfold.engine.derivations import DEPENDENTS
from runfold.engine.merging import holds
from runfold.engine.reading import Reader
from runfold.stages.datasets import keys as freshness_keys
from runfold.stages.datasets.status import CODE_FLAG, DATA_FLAG, DATASET_STATUS, DatasetStatus

_WITNESSES = 2


def few_witnesses(flags: Sequence[str]) -> tuple[str, ...]:
    """The first of each kind."""
    return tuple(flag for kind in (CODE_FLAG, DATA_FLAG) for flag in [f for f in flags if f[0] == kind][:_WITNESSES])


class _Readers:
    """Who inherits a dataset's flags: by the stored index, and by the edges that this round added."""

    def __init__(self, read: Reader, rewired: Mapping[str, DatasetStatus]) -> None:
        self._read = read
        self._stored: dict[str, list[str]] = {}
        self._added: dict[str, list[str]] = {}
        for name, status in rewired.items():
            for source in status.upstream:
                self._added.setdefault(source, []).append(name)

    async def of(self, names: Iterable[str]) -> list[tuple[str, str]]:
        """(source, reader) pairs."""
        names = list(names)
        unread = [name for name in names if name not in self._stored]
        found = await self._read.members_of_each(DEPENDENTS + freshness_keys.DIRTY_DATASET + name for name in unread)
        self._stored |= {
            name: [dirty_key[1:] for dirty_key in page if dirty_key[0] == freshness_keys.DIRTY_DATASET]
            for name, page in zip(unread, found, strict=True)
        }
        pairs = [(name, reader) for name in names for reader in {*self._stored[name], *self._added.get(name, ())}]
        statuses = await self._read.many(DATASET_STATUS, {reader for _, reader in pairs})
        return [
            (name, reader) for name, reader in pairs if reader in statuses and holds(statuses[reader].upstream, name)
        ]


async def propagate_flags(read: Reader) -> None:
    """Update witnesses after this round's changes to `raised` and `upstream`."""
    rewired: dict[str, DatasetStatus] = {}
    unsupported: dict[str, set[str]] = {}
    for name, stored in read.replaced.get(DATASET_STATUS, {}).items():
        old, new = stored or DatasetStatus(), read.known(DATASET_STATUS)[name]
        if new is not None and (old.raised, old.upstream) != (new.raised, new.upstream):
            rewired[name] = new
            lost_an_edge = not set(old.upstream) <= set(new.upstream)
            unsupported[name] = set(old.witnesses) if lost_an_edge else set(old.raised) - set(new.raised)
    readers = _Readers(read, rewired)
    await _fill(read, readers, rewired.keys() | await _withdraw(read, readers, unsupported))


async def _withdraw(read: Reader, readers: _Readers, unsupported: dict[str, set[str]]) -> set[str]:
    emptied: set[str] = set()
    while unsupported:
        withdrawn = {}
        for name, status in (await read.many(DATASET_STATUS, unsupported)).items():
            if flags := unsupported[name].intersection(status.witnesses):
                kept = tuple(flag for flag in status.witnesses if flag not in flags)
                read.put(DATASET_STATUS, name, replace(status, witnesses=kept))
                withdrawn[name] = flags
        emptied.update(withdrawn)
        unsupported = {}
        for name, reader in await readers.of(withdrawn):
            unsupported.setdefault(reader, set()).update(withdrawn[name])
    return emptied


async def _fill(read: Reader, readers: _Readers, frontier: set[str]) -> None:
    while frontier:
        statuses = await read.many(DATASET_STATUS, frontier)
        hungry = {name: status for name, status in statuses.items() if len(status.witnesses) < 2 * _WITNESSES}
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
        frontier = {reader for _, reader in await readers.of(grown)}
