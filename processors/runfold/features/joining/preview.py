"""What other policies would join and part, and which datasets they would watch."""

from collections.abc import Iterable, Mapping
from itertools import chain
from typing import NamedTuple

from runfold.config.policies import DatasetPolicy, Policies
from runfold.engine.reading import Reader
from runfold.features.datasets.facts import DATASET_FACTS
from runfold.features.datasets.groups import canonical_by_name, likeness_of
from runfold.features.datasets.regrouping import sent_names
from runfold.features.jobs.joins import sent_job_names

Groups = dict[str, list[str]]


class Regrouping(NamedTuple):
    joined: Groups
    """Each job or dataset that there would be, with the present ones that it would take in."""
    parted: Groups
    """Each present one, with those that it would fall into."""


class Preview(NamedTuple):
    jobs: Regrouping
    datasets: Regrouping
    policies: dict[str, tuple[DatasetPolicy | None, DatasetPolicy | None]]
    """By dataset as it would be named, a policy that it has now, and a different one that it would have."""


async def preview(read: Reader, old: Policies, new: Policies) -> Preview:
    jobs = {(old.job_joins.name_for(name), new.job_joins.name_for(name)) for name in await sent_job_names(read)}
    links = {
        name: fact.current_links() for name, fact in (await read.many(DATASET_FACTS, await sent_names(read))).items()
    }
    before, after = _canonical(links, old), _canonical(links, new)
    datasets = {(before[name], after[name]) for name in links}
    had, has = _policies(before, old), _policies(after, new)
    changed = sorted((becomes, was) for was, becomes in datasets if _terms(had[was]) != _terms(has[becomes]))
    return Preview(_regrouping(jobs), _regrouping(datasets), {name: (had[was], has[name]) for name, was in changed})


def _canonical(links: Mapping[str, set[str]], policies: Policies) -> dict[str, str]:
    likenesses = {name: likeness for name in links if (likeness := likeness_of(policies, name))}
    return {name: name for name in links} | canonical_by_name(links, likenesses)


def _grouped(pairs: Iterable[tuple[str, str]]) -> Groups:
    groups: Groups = {}
    for key, member in sorted(pairs):
        groups.setdefault(key, []).append(member)
    return groups


def _policies(canonical: Mapping[str, str], policies: Policies) -> dict[str, DatasetPolicy | None]:
    groups = _grouped((dataset, name) for name, dataset in canonical.items())
    return {dataset: policies.for_dataset(names) for dataset, names in groups.items()}


def _terms(policy: DatasetPolicy | None) -> object:
    return policy and policy.model_dump(exclude={"namespace", "name"})


def _regrouping(moves: set[tuple[str, str]]) -> Regrouping:
    """From (what it is, what it would be) for each name. A new name alone is a join."""
    parted = {was: parts for was, parts in _grouped(moves).items() if len(parts) > 1}
    sources = _grouped((becomes, was) for was, becomes in moves)
    joined = {name: own for name, own in sources.items() if own != [name] and (len(own) > 1 or own[0] not in parted)}
    return Regrouping(joined, parted)


async def unused_rules(read: Reader, policies: Policies) -> list[str]:
    """A line about each `[[same]]` rule that applies to no name."""
    unused: dict[int, str] = {}
    for kind, joins, names in (
        ("job", policies.job_joins, sent_job_names),
        ("dataset", policies.dataset_joins, sent_names),
    ):
        used = set(chain(*map(joins.rules_for, await names(read)))) if joins.rules else set()
        unused |= {number: kind for number in joins.rules if number not in used}
    return [f"same[{number + 1}] applies to no {kind} yet" for number, kind in sorted(unused.items())]
