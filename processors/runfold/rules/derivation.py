"""One round of derivation: from dirty marks to new statuses and the changes that they announce."""

from collections.abc import Iterable

from runfold.rules import indexes, marks
from runfold.rules.aliases import ALIASES, regroup
from runfold.rules.dataset_derivation import DatasetDerivation
from runfold.rules.dataset_status import DATASET_STATUS
from runfold.rules.job_status import JOB_STATUS, JobStatus, current_status, job_changes
from runfold.rules.journals import derive_journal
from runfold.rules.rounds import Round
from runfold.rules.run_derivation import RunDerivation

_NO_JOB = JobStatus("")


async def derive_marks(round_: Round, dirty: Iterable[str]) -> None:
    round_.mark(dirty)
    if round_.take(marks.POLICIES):
        await _follow_policies(round_)
    for kind in (marks.LISTED, marks.TASKS):
        round_.mark(await round_.dependents(kind, round_.take(kind)))
    await _follow_links(round_)
    await RunDerivation(round_).run()
    journals = (derive_journal(round_.read, execution, round_.clock.now) for execution in round_.take(marks.JOURNAL))
    for changes in await round_.in_groups(journals):
        round_.changes += changes
    if round_.runs_only:
        round_.follow_ups += [kind + key for kind, keys in round_.dirty.items() for key in keys]
        return
    await _derive_jobs(round_)
    await DatasetDerivation(round_).run()


async def _follow_policies(round_: Round) -> None:
    round_.follow_ups += [marks.DATASET + name for name in await round_.read.members(indexes.DATASETS)]
    outcomes = (indexes.RUNS_WITH_OUTCOME + outcome for outcome in ("running", "failed", "partly_failed"))
    for page in await round_.read.members_of_each([indexes.RUNS_IN_STATE + "RUNNING", *outcomes]):
        round_.follow_ups += [marks.RUN + run_id for run_id in page]


async def _follow_links(round_: Round) -> None:
    """Statuses hold canonical names, so all that cite a regrouped dataset are derived afresh."""
    read = round_.read
    moved = await regroup(read, round_.take(marks.LINKS))
    round_.dirty[marks.DATASET] |= moved
    for kind in (marks.DATASET, marks.WHOLE):
        round_.mark(await round_.dependents(kind, moved))
    edges = [index + name for index in (indexes.CONSUMERS, indexes.PRODUCERS) for name in moved]
    round_.dirty[marks.JOB].update(*await read.members_of_each(edges))
    aliases = await read.many(ALIASES, moved)
    absorbed = [name for name, alias in aliases.items() if alias.canonical != name]
    for name in await read.many(DATASET_STATUS, absorbed):
        read.put(DATASET_STATUS, name, None)


async def _derive_jobs(round_: Round) -> None:
    read, jobs = round_.read, list(round_.take(marks.JOB))
    stored, restated = await read.many(JOB_STATUS, jobs), []
    for job, new in zip(jobs, await round_.in_groups(current_status(read, job) for job in jobs), strict=True):
        old = stored.get(job)
        read.put(JOB_STATUS, job, new)
        round_.changes += job_changes(job, old, new, round_.clock.now)
        before, after = old or _NO_JOB, new or _NO_JOB
        if (before.code_version, before.is_current) != (after.code_version, after.is_current):
            restated.append(job)
        if before.retired != after.retired:
            round_.follow_ups.append(marks.RETIREMENT + job)
    round_.mark(await round_.dependents(marks.JOB, restated))
