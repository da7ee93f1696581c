"""What events say of a job's labels. It is derived and stored only while some policy selects by label.

Rounds then go by the stored record, so whatever they derived from it is woken exactly when it changes.
"""

from runfold.engine.keys import DEPENDENTS
from runfold.engine.merging import Stored, value_of
from runfold.engine.reading import Reader
from runfold.engine.rounds import Round
from runfold.engine.tables import Entries, Table
from runfold.stages.datasets.keys import DIRTY_FACETS
from runfold.stages.jobs import keys as job_keys
from runfold.stages.names.aliases import ALIASES
from runfold.stages.names.job_facts import JobFact
from runfold.stages.names.joins import job_fact
from runfold.stages.runs.family import load_run, runs_above
from runfold.stages.runs.keys import DIRTY_RUN, RUNS_OF_JOB
from runfold.stages.runs.label_keys import DIRTY_LABELS, DIRTY_RESTATED, LABELLED_JOBS


class OwnLabels(Stored):
    owners: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    above: tuple[str, ...] = ()
    """The jobs of the runs that its newest run is a task of, nearest first."""

    @classmethod
    def of(cls, fact: JobFact, above: tuple[str, ...]) -> "OwnLabels":
        return cls(value_of(fact.owners) or (), value_of(fact.tags) or (), above)


def _entries(job: str, own: OwnLabels) -> Entries:
    woken_by = {(DEPENDENTS + DIRTY_LABELS + other, job_keys.DIRTY_JOB + job): 0 for other in own.above}
    return woken_by | {(LABELLED_JOBS, job): 0}


OWN_LABELS = Table("job-labels", OwnLabels, _entries)


async def from_facts(read: Reader, job: str) -> OwnLabels | None:
    """None if there is no such job."""
    fact, [newest] = await job_fact(read, job), await read.tops([RUNS_OF_JOB + job])
    if newest is None or (run := await load_run(read, newest[1])) is None:
        return OwnLabels.of(fact, ()) if fact.declared else None
    above = await runs_above(read, newest[1], run)
    return OwnLabels.of(fact, tuple(dict.fromkeys(one.job_ref for one in above.values())))


async def derive_labels(round_: Round) -> None:
    read, is_needed = round_.read, round_.policies.select_by_label
    round_.dirty[DIRTY_FACETS].update(await read.many(ALIASES, round_.take(DIRTY_RESTATED)))
    if round_.has_new_policies and is_needed:
        lists = job_keys.JOBS, job_keys.RETIRED_JOBS, job_keys.HIDDEN_JOBS, LABELLED_JOBS
        round_.follow_ups += [job_keys.DIRTY_JOB + job for page in await read.members_of_each(lists) for job in page]
    elif round_.has_new_policies:
        for job in await read.many(OWN_LABELS, await read.members(LABELLED_JOBS)):
            read.put(OWN_LABELS, job, None)
    if not is_needed or round_.may_defer:  # The jobs come back at the backlog's end.
        return

    async def refresh(job: str) -> str | None:
        old, new = await read.get(OWN_LABELS, job), await from_facts(read, job)
        read.put(OWN_LABELS, job, new)
        return None if old == new else job

    changed = filter(None, await round_.in_groups(map(refresh, list(round_.dirty[job_keys.DIRTY_JOB]))))
    woken = await round_.dependents(DIRTY_LABELS, changed)
    round_.follow_ups += [key for key in woken if key[0] in (DIRTY_RUN, job_keys.DIRTY_JOB)]
    round_.mark_dirty(key for key in woken if key[0] not in (DIRTY_RUN, job_keys.DIRTY_JOB))
