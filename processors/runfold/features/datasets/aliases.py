"""Names joined by symlinks are one dataset."""

from collections.abc import Iterable, Mapping

from runfold.engine.merging import Stored
from runfold.engine.reading import Reader, together
from runfold.engine.rounds import Round
from runfold.engine.tables import Table
from runfold.features.datasets import keys as dataset_keys
from runfold.features.datasets.facts import DATASET_FACTS, LOCATION_LINK, TABLE_LINK, Use, merge_uses


class Alias(Stored):
    """Kept only for a name that has others."""

    canonical: str


ALIASES = Table("alias", Alias, lambda name, alias: {(dataset_keys.NAMES + alias.canonical, name): 0})


async def canonical_names(read: Reader, names: Iterable[str]) -> tuple[str, ...]:
    """Sorted and distinct."""
    names = set(names)
    aliases = await read.many(ALIASES, names)
    return tuple(sorted({aliases[name].canonical if name in aliases else name for name in names} if aliases else names))


async def canonical_name(read: Reader, name: str) -> str:
    alias = await read.get(ALIASES, name)
    return name if alias is None else alias.canonical


async def all_names(read: Reader, canonical: str) -> tuple[str, ...]:
    async def listed() -> tuple[str, ...]:
        return tuple(await read.members(dataset_keys.NAMES + canonical)) or (canonical,)

    return await read.once(("names", canonical), listed) if await read.get(ALIASES, canonical) else (canonical,)


async def canonical_uses(read: Reader, uses: Mapping[str, Use]) -> dict[str, Use]:
    """A run's inputs or outputs, by canonical name, in order."""
    aliases = await read.many(ALIASES, uses)
    merged: dict[str, Use] = {}
    for name, use in uses.items():
        canonical = aliases[name].canonical if name in aliases else name
        merged[canonical] = merge_uses(merged[canonical], use) if canonical in merged else use
    return {name: merged[name] for name in sorted(merged)}


async def _regroup(read: Reader, relinked: set[str]) -> set[str]:
    """Follow changed links. Return the names that moved, with their old and new canonical names."""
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
            alias = Alias(canonical) if len(group) > 1 else None
            if alias != stored.get(name):
                moved |= {name, canonical, stored[name].canonical if name in stored else name}
                read.put(ALIASES, name, alias)
    return moved


async def _join_its_table(read: Reader, name: str) -> str | None:
    """A new path of a table leaves the rest of the group as it is, so that is not read. Return the table."""
    fact, alias = await read.get(DATASET_FACTS, name), await read.get(ALIASES, name)
    if alias is not None or fact is None or len(links := fact.current_links()) != 1:
        return None
    kind, table = (link := links.pop())[0], link[1:]
    if kind != TABLE_LINK or await read.get(ALIASES, table) != Alias(table):
        return None
    if await read.members(dataset_keys.LINKED_FROM + name, limit=1):
        return None
    read.put(ALIASES, name, Alias(table))
    return table


async def _links_around(read: Reader, relinked: set[str]) -> dict[str, set[str]]:
    """The links of each name that is, or was, joined to one of `relinked`."""
    links: dict[str, set[str]] = {}
    frontier = relinked
    while frontier:
        facts = await read.many(DATASET_FACTS, frontier)
        links |= {name: facts[name].current_links() if name in facts else set() for name in frontier}
        reached = {link[1:] for name in frontier for link in links[name]}
        reached.update(*await read.members_of_each(dataset_keys.LINKED_FROM + name for name in frontier))
        aliases = await read.many(ALIASES, frontier)
        reached.update(alias.canonical for alias in aliases.values())
        heads = (name for name, alias in aliases.items() if alias.canonical == name)
        reached.update(*await read.members_of_each(dataset_keys.NAMES + name for name in heads))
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
    read, relinked = round_.read, round_.take(dataset_keys.DIRTY_LINKS)
    tables = await together(_join_its_table(read, name) for name in relinked)
    joined = {name: table for name, table in zip(relinked, tables, strict=True) if table is not None}
    read.reindex(ALIASES)
    moved = await _regroup(read, relinked - joined.keys())
    read.reindex(ALIASES)
    round_.dirty[dataset_keys.DIRTY_GROUP].update(joined, joined.values(), moved)
