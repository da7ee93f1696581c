"""The alert rules that would stay quiet when their authors expect an alert."""

from collections.abc import Iterator

from runfold.config.policies import Policies
from runfold.config.severity import USUAL_LEVELS
from runfold.engine.context import name_fields, name_of
from runfold.engine.reading import Reader, together
from runfold.interfaces.alerts.config import AlertRules, Rule
from runfold.stages.datasets.keys import DATASETS
from runfold.stages.datasets.labels import dataset_labels
from runfold.stages.incidents.kinds import ON_DATASETS
from runfold.stages.jobs.keys import JOBS, WORKFLOWS
from runfold.stages.runs.labels import job_labels
from runfold.stages.runs.own_labels import from_facts
from runfold.storage.redis.reads import reader
from runfold.storage.redis.store import Store
from runfold.views import Subject


def unmatched_rules(store: Store, rules: AlertRules) -> Iterator[str]:
    """Describe, in one line each, the rules that match nothing yet, or that match a workflow but not its tasks."""
    read, policies = reader(store), store.policies()
    yield from unknown_levels(rules, policies)
    for name, rule in rules.rule.items():
        patterns = [("namespace", rule.namespace), ("name", rule.name)]
        patterns += [("owner", one) for one in rule.owner] + [("tag", one) for one in rule.tag]
        given = ", ".join(f"{key} {pattern!r}" for key, pattern in patterns if pattern is not None)
        is_for_journals = "diverged" in rule.kind or "journal.verdict" in rule.type
        if given and not is_for_journals and not read.run(_matches_anything(read, policies, rule)):
            yield f"rule.{name} ({given}) matches nothing yet"
        elif rule.name and rule.follows_incidents and (task := read.run(_task_left_out(read, rule))):
            yield (
                f"rule.{name} ({given}) matches a workflow but not its task {task!r}, so it will not hear of that "
                "task's failures: give a name with * that covers both"
            )


def unknown_levels(rules: AlertRules, policies: Policies) -> Iterator[str]:
    """Describe, in one line each, the rules that wait for a level which no policy has."""
    levels = {*USUAL_LEVELS, *(one.level for policy in policies.dataset for one in policy.levels)}
    for name, rule in rules.rule.items():
        if rule.level is not None and rule.level not in levels:
            yield f"Alert rule {name} asks for the level {rule.level!r}, which no policy has"


def _fits(rule: Rule, ref: str) -> bool:
    return Subject(**name_fields(ref)).fits(rule.namespace, rule.name)


async def _task_left_out(read: Reader, rule: Rule) -> str | None:
    """Name one task that the rule's name does not match, of a workflow that it does match."""
    if workflows := {ref for ref in await read.members(WORKFLOWS) if _fits(rule, ref)}:
        others = [ref for ref in await read.members(JOBS) if not _fits(rule, ref)]
        for ref, labels in zip(others, await together(from_facts(read, ref) for ref in others), strict=True):
            if labels and workflows.intersection(labels.above):
                return name_of(ref).name
    return None


async def _matches_anything(read: Reader, policies: Policies, rule: Rule) -> bool:
    async def named(index: str, is_wanted: bool = True) -> list[str]:
        refs = await read.members(index) if is_wanted else []
        return [ref for ref in refs if _fits(rule, ref)]

    on_datasets = {kind in ON_DATASETS for kind in rule.kind} or {True, False}
    jobs, datasets = await named(JOBS, False in on_datasets), await named(DATASETS, True in on_datasets)
    if not (jobs or datasets) or not (rule.owner or rule.tag):
        return bool(jobs or datasets)
    if rule.include_held_up:
        datasets = await read.members(DATASETS)
    labels = await together(job_labels(read, policies, ref) for ref in jobs)
    labels += await together(dataset_labels(read, policies, ref) for ref in datasets)
    return any(rule.selects_labels(one.owners, one.tags) for one in labels)
