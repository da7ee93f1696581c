"""The stage of a round that keeps each dataset's aliases."""

from runfold.engine.reading import Reader, together
from runfold.engine.rounds import Derivation, Round
from runfold.engine.tables import Entries, Table
from runfold.spellings import usual_spelling
from runfold.stages.names import keys as dataset_keys
from runfold.stages.names.aliases import ALIASES, Alias
from runfold.stages.names.dataset_facts import DATASET_FACTS, LISTED, TABLE_LINK
from runfold.stages.names.groups import Likeness, canonical_by_name, likeness_of
from runfold.stages.names.signals import LINKS


def _entries(name: str, likeness: Likeness) -> Entries:
    entries = {(dataset_keys.ALIKE + spelling, name): 0 for spelling in likeness.spellings}
    return entries if likeness.target is None else entries | {(dataset_keys.JOINED_DATASETS, name): 0}


LIKENESSES = Table("likeness", Likeness, _entries)


_REGROUP = Derivation("regroup", ALIASES, inputs={LISTED: None, LINKS: None})


async def derive_aliases(round_: Round) -> None:
    """Put each dataset name that is new, or whose links changed, in its group."""
    read, fresh = round_.read, list(await round_.woken(_REGROUP))
    if not fresh:
        return
    relinked = round_.sent(LINKS).union(set(fresh) - round_.sent(LISTED))
    stored = await read.many(LIKENESSES, fresh)
    others = await read.members_of_each((dataset_keys.ALIKE + name for name in fresh), limit=1)
    for name, alike in zip(fresh, others, strict=True):
        if (likeness := likeness_of(round_.policies, name)) != stored.get(name) or alike:
            read.put(LIKENESSES, name, likeness)
            relinked.add(name)
    read.reindex(LIKENESSES)
    groups = await together(_group_to_join(read, name) for name in relinked)
    joined = {name: canonical for name, canonical in zip(relinked, groups, strict=True) if canonical is not None}
    for name, canonical in joined.items():
        read.put(ALIASES, name, Alias(canonical))
    read.reindex(ALIASES)
    await _regroup(read, relinked - joined.keys())
    read.reindex(ALIASES)


async def _group_to_join(read: Reader, name: str) -> str | None:
    """Return the canonical name of the group that a name can simply join, or None if it needs a full regrouping.

    This is a shortcut for a table's new path, or a new name that a rule maps to the table. Neither changes the rest of
    the group, so the group need not be read.
    """
    fact, alias = await read.get(DATASET_FACTS, name), await read.get(ALIASES, name)
    if alias is not None or fact is None:
        return None
    likeness, usual = await read.get(LIKENESSES, name), usual_spelling(name)
    target = likeness.target if likeness else None
    ways = [*fact.current_links(), *([] if target is None else [TABLE_LINK + target])]
    if len(ways) != 1 or ways[0][0] != TABLE_LINK or (group := await read.get(ALIASES, ways[0][1:])) is None:
        return None
    if (target is None and group.canonical != ways[0][1:]) or await read.many(DATASET_FACTS, {usual} - {name}):
        return None
    linked, alike = await read.members_of_each([dataset_keys.LINKED_FROM + name, dataset_keys.ALIKE + usual], limit=2)
    return None if linked or set(alike) - {name} else group.canonical


async def _regroup(read: Reader, relinked: set[str]) -> None:
    """Follow changed links, and give each name that they reach its canonical name."""
    links, reached = await _links_around(read, relinked)
    canonical = canonical_by_name(links, await read.many(LIKENESSES, links))
    names = reached | canonical.keys()
    stored = await read.many(ALIASES, names)
    for name in names:
        alias = Alias(canonical[name]) if name in canonical else None
        if alias != stored.get(name):
            read.put(ALIASES, name, alias)


async def _links_around(read: Reader, relinked: set[str]) -> tuple[dict[str, set[str]], set[str]]:
    """Walk to every name that is, or was, joined to a name in `relinked`.

    Return the links of each such name that was sent, and the set of all the names that the walk reached.
    """
    links: dict[str, set[str]] = {}
    frontier, seen = relinked, set(relinked)
    while frontier:
        declared = {name: fact.current_links() for name, fact in (await read.many(DATASET_FACTS, frontier)).items()}
        reached = {link[1:] for own in declared.values() for link in own}
        links |= {name: set() for name in reached - links.keys()} | declared
        for index in (dataset_keys.LINKED_FROM, dataset_keys.ALIKE):
            reached.update(*await read.members_of_each(index + name for name in frontier))
        reached.update(*(likeness.spellings for likeness in (await read.many(LIKENESSES, frontier)).values()))
        aliases = await read.many(ALIASES, frontier)
        reached.update(alias.canonical for alias in aliases.values())
        heads = (name for name, alias in aliases.items() if alias.canonical == name)
        reached.update(*await read.members_of_each(dataset_keys.NAMES + name for name in heads))
        frontier = reached - seen
        seen |= frontier
    return links, seen
