"""A dataset's owners and tags, and the policy that they select."""

from collections.abc import Sequence
from functools import partial

from runfold.config.policies import DatasetPolicy, Policies
from runfold.config.selectors import Labels
from runfold.engine.merging import value_of
from runfold.engine.reading import Reader, together
from runfold.stages.datasets.many_names import policies_naming, status_fact
from runfold.stages.datasets.status import DATASET_STATUS, DatasetStatus
from runfold.stages.jobs.status import current_producers
from runfold.stages.names.dataset_facts import DatasetFact
from runfold.stages.runs.labels import is_selected, job_labels
from runfold.stages.runs.signals import NEW_WRITER


def labels_from(fact: DatasetFact, named: Sequence[DatasetPolicy], of_writer: Labels) -> Labels:
    """Work out a dataset's labels from its fact, its policies and the labels of the job that writes it.

    `named` holds the policies whose patterns match one of the dataset's names. Tags are combined. Owners come from the
    fact, or else from a policy, or else from the writer.
    """
    tags = tuple(sorted({*(value_of(fact.tags) or ()), *of_writer.tags}))
    by_policy = (policy.owners for policy in named if policy.owners and policy.fits(Labels(tags=tags)))
    return Labels(value_of(fact.owners) or next(by_policy, of_writer.owners), tags)


def scheduling(named: Sequence[DatasetPolicy], labels: Labels) -> DatasetPolicy | None:
    return next((policy for policy in named if policy.has_schedule and policy.fits(labels)), None)


async def dataset_labels(read: Reader, policies: Policies, dataset: str, status: DatasetStatus | None = None) -> Labels:
    status = status or await read.get(DATASET_STATUS, dataset)
    writer = next((write.job for write in status.standing if write.job), None) if status else None
    return await _labels_if_written_by(read, policies, dataset, writer)


async def _labels_if_written_by(read: Reader, policies: Policies, dataset: str, writer: str | None) -> Labels:
    of_writer = Labels() if writer is None else await job_labels(read, policies, writer)
    named = await policies_naming(read, policies, dataset) if policies.give_owners else ()
    return labels_from(await status_fact(read, dataset), named, of_writer)


async def dataset_is_ignored(read: Reader, policies: Policies, dataset: str, status: DatasetStatus | None) -> bool:
    """Say whether a rule ignores a dataset. An alias does not count, so joining a CI name cannot hide production.

    A dataset inherits labels from its last writer. So it must also be selected with those of each other job that
    produces it, or one write from a sandbox would hide a production table.
    """
    rules = policies.ignoring("dataset", dataset)
    if not await is_selected(rules, partial(dataset_labels, read, policies, dataset, status)):
        return False
    if not all(rule.selects_by_label for rule in rules):
        return True
    NEW_WRITER.watch(read, dataset)
    labels = partial(_labels_if_written_by, read, policies, dataset)
    return all(
        await together(is_selected(rules, partial(labels, job)) for job in await current_producers(read, dataset))
    )


async def dataset_policy(
    read: Reader, policies: Policies, dataset: str, status: DatasetStatus | None = None
) -> DatasetPolicy | None:
    """Find the policy that says when a dataset is due. Labels are read only if they can affect the choice."""
    if policies.ignore and await dataset_is_ignored(read, policies, dataset, status):
        return None
    named = await policies_naming(read, policies, dataset)
    first = next((policy for policy in named if policy.has_schedule), None)
    if first is None or not first.selects_by_label:
        return first
    return scheduling(named, await dataset_labels(read, policies, dataset, status))
