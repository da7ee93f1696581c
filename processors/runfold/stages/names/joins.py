"""Job names that `[[same]]` rules make one job.

A run is indexed under its job in a dozen ways, so its fact holds the job that it is joined to. Then no index and no
rule needs to know of joins. A round that derives a run checks that job against the policies, and merges a correction if
it is wrong. The correction dirties the run again, so one made under older policies is itself corrected.

Job facts stay under the names that were sent. The merged fact of a job's other names is derived.
"""

from functools import reduce

from msgspec.structs import replace

from runfold.engine.merging import Stored
from runfold.engine.reading import Reader
from runfold.engine.rounds import Derivation, Round
from runfold.engine.tables import Entries, Table
from runfold.names import SEPARATOR
from runfold.stages.names import keys as dataset_keys
from runfold.stages.names.job_facts import JOB_FACTS, JobFact, merge_jobs
from runfold.stages.names.signals import JOB_FACETS, JOB_SEEN, JOB_TYPE, TASK_IDS, TASK_LIST


class Join(Stored):
    """A record for a name that a rule maps to another job, and for the job that it is mapped to."""

    to: str | None = None
    others: JobFact | None = None
    """The merged facts of the names that rules map to this job."""


def _entries(name: str, record: Join) -> Entries:
    return {} if record.to is None else {(dataset_keys.JOINED_NAMES + record.to, name): 0}


JOINS = Table("join", Join, _entries)
_ALONE, _NOTHING_KNOWN = Join(), JobFact()


async def job_fact(read: Reader, job: str) -> JobFact:
    """Merge what is known of a job under all its names."""
    read.want(JOB_FACTS, [job])
    record = await read.get(JOINS, job) or _ALONE
    own = (None if record.to else await read.get(JOB_FACTS, job)) or _NOTHING_KNOWN
    return own if record.others is None else merge_jobs(own, record.others)


async def joined_job(read: Reader, name: str) -> str:
    return (await read.get(JOINS, name) or _ALONE).to or name


async def was_sent(read: Reader, name: str) -> bool:
    """Tell whether any event sent a name that a rule maps to another job.

    The index of joins is checked too, because a name has no fact if only a parent facet gave it.
    """
    has_fact = await read.get(JOB_FACTS, name) is not None
    return has_fact or bool(await read.members(dataset_keys.JOINS_USED, name + SEPARATOR, limit=1))


JOIN = Derivation("join", JOINS, inputs={JOB_SEEN: None, JOB_FACETS: None})


async def derive_joins(round_: Round) -> None:
    """Update where the rules map each changed job name, and the merged fact of each job's other names."""
    read, name_for = round_.read, round_.policies.job_joins.name_for
    dirty = await round_.woken(JOIN)
    records = await read.many(JOINS, dirty)
    if not (records or round_.policies.job_joins.rules):
        return
    changed: dict[str, list[JobFact]] = {job: [] for job, record in records.items() if record.others}
    shrunk: set[str] = set()
    joined = [name for name in dirty if name_for(name) != name or records.get(name, _ALONE).to]
    for name, fact in (await read.many(JOB_FACTS, joined)).items():
        record, job = records.get(name, _ALONE), name_for(name)
        if job != name:
            changed.setdefault(job, []).append(fact)
        if job != (record.to or name):
            _put(read, name, replace(record, to=None if job == name else job))
            shrunk.update(filter(None, [record.to]))
            _mark_readers(round_, name, _NOTHING_KNOWN, fact)
    read.reindex(JOINS)

    async def update(job: str) -> None:
        record, before = await read.get(JOINS, job) or _ALONE, await job_fact(read, job)
        if job in shrunk:
            facts = list((await read.many(JOB_FACTS, await read.members(dataset_keys.JOINED_NAMES + job))).values())
        else:
            facts = [*changed[job], *filter(None, [record.others])]
        _put(read, job, replace(record, others=reduce(merge_jobs, facts) if facts else None))
        _mark_readers(round_, job, before, await job_fact(read, job))

    await round_.in_groups(map(update, changed.keys() | shrunk))
    # A rename signals the former name as it was sent, so pass the signal on to the job that the name maps to.
    round_.send(JOB_FACETS, [record.to for record in (await read.many(JOINS, dirty)).values() if record.to])
    await round_.woken(JOIN)  # This stage has nothing to learn from its own signals.


def _put(read: Reader, name: str, record: Join) -> None:
    read.put(JOINS, name, None if record == _ALONE else record)


def _mark_readers(round_: Round, job: str, before: JobFact, after: JobFact) -> None:
    round_.send(JOB_FACETS, [job, *before.former_names, *after.former_names])
    round_.send(JOB_TYPE, [job])
    for signal in (TASK_IDS, TASK_LIST) if before.tasks or after.tasks else ():
        round_.send(signal, [job])
