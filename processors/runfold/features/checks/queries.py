"""`check`, of a dataset and of a run."""

from collections.abc import Sequence
from dataclasses import KW_ONLY
from itertools import chain
from typing import Annotated, get_args

from runfold.engine.context import PAGE, Context, name_of, names_of
from runfold.engine.queries import query
from runfold.engine.reading import together
from runfold.errors import InvalidInput
from runfold.features.checks.faults import faults_of, incidents_holding
from runfold.features.checks.models import Allowance, Check, Fault, RunCheck
from runfold.features.datasets.queries import NamedDataset, existing_dataset
from runfold.features.freshness.status import DATASET_STATUS
from runfold.features.lineage.upstream import producers_of, upstream_of
from runfold.features.parameters import UpToDate, about, stored_id
from runfold.features.runs.outcomes import UNDER_WAY
from runfold.features.runs.queries import run_view
from runfold.names import join
from runfold.spellings import without_partition


class DatasetGate(NamedDataset, UpToDate):
    _: KW_ONLY
    partition: Annotated[str | None, about("Test this partition.", "Id", min_length=1)] = None
    upstream: Annotated[bool, about("Test every dataset upstream too.")] = False
    allow: Annotated[
        Allowance | Sequence[Allowance],
        about(f"Pass in spite of this: {', '.join(get_args(Allowance))}. Repeatable.", "Fault"),
    ] = ()

    def wanted_partition(self) -> str | None:
        """A path may name one. Its dataset must not answer for it."""
        if (in_path := without_partition(self.ref)[1]) is None:
            return self.partition
        if not in_path or self.partition not in (None, in_path):
            raise InvalidInput("Name one partition, with no wildcard: in the path, or as `partition`")
        return in_path


@query("check", DatasetGate)
async def dataset_check(context: Context, asked: DatasetGate) -> Check:
    """Whether a dataset is fit to use, by every event published before the call. Read `passed`."""
    partition, allowed = asked.wanted_partition(), [asked.allow] if isinstance(asked.allow, str) else asked.allow
    dataset, status = await existing_dataset(context, asked.ref)
    found = await faults_of(context, dataset, status, partition)
    if asked.upstream:
        sources = (await upstream_of(context.read, dataset)).of_type("dataset")[1:]
        found += chain(*await together(_faults_upstream(context, name) for name in sources))
        found = list({repr(fault): fault for fault in found}.values())  # A view repeats those of its tables.
    faults = [fault for fault in found if fault.kind not in allowed]
    faulty = {join(fault.dataset.namespace, fault.dataset.name) for fault in faults[:PAGE]}
    return Check(
        passed=not faults,
        dataset=name_of(dataset),
        partition=partition,
        faults=faults[:PAGE],
        faults_total=len(faults),
        allowed=[fault for fault in found if fault.kind in allowed][:PAGE],
        awaits=names_of(sorted(faulty.union(*await together(_jobs_behind(context, name) for name in faulty)))),
    )


async def _faults_upstream(context: Context, dataset: str) -> list[Fault]:
    """A source that no known job writes would never pass as written. A policy still makes it `late`."""
    status = await context.read.get(DATASET_STATUS, dataset)
    faults = await faults_of(context, dataset, status) if status else []
    is_produced = bool(await producers_of(context.read, dataset))
    return [fault for fault in faults if is_produced or fault.kind != "unwritten"]


async def _jobs_behind(context: Context, dataset: str) -> list[str]:
    """Those whose runs may put it right, and the subjects of the incidents that hold it up."""
    incidents = (await incidents_holding(context, dataset))[:PAGE]
    return [*await producers_of(context.read, dataset), *(one.subject for one in incidents)]


class RunGate(UpToDate):
    id: Annotated[str, about("Its runId.")]


@query("check/run", RunGate)
async def run_check(context: Context, asked: RunGate) -> RunCheck:
    """Whether a run's outcome is `succeeded`, by every event published before the call. Read `passed`."""
    run = await run_view(context, stored_id(asked.id))
    return RunCheck(passed=run.outcome == "succeeded", ended=run.outcome not in UNDER_WAY, run=run)


class CheckQueries:
    check = dataset_check
    check_run = run_check
