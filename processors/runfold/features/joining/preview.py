"""What other policies would join and part, and which datasets they would watch."""

from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from itertools import chain, compress
from typing import Any, NamedTuple

from runfold.config.policies import DatasetPolicy, Policies
from runfold.engine.merging import holds_since
from runfold.engine.reading import Reader, Rule, together
from runfold.engine.tables import Table
from runfold.features.datasets.facts import DATASET_FACTS, combined_fact
from runfold.features.datasets.groups import canonical_by_name, likeness_of
from runfold.features.datasets.regrouping import sent_names
from runfold.features.freshness.status import DATASET_STATUS
from runfold.features.jobs.facts import JOB_FACTS, JobFact, merge_jobs
from runfold.features.jobs.joins import sent_job_names
from runfold.features.jobs.status import JOB_STATUS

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
    retired_jobs: list[str]
    retired_datasets: list[str]
    """Those that would take in a current one, and be retired by the correction of another."""


async def preview(read: Reader, old: Policies, new: Policies) -> Preview:
    job_names = await sent_job_names(read)
    jobs = {(old.job_joins.name_for(name), new.job_joins.name_for(name)) for name in job_names}
    links = {
        name: fact.current_links() for name, fact in (await read.many(DATASET_FACTS, await sent_names(read))).items()
    }
    before, after = _canonical(links, old), _canonical(links, new)
    datasets = {(before[name], after[name]) for name in links}
    had, has = _policies(before, old), _policies(after, new)
    changed = sorted((becomes, was) for was, becomes in datasets if _terms(had[was]) != _terms(has[becomes]))
    job_groups = _grouped((new.job_joins.name_for(name), name) for name in job_names)
    dataset_groups = _grouped((dataset, name) for name, dataset in after.items())
    return Preview(
        _regrouping(jobs),
        _regrouping(datasets),
        {name: (had[was], has[name]) for name, was in changed},
        await _newly_retired(read, JOB_STATUS, jobs, lambda job: _job_is_retired(read, job_groups[job])),
        await _newly_retired(
            read, DATASET_STATUS, datasets, lambda name: _dataset_is_retired(read, dataset_groups[name])
        ),
    )


async def _newly_retired(
    read: Reader, table: Table[Any], moves: set[tuple[str, str]], is_retired: Callable[[str], Rule[bool]]
) -> list[str]:
    joined = _regrouping(moves).joined
    statuses = await read.many(table, chain(*joined.values()))
    current = {name for name, status in statuses.items() if not status.retired}
    candidates = [name for name, own in joined.items() if not current.isdisjoint(own)]
    return list(compress(candidates, await together(map(is_retired, candidates))))


async def _job_is_retired(read: Reader, names: list[str]) -> bool:
    fact = reduce(merge_jobs, (await read.many(JOB_FACTS, names)).values(), JobFact())
    return holds_since(fact.retirement, fact.last_event_at)


async def _dataset_is_retired(read: Reader, names: list[str]) -> bool:
    return (await combined_fact(read, names)).retired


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
