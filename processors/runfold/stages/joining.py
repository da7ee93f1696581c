"""The stage that starts moving names when the `[[same]]` rules change, and notes when the move has finished."""

from itertools import chain

from runfold.config.policies import Policies
from runfold.engine.merging import Stored
from runfold.engine.reading import Reader, together
from runfold.engine.rounds import Round
from runfold.engine.signals import POLICIES, Signal
from runfold.engine.tables import Table
from runfold.names import join, split
from runfold.stages.datasets import keys as freshness_keys
from runfold.stages.jobs import keys as job_keys
from runfold.stages.names import keys as dataset_keys
from runfold.stages.names.aliases import ALIASES, all_names
from runfold.stages.names.dataset_facts import DATASET_FACTS
from runfold.stages.names.groups import likeness_of
from runfold.stages.names.joins import JOINS, Join
from runfold.stages.names.regrouping import LIKENESSES
from runfold.stages.names.signals import JOB_FACETS, LINKS
from runfold.stages.runs import keys as run_keys
from runfold.stages.runs.signals import RUN

# One pass moves the runs and a second derives them. By the third pass, both are known to have ended.
_PASSES = 3
_ONLY_KEY = ""
_PASSES_LEFT = Signal("joining")
"""A countdown. The subject is how many passes are left until new rules have had their whole effect."""


class Progress(Stored):
    rules_digest: str = ""
    passes_left: int = 0


PROGRESS = Table("joining", Progress)


async def is_joining(read: Reader, policies: Policies) -> bool:
    """Tell whether some views still reflect earlier `[[same]]` rules."""
    return (await read.get(PROGRESS, _ONLY_KEY) or Progress()) != Progress(policies.same_digest)


async def start_joining(round_: Round) -> None:
    passes_left, has_new_policies = set(map(int, round_.sent(_PASSES_LEFT))), bool(round_.sent(POLICIES))
    if not (passes_left or has_new_policies):
        return
    old = await round_.read.get(PROGRESS, _ONLY_KEY) or Progress()
    new = Progress(old.rules_digest, old.passes_left - (old.passes_left in passes_left))
    if has_new_policies:
        # Search even if the digest is unchanged, since other rules may have been in force since the last search.
        (jobs, runs), datasets = await jobs_to_move(round_), await datasets_to_move(round_)
        for signal, keys in ((JOB_FACETS, jobs), (RUN, runs), (LINKS, datasets)):
            round_.follow_ups += [signal.prefix + key for key in keys]
        new = Progress(round_.policies.same_digest, _PASSES if jobs or runs or datasets else new.passes_left)
    if new.passes_left:
        round_.follow_ups.append(f"{_PASSES_LEFT.prefix}{new.passes_left}")
    round_.read.put(PROGRESS, _ONLY_KEY, None if new == Progress() else new)


_ALL_NAMES = dataset_keys.JOB_NAMES, dataset_keys.JOINS_USED, job_keys.JOBS, job_keys.RETIRED_JOBS, job_keys.HIDDEN_JOBS


def _name_and_job(join_used: str) -> tuple[str, str]:
    parts = split(join_used)
    return join(*parts[:2]), join(*parts[2:])


async def sent_job_names(read: Reader) -> set[str]:
    """Collect the job names as events sent them. Some have no fact, since only a parent facet gave them."""
    names, used, *jobs = await read.members_of_each(_ALL_NAMES)
    pairs = list(map(_name_and_job, used))
    return {*names, *(name for name, _ in pairs), *set(chain(*jobs)).difference(job for _, job in pairs)}


async def jobs_to_move(round_: Round) -> tuple[set[str], set[str]]:
    """Find the job names that the rules now map to a different job, and the runs that may be under the wrong job."""
    read, name_for = round_.read, round_.policies.job_joins.name_for
    names, used, *jobs = await read.members_of_each(_ALL_NAMES)
    records = await read.many(JOINS, names)
    moving = {name for name in names if name_for(name) != (records.get(name, Join()).to or name)}
    left = {job for job in chain(*jobs) if name_for(job) != job}
    left.update(job for name, job in map(_name_and_job, used) if name_for(name) != job)
    runs = await read.members_of_each([run_keys.DISCARDED_RUNS, *(run_keys.RUNS_OF_JOB + job for job in left)])
    return moving, set(chain(*runs))


async def sent_names(read: Reader) -> list[str]:
    """List every dataset name that has been derived, as events sent it."""
    pages = await read.members_of_each([freshness_keys.DATASETS, freshness_keys.RETIRED_DATASETS])
    datasets = [dataset for page in pages for dataset in page]
    grouped = await read.many(ALIASES, datasets)
    groups = await together(all_names(read, dataset) for dataset in grouped)
    # A rule's target is the only name in a group that may never have been sent. It then has no fact.
    sent = await read.many(DATASET_FACTS, (name for group in groups for name in group))
    return [*(dataset for dataset in datasets if dataset not in grouped), *sent]


async def datasets_to_move(round_: Round) -> list[str]:
    """Find the dataset names that the rules now map differently than before."""
    read, policies = round_.read, round_.policies
    names = await (sent_names(read) if policies.dataset_joins.rules else read.members(dataset_keys.JOINED_DATASETS))
    stored = await read.many(LIKENESSES, names)
    return [name for name in names if likeness_of(policies, name) != stored.get(name)]
