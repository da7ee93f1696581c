"""A job's edges, from the runs or the job event that define them."""

from typing import NamedTuple

from runfold.engine.merging import Stored, union, value_of
from runfold.engine.reading import Reader, Scored, newest_of
from runfold.stages.names.aliases import canonical_of_each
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


_UNDECLARED = Declared(0, ((), ()), ())


class Evidence(Stored):
    """A job's edges, with its datasets under their canonical names."""

    at: int | None
    """The time of the run or job event that defines the edges. None if no success, stream or job event does."""
    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    column_maps: ColumnMaps = ()
    sql: tuple[int, ...] = ()
    unlisted: tuple[str, ...] = ()
    """Names that only column lineage gives. Each becomes an input once an event lists it as a dataset."""


def last_declared(fact: JobFact) -> Declared | None:
    return fact.edges and Declared(*fact.edges, value_of(fact.column_maps) or (), value_of(fact.sql))


async def proven_edges(
    read: Reader, declared: Declared | None, success: Scored | None, stream: Scored | None, as_of: int | None = None
) -> Evidence:
    """Give a job's edges by whichever is newest: a job event, a success with its siblings, or a stream."""
    newest = newest_of(success, stream)
    if declared is not None and (newest is None or declared.at > newest[0]):
        return await _evidence(read, declared.at, [], declared)
    if newest is None or (run := await load_run(read, newest[1])) is None:
        return Evidence(None)
    siblings = await defining_siblings(read, run) if newest is success else {}
    begun = [one for key, one in siblings.items() if key != newest[1] and (as_of is None or one.first_seen_at <= as_of)]
    return await _evidence(read, newest[0], [run, *begun])


async def with_attempt(read: Reader, proven: Evidence, attempt: Scored | None) -> Evidence:
    """Add the edges of a later run that has not completed.

    The run may not have reached all its datasets yet, so it removes no edges.
    """
    if attempt is None or (proven.at is not None and attempt[0] <= proven.at):
        return proven
    if (run := await load_run(read, attempt[1])) is None:
        return proven
    added = await _evidence(read, None, [run])
    return Evidence(
        at=proven.at,
        inputs=union(proven.inputs, added.inputs),
        outputs=union(proven.outputs, added.outputs),
        column_maps=added.column_maps if proven.at is None else proven.column_maps,
        sql=proven.sql if proven.sql == added.sql else tuple(sorted({*proven.sql, *added.sql})),
        unlisted=union(proven.unlisted, added.unlisted),
    )


async def _evidence(read: Reader, at: int | None, runs: list[RunFact], declared: Declared = _UNDECLARED) -> Evidence:
    inputs, outputs, unlisted = set(declared.edges[0]), set(declared.edges[1]), set[str]()
    maps, sql = list(declared.column_maps), {declared.sql}
    for run in runs:
        listed, others = await listed_inputs(read, run.current(run.inputs))
        written = run.current(run.outputs)
        inputs.update(listed)
        unlisted.update(others)
        outputs.update(written)
        maps += [(name, id_) for name, use in written.items() if use.column_map and (id_ := use.column_map[1])]
        sql.add(value_of(run.sql_text))
    if maps and at is not None:
        reading = (run for run in runs if run.inputs)
        maps += [(name, NO_MAP) for run in reading for name, use in run.outputs.items() if not value_of(use.column_map)]
    canonical = await canonical_of_each(read, [*inputs, *outputs, *(name for name, _ in maps)])
    return Evidence(
        at=at,
        inputs=tuple(sorted({canonical[name] for name in inputs})),
        outputs=tuple(sorted({canonical[name] for name in outputs})),
        column_maps=tuple(sorted({(canonical[name], id_) for name, id_ in maps})),
        sql=tuple(sorted(filter(None, sql))),
        unlisted=tuple(sorted(unlisted)),
    )
