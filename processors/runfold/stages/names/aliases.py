"""Aliases: names that are joined by symlinks, by their spelling or by a rule are one dataset.

This module looks aliases up, and regrouping.py derives them.
"""

from collections.abc import Collection, Iterable, Mapping

from runfold.config.policies import Policies
from runfold.engine.merging import Stored
from runfold.engine.reading import Reader
from runfold.engine.tables import Table
from runfold.spellings import usual_spelling
from runfold.stages.names import keys as dataset_keys
from runfold.stages.names.dataset_facts import DATASET_FACTS, Use, merge_uses
from runfold.stages.names.paths import dataset_of


class Alias(Stored):
    """Points a name to its dataset's canonical name. Only a dataset with several names has these records."""

    canonical: str


ALIASES = Table("alias", Alias, lambda name, alias: {(dataset_keys.NAMES + alias.canonical, name): 0})


async def canonical_names(read: Reader, names: Iterable[str]) -> tuple[str, ...]:
    """Return the canonical names of these names, sorted and without repeats."""
    names = set(names)
    aliases = await read.many(ALIASES, names)
    return tuple(sorted({aliases[name].canonical if name in aliases else name for name in names} if aliases else names))


async def canonical_of_each(read: Reader, names: Collection[str]) -> dict[str, str]:
    aliases = await read.many(ALIASES, names)
    return {name: aliases[name].canonical if name in aliases else name for name in names}


async def canonical_name(read: Reader, name: str) -> str:
    alias = await read.get(ALIASES, name)
    return name if alias is None else alias.canonical


async def all_names(read: Reader, canonical: str) -> tuple[str, ...]:
    async def listed() -> tuple[str, ...]:
        return tuple(await read.members(dataset_keys.NAMES + canonical)) or (canonical,)

    return await read.once(("names", canonical), listed) if await read.get(ALIASES, canonical) else (canonical,)


async def canonical_uses(read: Reader, uses: Mapping[str, Use]) -> dict[str, Use]:
    """Merge a run's inputs or outputs under their canonical names, sorted by name."""
    aliases = await read.many(ALIASES, uses)
    merged: dict[str, Use] = {}
    for name, use in uses.items():
        canonical = aliases[name].canonical if name in aliases else name
        merged[canonical] = merge_uses(merged[canonical], use) if canonical in merged else use
    return {name: merged[name] for name in sorted(merged)}


async def dataset_named(read: Reader, policies: Policies, sent: str) -> str:
    """Resolve a dataset name that a person gave to its canonical name, even if no event spelled it that way."""
    name = dataset_of(sent)
    for candidate in (name, usual_spelling(name), usual_spelling(policies.dataset_joins.name_for(name))):
        if await read.get(ALIASES, candidate) is not None or await read.get(DATASET_FACTS, candidate) is not None:
            return await canonical_name(read, candidate)
        if alike := await read.members(dataset_keys.ALIKE + candidate, limit=1):
            return await canonical_name(read, alike[0])
    return name
