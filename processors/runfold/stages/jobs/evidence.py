"""A job's edges, from the runs or the job event that define them."""

from typing import NamedTuple

from runfold.engine.merging import value_of
from runfold.engine.reading import Reader, Scored, together
from runfold.stages.names import keys as dataset_keys
from runfold.stages.names.aliases import canonical_name, canonical_names
from runfold.stages.names.dataset_facts import listed_inputs
from runfold.stages.names.job_facts import ColumnMaps, Edges, JobFact
from runfold.stages.runs.facts import RunFact
from runfold.stages.runs.family import defining_siblings, load_run

NO_MAP = 0
"""Stands for a run that wrote an output with no column lineage, while another run or output has some."""


class Declared(NamedTuple):
    at: int
    edges: Edges
    column_maps: ColumnMaps
    sql: int | None = None


class Evidence(NamedTuple):
    """Its datasets go by their canonical names."""

    at: int | None
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    column_maps: ColumnMaps
    sql: tuple[int, ...]
    depends: set[str]


def newest_of(*entries: Scored | None) -> Scored | None:
    return max(filter(None, entries), default=None)


def last_declared(fact: JobFact) -> Declared | None:
    return fact.edges and Declared(*fact.edges, value_of(fact.column_maps) or (), value_of(fact.sql))


async def evidence_of(
    read: Reader,
    declared: Declared | None,
    success: Scored | None,
    stream: Scored | None,
    attempt: Scored | None,
    as_of: int | None = None,
) -> Evidence:
    """Given the newest of each kind."""
    newest, at, runs = newest_of(success, stream), None, list[RunFact]()
    if declared is not None and (newest is None or declared.at > newest[0]):
        at = declared.at
    else:
        declared = Declared(0, ((), ()), ())
        if newest is not None and (run := await load_run(read, newest[1])) is not None:
            siblings = await defining_siblings(read, run) if newest is success else {}
            begun = (one for key, one in siblings.items() if key != newest[1] and one.first_seen_at <= (as_of or 2**63))
            at, runs = newest[0], [run, *begun]
    unfinished = await load_run(read, attempt[1]) if attempt and (at is None or attempt[0] > at) else None
    every = [*runs, unfinished] if unfinished else runs

    inputs, outputs, depends = set(declared.edges[0]), set(declared.edges[1]), set[str]()
    for run in every:
        listed, unlisted = await listed_inputs(read, run.current(run.inputs))
        inputs.update(listed)
        outputs.update(run.current(run.outputs))
        depends.update(dataset_keys.DIRTY_LISTED + name for name in unlisted)
    canonical = await canonical_names(read, inputs), await canonical_names(read, outputs)

    uses = (use for run in (every if at is None else runs) for use in run.current(run.outputs).items())
    maps = [*declared.column_maps, *((name, id_) for name, use in uses if (id_ := value_of(use.column_map)))]
    if maps:
        reading = (run for run in runs if run.inputs)
        maps += [(name, NO_MAP) for run in reading for name, use in run.outputs.items() if not value_of(use.column_map)]
    targets = await together(canonical_name(read, name) for name, _ in maps)
    column_maps = tuple(sorted({(target, id_) for target, (_, id_) in zip(targets, maps, strict=True)}))
    sql = set(filter(None, [declared.sql, *(value_of(run.sql_text) for run in every)]))
    return Evidence(at, *canonical, column_maps, tuple(sorted(sql)), depends)
