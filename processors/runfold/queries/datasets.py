"""Dataset views and lists."""

from dataclasses import dataclass
from typing import Any

from msgspec import json

from runfold.errors import NotFound
from runfold.queries.context import PAGE, Context, cut_page, name_fields, name_of, names_of, shown, start_after
from runfold.rules import indexes
from runfold.rules.aliases import ALIASES, all_names, canonical_name
from runfold.rules.dataset_status import DATASET_STATUS, INHERITED_CHANGE, DatasetStatus, changes_of
from runfold.rules.datasets import combined_fact
from runfold.rules.freshness import Inquiry, flags_upstream
from runfold.rules.lateness import CALM_LEVELS, lateness
from runfold.rules.merging import value_of
from runfold.rules.names import within
from runfold.rules.plans import is_partial
from runfold.rules.reading import Reader, together
from runfold.rules.times import moment, optional_moment
from runfold.rules.writes import Write, last_write, partition_ids
from runfold.views.common import Node, Page
from runfold.views.datasets import Dataset, DatasetBrief, LastWrite, Late, Partition, QualityResult


async def existing_dataset(read: Reader, name: str) -> tuple[str, DatasetStatus]:
    """Its canonical name and its status."""
    dataset = await canonical_name(read, name)
    if (status := await read.get(DATASET_STATUS, dataset)) is None:
        raise NotFound(f"No dataset is named {shown(name)}")
    return dataset, status


async def late_view(context: Context, dataset: str, status: DatasetStatus) -> Late | None:
    if not context.policies.dataset:
        return None
    late = lateness(context.policies.for_dataset(await all_names(context.read, dataset)), status, context.at)
    return None if late is None else Late(level=late.level, due_at=optional_moment(late.due_at), message=late.message)


async def _write_view(read: Reader, dataset: str, write: Write | None) -> LastWrite | None:
    if write is None:
        return None
    return LastWrite(
        at=moment(write.at),
        run_id=write.run_id,
        job=None if write.job is None else name_of(write.job),
        row_count=write.row_count,
        version=write.version,
        partial=await is_partial(read, dataset, write),
    )


async def _brief_fields(context: Context, dataset: str, status: DatasetStatus) -> dict[str, Any]:
    names = await all_names(context.read, dataset)
    fact = await combined_fact(context.read, names)
    return name_fields(dataset) | {
        "aliases": names_of(name for name in names if name != dataset),
        "owners": value_of(fact.owners) or (),
        "description": value_of(fact.description),
        "dropped": status.last_write is not None and status.last_write.dropped,
        "quality": [
            QualityResult(
                name=result.name,
                column=result.column,
                severity=result.severity,
                success=None if result.failed is None else not result.failed,
                at=moment(at),
            )
            for at, result in fact.quality()
        ],
        "last_write": await _write_view(context.read, dataset, status.last_write),
        "changes": changes_of(dataset, status.raised, status.witnesses),
        "late": await late_view(context, dataset, status),
    }


async def dataset_brief(context: Context, dataset: str, status: DatasetStatus) -> DatasetBrief:
    return DatasetBrief(**await _brief_fields(context, dataset, status))


async def dataset_view(context: Context, name: str, limit: int, cursor: str | None = None) -> Dataset:
    read = context.read
    dataset, status = await existing_dataset(read, name)
    fields = await _brief_fields(context, dataset, status)
    partitions = await partition_list(context, dataset, limit, cursor)
    schema = value_of((await combined_fact(read, await all_names(read, dataset))).fields)
    return Dataset(
        **fields,
        fields=json.decode(schema or b"[]"),
        causes=await _causes(read, dataset, status, fields["changes"]),
        partitions=partitions.items,
        partitions_next=partitions.next,
    )


async def _causes(read: Reader, dataset: str, status: DatasetStatus, changes: list[str]) -> dict[Any, list[Node]]:
    write = status.last_write
    if write is None or not changes:
        return {}
    behind: dict[str, list[str]] = {change: [] for change in changes}
    if "code_changed" in behind and write.job is not None:
        behind["code_changed"] = [write.job]
    if "upstream_data_changed" in behind:
        behind["upstream_data_changed"] = await Inquiry(read).changed_inputs(write)
    if not behind.keys().isdisjoint(INHERITED_CHANGE.values()):
        for flag in sorted(await flags_upstream(read, status)):
            if flag[1:] != dataset and INHERITED_CHANGE[flag[0]] in behind:
                behind[INHERITED_CHANGE[flag[0]]].append(flag[1:])
    return {
        change: [Node(type="job" if change == "code_changed" else "dataset", **name_fields(ref)) for ref in refs[:PAGE]]
        for change, refs in behind.items()
    }


async def partition_list(context: Context, name: str, limit: int, cursor: str | None) -> Page[Partition]:
    read = context.read
    dataset, status = await existing_dataset(read, name)

    async def partition(id_: str) -> Partition:
        write = await last_write(read, dataset, [id_])
        changes: Any = await Inquiry(read).changes(dataset, status, write)
        return Partition(id=id_, last_write=await _write_view(read, dataset, write), changes=changes)

    ids, following = cut_page(await partition_ids(read, dataset, start_after(cursor), limit + 1), limit, str)
    return Page[Partition](items=await together(map(partition, ids)), next=following)


@dataclass(frozen=True)
class DatasetFilter:
    namespace: str | None = None
    late: str | None = None
    """A level, or `any` for every level but `ok` and `unknown`."""
    change: str | None = None
    """A change, or `any`."""
    failing: bool = False

    def index(self) -> str:
        if self.failing:
            return indexes.DATASETS_FAILING
        if self.late:
            return indexes.DATASETS_WITH_POLICY
        return indexes.DATASETS_WITH_CHANGES if self.change else indexes.DATASETS

    async def matches(self, context: Context, dataset: str, status: DatasetStatus) -> bool:
        if self.change:
            changes = changes_of(dataset, status.raised, status.witnesses)
            if not (changes if self.change == "any" else self.change in changes):
                return False
        if self.late:
            late = await late_view(context, dataset, status)
            return late is not None and (
                late.level not in CALM_LEVELS if self.late == "any" else late.level == self.late
            )
        return True


async def matching_datasets(
    context: Context, wanted: DatasetFilter, start: str, limit: int
) -> list[tuple[str, DatasetStatus]]:
    read = context.read
    prefix, size = "" if wanted.namespace is None else within(wanted.namespace), min(limit, 1_000)
    found: list[tuple[str, DatasetStatus]] = []
    while len(found) < limit and (page := await read.members(wanted.index(), prefix, start, size)):
        await read.many(ALIASES, page)
        for dataset, status in (await read.many(DATASET_STATUS, page)).items():
            if await wanted.matches(context, dataset, status):
                found.append((dataset, status))
        start, size = page[-1] + "\x00", 1_000
    return found


async def dataset_list(context: Context, wanted: DatasetFilter, limit: int, cursor: str | None) -> Page[DatasetBrief]:
    found = await matching_datasets(context, wanted, start_after(cursor), limit + 1)
    page, following = cut_page(found, limit, lambda item: item[0])
    return Page[DatasetBrief](items=await together(dataset_brief(context, *item) for item in page), next=following)
