"""Lineage and plan views."""

from dataclasses import KW_ONLY
from typing import Annotated, Any, Literal

from runfold.queries.context import Context, name_fields, name_of
from runfold.queries.datasets import NamedDataset, existing_dataset, late_view
from runfold.queries.declaring import query
from runfold.queries.jobs import existing_job, open_failure_view
from runfold.queries.parameters import Judged, Named, Parameters, about
from runfold.queries.runs import shown_outcome
from runfold.rules import indexes, lineage, plans
from runfold.rules.aliases import all_names
from runfold.rules.dataset_status import DATASET_STATUS, changes_of
from runfold.rules.failures import is_partial
from runfold.rules.family import load_run
from runfold.rules.job_status import JOB_STATUS
from runfold.rules.reading import together
from runfold.rules.times import optional_moment
from runfold.views.common import Node
from runfold.views.datasets import Direction, Edge, Lineage, LineageNode, Plan, Step


class _OfType(Parameters):
    """A base of its own puts `type` before the name."""

    type: Annotated[Literal["job", "dataset"], about("What to start from.")]


class Walk(Named, _OfType, Judged):
    _: KW_ONLY
    direction: Annotated[Direction, about("Which way to walk.")] = "both"
    depth: Annotated[int, about("How many jobs to walk through.", ge=0)] = 20

    @property
    def among(self) -> str:
        return self.type


@query("lineage", Walk)
async def lineage_view(context: Context, asked: Walk) -> Lineage:
    read, kind, ref, direction, depth = context.read, asked.type, asked.ref, asked.direction, asked.depth
    if kind == "job":
        await existing_job(read, ref)
    else:
        ref, _ = await existing_dataset(read, ref)
    graph = lineage.Graph({(kind, ref)})
    sides = [side == "downstream" for side in ("upstream", "downstream") if direction in (side, "both")]
    await together(lineage.walk(read, graph, (kind, ref), downstream, depth) for downstream in sides)
    nodes = {node: Node.model_validate({"type": node[0], **name_fields(node[1])}) for node in sorted(graph.nodes)}
    current = {node for edge, past in graph.edges.items() if not past for node in edge} | {(kind, ref)}
    return Lineage(
        start=nodes[kind, ref],
        nodes=await together(_node_view(context, *node, past=node not in current) for node in nodes),
        edges=[
            Edge.model_validate({"from": nodes[tail], "to": nodes[head], "past": past})
            for (tail, head), past in sorted(graph.edges.items())
        ],
        truncated=graph.truncated,
    )


async def _node_view(context: Context, kind: str, ref: str, past: bool) -> LineageNode:
    fields: dict[str, Any] = {"type": kind, **name_fields(ref)}
    if kind == "job":
        [newest] = await context.read.tops([indexes.RUNS_OF_JOB + ref])
        run = await load_run(context.read, newest and newest[1])
        if newest is not None and run is not None:
            fields |= {"state": run.state, "outcome": await shown_outcome(context, newest[1], run)}
        fields |= {"open_failure": open_failure_view(await context.read.get(JOB_STATUS, ref)), "past": past}
    elif (status := await context.read.get(DATASET_STATUS, ref)) is not None:
        fields["last_write_at"] = optional_moment(status.last_write.at if status.last_write else None)
        fields["changes"] = changes_of(ref, status.raised, status.witnesses)
        fields["late"] = await late_view(context, ref, status)
        fields |= {"failing": status.failing, "dropped": status.dropped, "truncated": status.truncated}
        writer = status.last_write.run_id if status.last_write else None
        fields["partial"] = await is_partial(context.read, writer, await all_names(context.read, ref))
    return LineageNode(**fields)


async def plan_view(context: Context, name: str) -> Plan:
    dataset, _ = await existing_dataset(context.read, name)
    steps = [
        Step.model_validate(
            {
                "job": None if piece.job is None else name_of(piece.job),
                "dataset": name_of(piece.dataset),
                "partition": piece.partition,
                "reasons": sorted(piece.reasons),
            }
        )
        for piece in await plans.plan(context.read, context.policies, dataset, context.at)
    ]
    return Plan(dataset=name_of(dataset), steps=steps)


class OnePlan(NamedDataset, Judged): ...


@query("plan", OnePlan)
async def one_plan(context: Context, asked: OnePlan) -> Plan:
    """What to run again to bring a dataset up to date."""
    return await plan_view(context, asked.ref)
