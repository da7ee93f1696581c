"""The plan."""

from runfold.engine.context import Context, name_of
from runfold.engine.queries import query
from runfold.features.datasets.queries import NamedDataset, existing_dataset
from runfold.features.freshness import plans
from runfold.features.freshness.models import Plan, Step
from runfold.features.parameters import Judged


async def plan_view(context: Context, name: str) -> Plan:
    dataset, _ = await existing_dataset(context.read, name)
    steps = [
        Step(
            job=name_of(one.job) if one.job else None,
            dataset=name_of(one.dataset),
            partition=one.partition,
            reasons=sorted(one.reasons),
        )
        for one in await plans.plan(context.read, context.policies, dataset, context.at)
    ]
    return Plan(dataset=name_of(dataset), steps=steps)


class OnePlan(NamedDataset, Judged): ...


@query("plan", OnePlan)
async def one_plan(context: Context, asked: OnePlan) -> Plan:
    """What to run again to bring a dataset up to date."""
    return await plan_view(context, asked.ref)


class FreshnessQueries:
    plan = one_plan
