"""The `impact` query, which lists what depends on a job, a dataset or a column."""

from collections.abc import AsyncGenerator, AsyncIterator
from dataclasses import KW_ONLY
from typing import Annotated

from runfold.engine.context import Context, cut_page, name_fields, read_cursor, shown
from runfold.engine.models import Node, Page
from runfold.engine.paging import first
from runfold.engine.queries import query
from runfold.engine.reading import Reader, together
from runfold.errors import InvalidInput, NotFound
from runfold.names import join, split
from runfold.queries.datasets.queries import late_view
from runfold.queries.impact.models import Dependent, Exposure
from runfold.queries.impact.of_column import column_dependents
from runfold.queries.impact.walk import Reached, dependents
from runfold.queries.lineage.queries import NamedNode, existing_node
from runfold.queries.parameters import Judged, Paged, about
from runfold.stages.datasets.column_graph import Column, ColumnGraph
from runfold.stages.datasets.job_graph import JobGraph
from runfold.stages.datasets.labels import dataset_labels
from runfold.stages.datasets.status import DATASET_STATUS
from runfold.stages.incidents.schedules import must_start_by
from runfold.stages.jobs.status import JOB_STATUS
from runfold.stages.runs.family import load_run
from runfold.stages.runs.from_events import MISSING_LINEAGE
from runfold.stages.runs.labels import job_is_ignored, job_labels
from runfold.times import optional_moment


class Downstream(NamedNode, Paged, Judged):
    _: KW_ONLY
    column: Annotated[str | None, about("Only what may break if this column goes.", min_length=1)] = None
    known_only: Annotated[bool, about("With `column`, leave out readers that do not say which columns they use.")] = (
        False
    )


@query("impact", Downstream)
async def impact_list(context: Context, asked: Downstream) -> Page[Dependent]:
    """List the jobs, datasets and exposures that depend on a job or dataset, nearest first."""
    after = read_cursor(asked.cursor, tuple[int, int, tuple[str, str]])
    start = await existing_node(context, asked)
    read, policies = context.read, context.policies
    reached = dependents(read, policies, start) if asked.column is None else _of_column(context, start, asked)
    unseen = (one async for one in reached if after is None or one[:3] > after)
    if context.policies.ignore and not await _is_ignored(context, start):
        unseen = _without_ignored(context, unseen, asked.limit + 1)
    found = await first(asked.limit + 1, unseen)
    page, following = cut_page(found, asked.limit, lambda one: one[:3])
    return Page[Dependent](items=await together(_dependent(context, one) for one in page), next=following)


async def _is_ignored(context: Context, node: tuple[str, str]) -> bool:
    kind, ref = node
    if kind == "job":
        return await job_is_ignored(context.read, context.policies, ref)
    status = None if kind == "exposure" else await context.read.get(DATASET_STATUS, join(*split(ref)[:2]))
    return status is not None and status.ignored


async def _without_ignored(
    context: Context, reached: AsyncIterator[Reached], size: int
) -> AsyncGenerator[Reached, None]:
    """Leave out what a policy ignores. The walk still goes through it, since what reads a sandbox would break too."""
    while some := await first(size, reached):
        for one, is_ignored in zip(some, await together(_is_ignored(context, one.node) for one in some), strict=True):
            if not is_ignored:
                yield one


async def _of_column(context: Context, start: tuple[str, str], asked: Downstream) -> AsyncIterator[Reached]:
    if start[0] != "dataset":
        raise InvalidInput("Only a dataset has columns")
    graph, key = ColumnGraph(JobGraph(context.read)), Column(start[1], asked.column or "").key
    is_known = await graph.spelling(key) or await graph.edges(key, downstream=True)
    # A mistyped name must not pass for a column that nothing uses.
    if not is_known and (await graph.schema_columns(start[1]) or await graph.mappings(start[1], downstream=True)):
        raise NotFound(f"No schema or column lineage gives {shown(start[1])} the column {asked.column!r}")
    async for one in column_dependents(graph, key):
        if not (asked.known_only and one.grounds == "unknown"):
            yield one


async def _gap_in_lineage(read: Reader, job: str) -> str | None:
    """Say why a job's outputs may not all be known, going by its newest run."""
    status = await read.get(JOB_STATUS, job)
    newest = status.tops[0] if status and status.tops else None
    run = await load_run(read, newest[1] if newest else None)
    return MISSING_LINEAGE if run is not None and MISSING_LINEAGE in run.warnings else None


async def _dependent(context: Context, reached: Reached) -> Dependent:
    read, policies, (kind, ref) = context.read, context.policies, reached.node
    namespace, name, *rest = split(ref)
    view = Dependent(
        type=kind,
        namespace=namespace,
        name=name,
        distance=reached.distance,
        via=Node(type=reached.via[0], **name_fields(reached.via[1])),
        owners=[],
        due_at=None,
        level=None,
        exposure=None,
        column=rest[0] if kind == "column" else None,
        grounds=reached.grounds,
    )
    if reached.exposure is not None:
        view.exposure = Exposure(id=reached.exposure.id, type=reached.exposure.type, url=reached.exposure.url)
    elif kind == "job":
        view.owners = list((await job_labels(read, policies, ref)).owners)
        view.due_at = optional_moment(await must_start_by(read, policies, ref))
        view.stopped = reached.stopped or await _gap_in_lineage(read, ref)
    else:
        ref = join(namespace, name)
        view.owners = list((await dataset_labels(read, policies, ref)).owners)
        if (status := await read.get(DATASET_STATUS, ref)) and (late := await late_view(context, ref, status)):
            view.due_at, view.level = late.due_at, late.level
    return view


class ImpactQueries:
    impact = impact_list
