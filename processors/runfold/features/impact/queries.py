"""`impact`."""

from runfold.engine.context import Context, cut_page, name_fields, read_cursor
from runfold.engine.models import Node, Page
from runfold.engine.queries import query
from runfold.engine.reading import first, together
from runfold.features.datasets.queries import late_view
from runfold.features.freshness.status import DATASET_STATUS
from runfold.features.impact.models import Dependent, Exposure
from runfold.features.impact.walk import Reached, dependents
from runfold.features.incidents.causes import must_start_by
from runfold.features.incidents.deadlines import Deadlines
from runfold.features.labels.datasets import dataset_labels
from runfold.features.labels.jobs import job_labels
from runfold.features.lineage.queries import NamedNode, existing_node
from runfold.features.parameters import Judged, Paged
from runfold.names import split
from runfold.times import optional_moment


class Downstream(NamedNode, Paged, Judged): ...


@query("impact", Downstream)
async def impact_list(context: Context, asked: Downstream) -> Page[Dependent]:
    """The jobs, datasets and exposures that depend on a job or dataset, nearest first."""
    after = read_cursor(asked.cursor, tuple[int, int, tuple[str, str]])
    reached = dependents(context.read, await existing_node(context, asked))
    found = await first(asked.limit + 1, (one async for one in reached if after is None or one[:3] > after))
    page, following = cut_page(found, asked.limit, lambda one: one[:3])
    return Page[Dependent](items=await together(_dependent(context, one) for one in page), next=following)


async def _dependent(context: Context, reached: Reached) -> Dependent:
    read, policies, (kind, ref) = context.read, context.policies, reached.node
    namespace, name, *_ = split(ref)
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
    )
    if reached.exposure is not None:
        view.exposure = Exposure(id=reached.exposure.id, type=reached.exposure.type, url=reached.exposure.url)
    elif kind == "job":
        view.owners = list((await job_labels(read, policies, ref)).owners)
        view.due_at = optional_moment(await must_start_by(Deadlines(read, policies), ref))
    else:
        view.owners = list((await dataset_labels(read, policies, ref)).owners)
        if (status := await read.get(DATASET_STATUS, ref)) and (late := await late_view(context, ref, status)):
            view.due_at, view.level = late.due_at, late.level
    return view


class ImpactQueries:
    impact = impact_list
