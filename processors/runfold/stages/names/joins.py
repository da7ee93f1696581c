"""Job names that `[[same]]` rules make one job.

A run is indexed under its job in a dozen ways, so the job that it is joined to is kept in its fact. Then no index and
no rule needs to know of joins. Whoever derives a run checks that against the policies, and merges a correction if it
is wrong; that dirties the run again, so a correction from a round with older policies is itself corrected.

Job facts stay under the names that were sent. What a job's other names say between them is derived.
"""

from functools import reduce

from msgspec.structs import replace

from runfold.config.policies import Policies
from runfold.engine.context import Context
from runfold.engine.merging import Stored
from runfold.engine.reading import Reader
from runfold.engine.rounds import Round
from runfold.engine.tables import Entries, Facts, Table
from runfold.names import SEPARATOR
from runfold.stages.jobs import keys as job_keys
from runfold.stages.names import keys as dataset_keys
from runfold.stages.names.job_facts import JOB_FACTS, JobFact, merge_jobs
from runfold.stages.runs import keys as run_keys
from runfold.stages.runs.facts import RunFact
from runfold.stages.runs.table import RUNS


class Join(Stored):
    """Kept for a name that a rule leads elsewhere, and for the job that it leads to."""

    to: str | None = None
    others: JobFact | None = None
    """The facts of the names that lead here."""


def _entries(name: str, record: Join) -> Entries:
    return {} if record.to is None else {(dataset_keys.JOINED_NAMES + record.to, name): 0}


JOINS = Table("join", Join, _entries)
_ALONE, _NOTHING_KNOWN = Join(), JobFact()


async def job_fact(read: Reader, job: str) -> JobFact:
    """What is known of a job under all its names."""
    record = await read.get(JOINS, job) or _ALONE
    own = (None if record.to else await read.get(JOB_FACTS, job)) or _NOTHING_KNOWN
    return own if record.others is None else merge_jobs(own, record.others)


async def joined_job(read: Reader, name: str) -> str:
    return (await read.get(JOINS, name) or _ALONE).to or name


async def job_named(context: Context, name: str) -> str:
    """The job for a name that a person gave. Until a new rule has moved its runs, that is the name itself."""
    job = context.policies.job_joins.name_for(name)
    return name if job == name or await context.read.newest(run_keys.RUNS_OF_JOB + name, 1) else job


async def was_sent(read: Reader, name: str) -> bool:
    """Of a name that a rule leads elsewhere. It has no fact if only a parent facet gave it."""
    has_fact = await read.get(JOB_FACTS, name) is not None
    return has_fact or bool(await read.members(dataset_keys.JOINS_USED, name + SEPARATOR, limit=1))


def join_runs(policies: Policies, facts: Facts) -> None:
    """For the facts of an event that is being folded. It only saves a correction."""
    for table, _, run in facts:
        if table is RUNS and (job := policies.job_joins.name_for(run.job[3])) != run.job[3]:
            run.joined = 0, run.job[3], job


def move_if_misplaced(round_: Round, run_id: str, run: RunFact) -> None:
    if (job := round_.policies.job_joins.name_for(run.job[3])) != run.job_ref:
        revision = 1 + (run.joined[0] if run.joined else 0)
        round_.facts[RUNS][run_id] = RunFact(run.job, {}, {}, {}, {}, joined=(revision, run.job[3], job))


async def derive_joins(round_: Round) -> None:
    read, name_for = round_.read, round_.policies.job_joins.name_for
    dirty = round_.dirty[job_keys.DIRTY_JOB]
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
    # A rename dirties its former name as that was sent.
    dirty.update([record.to for record in (await read.many(JOINS, dirty)).values() if record.to])


def _put(read: Reader, name: str, record: Join) -> None:
    read.put(JOINS, name, None if record == _ALONE else record)


def _mark_readers(round_: Round, job: str, before: JobFact, after: JobFact) -> None:
    round_.mark_dirty([job_keys.DIRTY_JOB + job, job_keys.DIRTY_TYPE + job])
    round_.dirty[job_keys.DIRTY_JOB].update(before.former_names, after.former_names)
    if before.tasks != after.tasks:
        round_.dirty[job_keys.DIRTY_TASKS].add(job)
