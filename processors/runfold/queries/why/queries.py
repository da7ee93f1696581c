"""The `why` query, which explains what is wrong with a dataset."""

from runfold.config.selectors import Labels
from runfold.engine.context import PAGE, Context, name_fields, name_of
from runfold.engine.models import Node
from runfold.engine.queries import query
from runfold.engine.reading import together
from runfold.queries.checks.faults import faults_of
from runfold.queries.datasets.queries import existing_dataset, late_view
from runfold.queries.incidents.queries import with_other_owners
from runfold.queries.parameters import Judged, NamedDataset
from runfold.queries.runs.errors import error_line
from runfold.queries.why.causes import Found, find_causes
from runfold.queries.why.models import PathNode, RootCause, Why
from runfold.spellings import without_partition
from runfold.stages.datasets.labels import dataset_labels
from runfold.stages.datasets.lateness import CALM_LEVELS
from runfold.stages.datasets.status import DATASET_STATUS
from runfold.stages.runs.family import load_run, log_url_of
from runfold.stages.runs.labels import job_labels
from runfold.times import optional_moment


class Troubled(NamedDataset, Judged): ...


@query("why", Troubled)
async def why_view(context: Context, asked: Troubled) -> Why:
    """Say what is wrong with a dataset, and give the path to each cause."""
    dataset, status = await existing_dataset(context, asked.ref)
    faults = await faults_of(context, dataset, status)
    if partition := without_partition(asked.ref)[1]:  # A partition has faults that its dataset may lack.
        faults = [one for one in await faults_of(context, dataset, status, partition) if one.partition] + faults
    found = await find_causes(context, dataset, status, faults)
    return Why(
        dataset=name_of(dataset),
        owners=await _owners(context, "dataset", dataset),
        last_write_at=optional_moment(status.last_write.at if status.last_write else None),
        late=await late_view(context, dataset, status),
        faults=faults,
        causes=await together(_cause_view(context, one) for one in found[:PAGE]),
        causes_total=len(found),
    )


async def _owners(context: Context, kind: str, ref: str) -> list[str]:
    labels = job_labels if kind == "job" else dataset_labels
    return list((await labels(context.read, context.policies, ref)).owners)


async def _path_node(context: Context, kind: str, ref: str) -> PathNode:
    status = await context.read.get(DATASET_STATUS, ref) if kind == "dataset" else None
    late = await late_view(context, ref, status) if status else None
    return PathNode(type=kind, **name_fields(ref), level=late.level if late and late.level not in CALM_LEVELS else None)


async def _cause_view(context: Context, found: Found) -> RootCause:
    kind, ref = found.path[-1]
    error = line = log_url = None
    if found.run_id and (run := await load_run(context.read, found.run_id)):
        error, line, log_url = run.error_message, error_line(run), await log_url_of(context.read, found.run_id, run)
    own = Labels(tuple(await _owners(context, kind, ref)))
    owners = list((await with_other_owners(context, own, found.kind, ref, found.run_id)).owners)
    return RootCause(
        kind=found.kind,
        subject=Node(type=kind, **name_fields(ref)),
        message=found.message,
        since=optional_moment(found.since),
        path=await together(_path_node(context, *node) for node in found.path),
        incident_id=found.incident_id,
        run_id=found.run_id,
        error=error,
        error_line=line,
        log_url=log_url,
        owners=owners,
    )


class WhyQueries:
    why = why_view
