"""What events say of a job's labels.

While some policy selects by label, rounds go by the stored record, so whatever they derived from it is woken
exactly when it changes.
"""

from runfold.engine.derivations import DEPENDENTS
from runfold.engine.merging import Stored, value_of
from runfold.engine.reading import Reader
from runfold.engine.rounds import Round
from runfold.engine.tables import Entries, Table
from runfold.names import short_digest
from runfold.stages.datasets.keys import DIRTY_FACETS
from runfold.stages.jobs import keys as job_keys
from runfold.stages.names.aliases import ALIASES
from runfold.stages.names.job_facts import JobFact
from runfold.stages.names.joins import job_fact
from runfold.stages.runs.family import load_run, runs_above
from runfold.stages.runs.keys import DIRTY_RUN, RUNS_OF_JOB
from runfold.stages.runs.label_keys import DIRTY_LABELS, DIRTY_RESTATED, JOBS_BELOW, JOBS_WITH_LABEL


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
    indexes = [JOBS_WITH_LABEL + short_digest(label) for label in (*own.owners, *own.tags)]
    indexes += [JOBS_BELOW + other for other in own.above]
    return woken_by | {(index, job): 0 for index in indexes}


OWN_LABELS = Table("job-labels", OwnLabels, _entries)


async def from_facts(read: Reader, job: str) -> OwnLabels | None:
    """None if there is no such job."""
    fact, [newest] = await job_fact(read, job), await read.tops([RUNS_OF_JOB + job])
    if newest is None or (run := await load_run(read, newest[1])) is None:
        return OwnLabels.of(fact, ()) if fact.declared else None
    above = await runs_above(read, newest[1], run)
    return OwnLabels.of(fact, tuple(dict.fromkeys(one.job_ref for one in above.values())))


async def derive_labels(round_: Round) -> None:
    read = round_.read
    round_.dirty[DIRTY_FACETS].update(await read.many(ALIASES, round_.take(DIRTY_RESTATED)))
    if round_.may_defer:  # The jobs come back at the backlog's end.
        return

    async def refresh(job: str) -> str | None:
        old, new = await read.get(OWN_LABELS, job), await from_facts(read, job)
        read.put(OWN_LABELS, job, new)
        return None if old == new else job

    changed = filter(None, await round_.in_groups(map(refresh, list(round_.dirty[job_keys.DIRTY_JOB]))))
    woken = await round_.dependents(DIRTY_LABELS, changed if round_.policies.select_by_label else ())
    round_.follow_ups += [key for key in woken if key[0] in (DIRTY_RUN, job_keys.DIRTY_JOB)]
    round_.mark_dirty(key for key in woken if key[0] not in (DIRTY_RUN, job_keys.DIRTY_JOB))
