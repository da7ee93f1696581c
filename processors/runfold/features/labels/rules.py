"""Whose a job or a dataset is, and how it is tagged."""

from typing import NamedTuple

from runfold.config.policies import JobPolicy, Policies
from runfold.engine.merging import value_of
from runfold.engine.reading import Reader
from runfold.features.datasets.aliases import all_names
from runfold.features.datasets.facts import combined_fact
from runfold.features.jobs.joins import job_fact


class Labels(NamedTuple):
    owners: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()


async def job_labels(read: Reader, policies: Policies, job: str) -> Labels:
    return Labels(value_of((await job_fact(read, job)).owners) or ())


async def dataset_labels(read: Reader, policies: Policies, dataset: str) -> Labels:
    return Labels(value_of((await combined_fact(read, await all_names(read, dataset))).owners) or ())


async def job_policy(read: Reader, policies: Policies, job: str) -> JobPolicy:
    return policies.for_job(job)
