"""The stage of a round that announces `dataset.schema`."""

from runfold.engine.changes import Change, named_change
from runfold.engine.context import PAGE, name_fields
from runfold.engine.models import ColumnName
from runfold.engine.rounds import Round
from runfold.stages.contents import key_of
from runfold.stages.datasets.column_graph import ColumnGraph, Overlap
from runfold.stages.datasets.job_graph import JobGraph
from runfold.stages.datasets.many_names import status_fact
from runfold.stages.datasets.schema_fields import decode_fields, difference, fields_with_id
from runfold.stages.datasets.schema_models import SchemaChange
from runfold.stages.datasets.status import DATASET_STATUS
from runfold.stages.jobs.status import JOB_STATUS


async def announce_schemas(round_: Round) -> None:
    read, known = round_.read, round_.read.known(DATASET_STATUS)
    changed = [
        (name, old.schema, new.schema)
        for name, old in read.replaced.get(DATASET_STATUS, {}).items()
        if old and old.schema and (new := known[name]) and new.schema and new.schema != old.schema
    ]
    if changed:
        read.reindex(JOB_STATUS)
        graph = ColumnGraph(JobGraph(read))
        round_.changes += filter(None, await round_.in_groups(_change(round_, graph, *one) for one in changed))


async def _change(round_: Round, graph: ColumnGraph, dataset: str, old: int, new: int) -> Change | None:
    # The new schema is read from the fact, because its content record may not arrive until the next commit.
    written = (await status_fact(round_.read, dataset)).written_schema()
    found = difference(await fields_with_id(round_.read, old), decode_fields(written) if written else None)
    if found is None:
        return None
    edges = await graph.needing(Overlap(dataset, (one.name for one in found.removed))) if found.removed else []
    used_by = sorted({edge.target for edge in edges})
    change = SchemaChange(
        id=key_of(new),
        added=found.added[:PAGE],
        removed=found.removed[:PAGE],
        retyped=found.retyped[:PAGE],
        used_by=[ColumnName(**name_fields(one.dataset), column=one.name) for one in used_by[:PAGE]],
        truncated=max(len(found.added), len(found.removed), len(found.retyped), len(used_by)) > PAGE,
    )
    return named_change("dataset.schema", dataset, key_of(old), change.model_dump(), round_.clock.now)
