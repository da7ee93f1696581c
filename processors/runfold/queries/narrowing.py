"""Finding the few jobs, runs or datasets that a filter may match, without reading all the rest.

Each function may return some that do not match, so the caller must still test each one.
"""

from itertools import chain

from runfold.engine.context import Context
from runfold.engine.reading import Reader, together
from runfold.names import join, short_digest
from runfold.queries.parameters import Labelled
from runfold.stages.datasets import keys as dataset_keys
from runfold.stages.jobs import keys as job_keys
from runfold.stages.runs import keys as run_keys
from runfold.stages.runs.label_keys import JOBS_BELOW, JOBS_WITH_LABEL

_ALL_JOBS = job_keys.JOBS, job_keys.RETIRED_JOBS, job_keys.HIDDEN_JOBS


async def all_jobs(read: Reader, prefix: str = "") -> list[str]:
    return [job for index in _ALL_JOBS async for job in read.ascending(index, prefix)]


async def jobs_that_may_have(context: Context, labels: Labelled) -> list[str]:
    """Find the jobs with this owner or tag: of their own, by a policy, or from a job above them."""
    read, label = context.read, labels.owner if labels.tag is None else labels.tag
    jobs = set(await read.members(JOBS_WITH_LABEL + short_digest(label or "")))
    giving = [policy for policy in context.policies.job if labels.tag is None and label in policy.owners]
    prefixes = {join(policy.namespace, policy.name).partition("*")[0] for policy in giving}
    named = chain(*await together(all_jobs(read, prefix) for prefix in prefixes))
    jobs.update(job for job in named if any(policy.matches(job) for policy in giving))
    return sorted(jobs.union(*await read.members_of_each(JOBS_BELOW + job for job in jobs)))


async def datasets_that_may_be_late(context: Context) -> list[str]:
    """Find the datasets that are past their deadline, and those that may have been before a later write. Sorted."""
    read, at = context.read, context.at
    names = {name async for _, name in read.descending(dataset_keys.DATASETS_DUE, (at + 1, ""), 200)}
    async for written_at, name in read.descending(dataset_keys.WATCHED_BY_WRITE):
        if written_at <= at:
            break
        names.add(name)
    return sorted(names)


async def runs_that_may_be_silent(context: Context) -> list[str]:
    """Find the runs that have been announced as stalled, and those that are past a deadline but not yet announced."""
    due = {run_id async for _, run_id in context.read.descending(run_keys.RUNS_DUE, (context.at + 1, ""), 200)}
    return sorted(due.union(await context.read.members(run_keys.SILENT_OR_SLOW_RUNS)))
