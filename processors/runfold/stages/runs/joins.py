"""Puts each run under the job that the `[[same]]` rules map its job's name to; see names/joins.py."""

from runfold.config.policies import Policies
from runfold.engine.context import Context
from runfold.engine.rounds import Round
from runfold.engine.tables import Facts
from runfold.stages.runs import keys as run_keys
from runfold.stages.runs.facts import RunFact
from runfold.stages.runs.table import RUNS


def join_runs(policies: Policies, facts: Facts) -> None:
    """Set the joined job on the run facts of an event that is being folded.

    This is only a shortcut, which saves `move_if_misplaced` from correcting the run later.
    """
    for table, _, run in facts:
        if table is RUNS and (job := policies.job_joins.name_for(run.job[3])) != run.job[3]:
            run.joined = 0, run.job[3], job


def move_if_misplaced(round_: Round, run_id: str, run: RunFact) -> None:
    if (job := round_.policies.job_joins.name_for(run.job[3])) != run.job_ref:
        revision = 1 + (run.joined[0] if run.joined else 0)
        round_.facts[RUNS][run_id] = RunFact(run.job, {}, {}, {}, {}, joined=(revision, run.job[3], job))


async def job_named(context: Context, name: str) -> str:
    """Resolve a job name that a person gave. A name stands for itself until a new rule has moved its runs."""
    job = context.policies.job_joins.name_for(name)
    return name if job == name or await context.read.newest(run_keys.RUNS_OF_JOB + name, 1) else job
