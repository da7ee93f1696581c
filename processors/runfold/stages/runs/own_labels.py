"""A job's own labels, as its events give them.

While any policy selects by label, rounds use the stored record instead of the facts. So whatever they derived from the
labels is woken exactly when the record changes.
"""

from runfold.engine.merging import Stored, value_of
from runfold.engine.reading import Reader, Scored
from runfold.engine.signals import Summary
from runfold.engine.tables import Entries, Table
from runfold.names import short_digest
from runfold.stages.names.job_facts import JobFact
from runfold.stages.names.joins import job_fact
from runfold.stages.runs.family import load_run, runs_above
from runfold.stages.runs.keys import RUNS_OF_JOB
from runfold.stages.runs.label_keys import JOBS_BELOW, JOBS_WITH_LABEL


class OwnLabels(Stored):
    owners: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    above: tuple[str, ...] = ()
    """The jobs of the ancestors of this job's newest run, nearest first."""

    @classmethod
    def of(cls, fact: JobFact, above: tuple[str, ...]) -> "OwnLabels":
        return cls(value_of(fact.owners) or (), value_of(fact.tags) or (), above)


def _entries(job: str, own: OwnLabels) -> Entries:
    indexes = [JOBS_WITH_LABEL + short_digest(label) for label in (*own.owners, *own.tags)]
    indexes += [JOBS_BELOW + other for other in own.above]
    return {(index, job): 0 for index in indexes}


OWN_LABELS = Table("job-labels", OwnLabels, _entries)


LABELS = Summary[OwnLabels, OwnLabels]("labels", OWN_LABELS, lambda own: own)


async def own_labels(read: Reader, fact: JobFact, newest: Scored | None) -> OwnLabels | None:
    """Work out a job's labels from its fact and its newest run. Give None if there is no such job."""
    if newest is None or (run := await load_run(read, newest[1])) is None:
        return OwnLabels.of(fact, ()) if fact.declared else None
    above = await runs_above(read, newest[1], run)
    return OwnLabels.of(fact, tuple(dict.fromkeys([one.job_ref for one in above.values()])))


async def from_facts(read: Reader, job: str) -> OwnLabels | None:
    [newest] = await read.tops([RUNS_OF_JOB + job])
    return await own_labels(read, await job_fact(read, job), newest)
