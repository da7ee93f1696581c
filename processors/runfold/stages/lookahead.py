"""Prefetches what the rules will ask for about routine runs.

A round trip costs as much as deriving a few runs, and each stage would need several. So a round starts with three round
trips that all the stages share. This only saves time: a rule reads whatever it finds missing.
"""

from itertools import chain

from runfold.engine.index_queries import Members, Newest, Query
from runfold.engine.reading import together
from runfold.engine.rounds import Round
from runfold.stages.datasets.many_names import SUMMARIES
from runfold.stages.datasets.signals import WRITTEN
from runfold.stages.datasets.status import DATASET_STATUS
from runfold.stages.incidents.status import HELD_PATHS, JOB, SUBJECTS
from runfold.stages.jobs.status import JOB_STATUS
from runfold.stages.names import keys as dataset_keys
from runfold.stages.names.aliases import ALIASES
from runfold.stages.names.dataset_facts import DATASET_FACTS
from runfold.stages.names.job_facts import JOB_FACTS
from runfold.stages.names.joins import JOINS
from runfold.stages.names.signals import DATASET_FACETS, JOB_SEEN, RESTATED
from runfold.stages.runs import keys as run_keys
from runfold.stages.runs.facts import RunFact
from runfold.stages.runs.failures import MENDERS
from runfold.stages.runs.family import same_job_children
from runfold.stages.runs.own_labels import OWN_LABELS
from runfold.stages.runs.signals import ENDING, EXECUTION, FAILED_RUN, FAMILY, RUN, TASKS
from runfold.stages.runs.status import RUN_STATUS
from runfold.stages.runs.table import RUNS

_MOST_RUNS = 500
"""A larger round does not read ahead, since it shares its round trips among so many rules that they cost little."""


async def read_ahead(round_: Round) -> None:
    read, run_ids = round_.read, round_.sent(RUN) | round_.sent(FAILED_RUN)
    if not 0 < len(run_ids) <= _MOST_RUNS or round_.is_backlog:
        return
    jobs, described = round_.sent(JOB_SEEN), round_.sent(RESTATED) | round_.sent(DATASET_FACETS)

    # 1. Read what the dirty keys name.
    read.want(RUNS, run_ids | round_.sent(TASKS))
    read.want(RUN_STATUS, run_ids)
    for table in (JOB_STATUS, JOB_FACTS, JOINS, OWN_LABELS):
        read.want(table, jobs)
    read.want(SUBJECTS, [JOB + job for job in jobs])
    read.want(ALIASES, described)
    read.want_answers(Members(run_keys.CHILDREN + one) for one in round_.sent(FAMILY) | round_.sent(ENDING))
    read.want_answers(Members(run_keys.RUNS_OF_EXECUTION + one) for one in round_.sent(EXECUTION))
    await together([round_.look_up_dependents(), read.wait()])

    # 2. Read what those runs name.
    known = read.known(RUNS)
    runs = [run for run_id in run_ids if (run := known.get(run_id)) is not None]
    parents = [parent for run in runs if (parent := known.get(run.task_of or "")) is not None]
    written = {name for run in runs if run.ended_at is not None for name in run.outputs}
    read.want_answers(chain.from_iterable(map(_asked_about, runs)))
    read.want_answers(Members(run_keys.RUNS_OF_EXECUTION + one.execution) for one in parents if one.execution)
    read.want(ALIASES, [name for run in runs for name in (*run.inputs, *run.outputs)])
    read.want(DATASET_FACTS, [name for run in runs for name, use in run.inputs.items() if use.implied])
    for table in (JOB_FACTS, JOINS):
        read.want(table, [parent.job_ref for parent in parents if parent.reports])
    await read.wait()

    # 3. Read the datasets that the runs wrote, with the sources and the readers of those datasets.
    aliases = read.known(ALIASES)
    sources = {name for run in runs if run.ended_at is not None for name in run.inputs}
    datasets = {alias.canonical if (alias := aliases.get(name)) else name for name in written}
    grouped = {alias.canonical for name in written | described if (alias := aliases.get(name))}
    read.want(
        DATASET_STATUS, [alias.canonical if (alias := aliases.get(name)) else name for name in sources | described]
    )
    read.want(DATASET_STATUS, datasets)
    read.want(HELD_PATHS, datasets)
    read.want(ALIASES, grouped)
    read.want(SUMMARIES, grouped)
    read.want(DATASET_FACTS, grouped.union(filter(aliases.get, described)))
    read.want_answers(Members(dataset_keys.NAMES + dataset) for dataset in grouped)
    await together([round_.dependents(WRITTEN, datasets), read.wait()])


def _asked_about(run: RunFact) -> list[Query]:
    job, parent_id, queries = run.job_ref, run.task_of, list[Query]()
    if parent_id is not None and (run.ended_at is not None or run.report.attempt is not None):
        queries.append(same_job_children(parent_id, job))
    if run.execution is not None:
        queries.append(Members(run_keys.RUNS_OF_EXECUTION + run.execution))
    if run.completed is not None:
        queries.append(Newest(run_keys.ATTEMPTS + job))
        if run.traits.is_query and parent_id is not None:
            queries.append(Members(run_keys.FAILED_QUERIES + parent_id))
    elif run.ended_at is not None:
        queries += [Newest(index + job, 2) for index in MENDERS]
    return queries
