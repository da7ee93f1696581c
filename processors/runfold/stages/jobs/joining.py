"""The stage of a round that starts names moving when the rules change, and notes when they have arrived."""

from itertools import chain

from runfold.config.policies import Policies
from runfold.engine.merging import Stored
from runfold.engine.reading import Reader
from runfold.engine.rounds import Round
from runfold.engine.tables import Table
from runfold.names import join, split
from runfold.stages.jobs import keys as job_keys
from runfold.stages.jobs.keys import DIRTY_JOB
from runfold.stages.names import keys as dataset_keys
from runfold.stages.names.joins import JOINS, Join
from runfold.stages.names.keys import DIRTY_LINKS
from runfold.stages.names.regrouping import datasets_to_move
from runfold.stages.runs import keys as run_keys
from runfold.stages.runs.joining_keys import DIRTY_PROGRESS
from runfold.stages.runs.keys import DIRTY_RUN

# One pass moves the runs and one derives them. A key that waits for a third knows that both have ended.
_PASSES = 3
_ONLY_KEY = ""


class Progress(Stored):
    rules_digest: str = ""
    passes_left: int = 0


PROGRESS = Table("joining", Progress)


async def is_joining(read: Reader, policies: Policies) -> bool:
    """Whether some views still go by earlier rules."""
    return (await read.get(PROGRESS, _ONLY_KEY) or Progress()) != Progress(policies.same_digest)


async def start_joining(round_: Round) -> None:
    passes_left = set(map(int, round_.take(DIRTY_PROGRESS)))
    if not (passes_left or round_.has_new_policies):
        return
    old = await round_.read.get(PROGRESS, _ONLY_KEY) or Progress()
    new = Progress(old.rules_digest, old.passes_left - (old.passes_left in passes_left))
    if round_.has_new_policies:
        # Even if the rules seem the same: others may have been in force since the last look.
        (jobs, runs), datasets = await jobs_to_move(round_), await datasets_to_move(round_)
        for kind, keys in ((DIRTY_JOB, jobs), (DIRTY_RUN, runs), (DIRTY_LINKS, datasets)):
            round_.follow_ups += [kind + key for key in keys]
        new = Progress(round_.policies.same_digest, _PASSES if jobs or runs or datasets else new.passes_left)
    if new.passes_left:
        round_.follow_ups.append(f"{DIRTY_PROGRESS}{new.passes_left}")
    round_.read.put(PROGRESS, _ONLY_KEY, None if new == Progress() else new)


_ALL_NAMES = dataset_keys.JOB_NAMES, dataset_keys.JOINS_USED, job_keys.JOBS, job_keys.RETIRED_JOBS, job_keys.HIDDEN_JOBS


def _name_and_job(join_used: str) -> tuple[str, str]:
    parts = split(join_used)
    return join(*parts[:2]), join(*parts[2:])


async def sent_job_names(read: Reader) -> set[str]:
    """Some have no fact, since only a parent facet gave them."""
    names, used, *jobs = await read.members_of_each(_ALL_NAMES)
    pairs = list(map(_name_and_job, used))
    return {*names, *(name for name, _ in pairs), *set(chain(*jobs)).difference(job for _, job in pairs)}


async def jobs_to_move(round_: Round) -> tuple[set[str], set[str]]:
    """The names that the rules now lead elsewhere than they did, and the runs that may be under the wrong job."""
    read, name_for = round_.read, round_.policies.job_joins.name_for
    names, used, *jobs = await read.members_of_each(_ALL_NAMES)
    records = await read.many(JOINS, names)
    moving = {name for name in names if name_for(name) != (records.get(name, Join()).to or name)}
    left = {job for job in chain(*jobs) if name_for(job) != job}
    left.update(job for name, job in map(_name_and_job, used) if name_for(name) != job)
    runs = await read.members_of_each([run_keys.DISCARDED_RUNS, *(run_keys.RUNS_OF_JOB + job for job in left)])
    return moving, set(chain(*runs))
