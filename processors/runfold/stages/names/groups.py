"""Works out which names are one dataset, and which of them is its canonical name."""

from collections.abc import Mapping

from runfold.config.policies import Policies
from runfold.engine.merging import Stored
from runfold.spellings import usual_spelling
from runfold.stages.names.dataset_facts import LOCATION_LINK, TABLE_LINK


class Likeness(Stored):
    """A record for a name that is not in its usual spelling, or that a rule maps to another name."""

    spellings: tuple[str, ...]
    """The usual spellings of the name and of its target, leaving out the name itself."""
    target: str | None = None


def likeness_of(policies: Policies, name: str) -> Likeness | None:
    target, usual = policies.dataset_joins.name_for(name), usual_spelling(name)
    if target == name:
        return None if usual == name else Likeness((usual,))
    return Likeness(tuple(sorted({usual, usual_spelling(target)} - {name})), target)


def canonical_by_name(links: Mapping[str, set[str]], likenesses: Mapping[str, Likeness]) -> dict[str, str]:
    """Map each name that has aliases to its canonical name.

    `links` has a key for every name that was sent. A rule's target need not be among them.
    """
    neighbours: dict[str, set[str]] = {}
    for name, declared in links.items():
        alike = likenesses[name].spellings if name in likenesses else ()
        for other in (*alike, *(link[1:] for link in declared)):
            neighbours.setdefault(name, set()).add(other)
            neighbours.setdefault(other, set()).add(name)
    found: dict[str, str] = {}
    while neighbours:
        sent = [name for name in _take_group(neighbours) if name in links]
        targets = {name: target for name in sent if name in likenesses and (target := likenesses[name].target)}
        spelled = {usual_spelling(name) for name in sent if name not in targets}
        group = {*sent, *(target for target in targets.values() if usual_spelling(target) not in spelled)}
        if len(group) > 1:
            typed = {link for name in sent for link in links[name]}
            found |= dict.fromkeys(group, min((name in targets, *_rank(name, typed)) for name in group)[-1])
    return found


def _take_group(neighbours: dict[str, set[str]]) -> list[str]:
    first, pending = neighbours.popitem()
    group = [first]
    while pending:
        name = pending.pop()
        if name in neighbours:
            group.append(name)
            pending |= neighbours.pop(name)
    return group


def _rank(name: str, links: set[str]) -> tuple[int, bool, str]:
    by_type = 0 if TABLE_LINK + name in links else 2 if LOCATION_LINK + name in links else 1
    return by_type, usual_spelling(name) != name, name
