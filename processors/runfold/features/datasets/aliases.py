"""Names joined by symlinks are one dataset."""

from collections.abc import Iterable, Mapping

from runfold.engine.merging import Stored
from runfold.engine.reading import Reader
from runfold.engine.rounds import Round
from runfold.engine.tables import Table
from runfold.features.datasets import keys as dataset_keys
from runfold.features.datasets.facts import DATASET_FACTS, LOCATION_LINK, TABLE_LINK, Use, merge_uses


class Alias(Stored):
    """Kept only for a name that has others."""

    canonical: str
    names: tuple[str, ...] = ()
    """All of them, on the canonical name's record alone."""


ALIASES = Table("alias", Alias)


async def canonical_names(read: Reader, names: Iterable[str]) -> tuple[str, ...]:
    """Sorted and distinct."""
    names = set(names)
    aliases = await read.many(ALIASES, names)
    return tuple(sorted({aliases[name].canonical if name in aliases else name for name in names} if aliases else names))


async def canonical_name(read: Reader, name: str) -> str:
    alias = await read.get(ALIASES, name)
    return name if alias is None else alias.canonical


async def all_names(read: Reader, canonical: str) -> tuple[str, ...]:
    alias = await read.get(ALIASES, canonical)
    return (alias and alias.names) or (canonical,)


async def canonical_uses(read: Reader, uses: Mapping[str, Use]) -> dict[str, Use]:
    """A run's inputs or outputs, by canonical name, in order."""
    aliases = await read.many(ALIASES, uses)
    merged: dict[str, Use] = {}
    for name, use in uses.items():
        canonical = aliases[name].canonical if name in aliases else name
        merged[canonical] = merge_uses(merged[canonical], use) if canonical in merged else use
    return {name: merged[name] for name in sorted(merged)}


async def _regroup(read: Reader, relinked: set[str]) -> set[str]:
    """Bring aliases up to date with changed links. Return the old and new canonical names of the groups that moved."""
    links = await _links_around(read, relinked)
    neighbours: dict[str, set[str]] = {name: set() for name in links}
    for name, declared in links.items():
        for link in declared:
            neighbours[name].add(link[1:])
            neighbours[link[1:]].add(name)

    moved: set[str] = set()
    stored = await read.many(ALIASES, links)
    while neighbours:
        group = _take_group(neighbours)
        canonical = _choose_canonical(group, {link for name in group for link in links[name]})
        for name in group:
            alias = Alias(canonical, group if name == canonical else ()) if len(group) > 1 else None
            if alias != stored.get(name):
                moved |= {canonical, stored[name].canonical if name in stored else name}
                read.put(ALIASES, name, alias)
    return moved


async def _links_around(read: Reader, relinked: set[str]) -> dict[str, set[str]]:
    """The links of each name that is, or was, joined to one of `relinked`."""
    links: dict[str, set[str]] = {}
    frontier = relinked
    while frontier:
        facts = await read.many(DATASET_FACTS, frontier)
        links |= {name: facts[name].current_links() if name in facts else set() for name in frontier}
        reached = {link[1:] for name in frontier for link in links[name]}
        reached.update(*await read.members_of_each(dataset_keys.LINKED_FROM + name for name in frontier))
        for alias in (await read.many(ALIASES, frontier)).values():
            reached.update(alias.names, [alias.canonical])
        frontier = reached - links.keys()
    return links


def _take_group(neighbours: dict[str, set[str]]) -> tuple[str, ...]:
    first, pending = neighbours.popitem()
    group = [first]
    while pending:
        name = pending.pop()
        if name in neighbours:
            group.append(name)
            pending |= neighbours.pop(name)
    return tuple(sorted(group))


def _choose_canonical(group: tuple[str, ...], links: set[str]) -> str:
    tables = [name for name in group if TABLE_LINK + name in links]
    return (tables or [name for name in group if LOCATION_LINK + name not in links] or group)[0]


async def derive_aliases(round_: Round) -> None:
    round_.mark_dirty(await round_.dependents(dataset_keys.DIRTY_LISTED, round_.take(dataset_keys.DIRTY_LISTED)))
    round_.dirty[dataset_keys.DIRTY_GROUP] |= await _regroup(round_.read, round_.take(dataset_keys.DIRTY_LINKS))
