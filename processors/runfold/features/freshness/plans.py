"""What to run again to bring a dataset up to date."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import compress

from runfold.config.policies import Policies
from runfold.engine.reading import Reader, together
from runfold.features.datasets.aliases import all_names
from runfold.features.freshness.claims import Write
from runfold.features.freshness.flags import Freshness, Takeover
from runfold.features.freshness.lateness import CALM_LEVELS, lateness_at
from runfold.features.freshness.status import CODE_FLAG, DATA_FLAG, DATASET_STATUS, DatasetStatus, changes_of
from runfold.features.freshness.writes import partition_ids
from runfold.features.jobs.status import JOB_STATUS, current_producers, present_name, was_not_run
from runfold.features.runs.failures import is_partial

Need = tuple[str, tuple[str, ...]]
"""A dataset and the partitions of it that are read; none means all."""


@dataclass(eq=False)
class Piece:
    """What one job put into a dataset or a partition, or would put there."""

    dataset: str
    partition: str | None
    job: str | None
    reasons: set[str] = field(default_factory=set)
    needs: set[Need] = field(default_factory=set)
    written_at: int | None = None
    truncated_at: int | None = None
    """It refills an emptied dataset. That is a reason only if something needs the rows: staging tables are left so."""
    not_run: bool = False
    upstream: list["Piece"] = field(default_factory=list, repr=False)


async def plan(read: Reader, policies: Policies, dataset: str, at: int) -> list[Piece]:
    """The steps, upstream first."""
    pieces: dict[tuple[str, str | None, str | None], Piece] = {}
    met: dict[Need, list[Piece]] = {}
    frontier: list[Need] = [(dataset, ())]
    while frontier:
        # Plans that are made together, as in an export, share what lies upstream.
        rules = (partial(_pieces, read, policies, *need, at) for need in frontier)
        pages = await together(read.once(("pieces", rule.args[2:]), rule) for rule in rules)
        for need, found in zip(frontier, pages, strict=True):
            for part in found:
                piece = pieces.setdefault(key := (part.dataset, part.partition, part.job), Piece(*key))
                piece.reasons |= part.reasons
                piece.needs |= part.needs
                piece.not_run |= part.not_run
                piece.written_at = piece.written_at or part.written_at
                piece.truncated_at = piece.truncated_at or part.truncated_at
            met[need] = [pieces[part.dataset, part.partition, part.job] for part in found]
        frontier = sorted({inner for need in frontier for piece in met[need] for inner in piece.needs} - met.keys())

    readers: dict[Piece, list[Piece]] = {piece: [] for piece in pieces.values()}
    for piece in readers:
        piece.upstream = [source for need in sorted(piece.needs) for source in met[need]]
        for source in piece.upstream:
            readers[source].append(piece)
    for piece in readers:
        if piece.truncated_at is not None and (
            piece.dataset == dataset or any((one.written_at or 0) > piece.truncated_at for one in readers[piece])
        ):
            piece.reasons.add("truncated")
    _follow([piece for piece in readers if piece.reasons], readers)
    not_run = [piece for piece in readers if piece.not_run and not piece.reasons]
    for piece in not_run:
        piece.reasons = {"not_run"}
    _follow(not_run, readers)
    return [piece for piece in _upstream_first(met[dataset, ()]) if piece.reasons]


def _follow(pending: list[Piece], readers: dict[Piece, list[Piece]]) -> None:
    """Plan what depends on these steps, and the emptied datasets that they need."""
    while pending:
        piece = pending.pop()
        for source in piece.upstream:
            if source.truncated_at is not None and "truncated" not in source.reasons:
                source.reasons = source.reasons - {"upstream_planned", "not_run"} | {"truncated"}
                pending.append(source)
        for reader in readers[piece]:
            if not reader.reasons:
                reader.reasons = {"upstream_planned"}
                pending.append(reader)


async def _pieces(read: Reader, policies: Policies, dataset: str, partitions: tuple[str, ...], at: int) -> list[Piece]:
    """Several may be of one step."""
    if (status := await read.get(DATASET_STATUS, dataset)) is None:
        return []
    freshness = Freshness(read, policies)

    async def of_partition(id_: str) -> list[Piece]:
        return await _written(freshness, dataset, status, id_, await freshness.standing((dataset, id_)))

    pages = await together(map(of_partition, partitions or await partition_ids(read, dataset)))
    if not partitions:
        pages.append(await _written(freshness, dataset, status, None, status.standing))
    pieces = [piece for page in pages for piece in page]

    written = {piece.job for piece in pieces if piece.partition is None}
    for job, reason in await _troubles(read, policies, dataset, status, at):
        needs = set() if job in written else await _current_needs(read, job, dataset)
        pieces.append(piece := Piece(dataset, None, job, needs=needs))
        if reason == "truncated":
            piece.truncated_at = status.truncated_at
        elif reason == "not_run":
            piece.not_run = True
        else:
            piece.reasons.add(reason)
        if reason == "late" and status.is_view:
            pieces += await _late_under_view(freshness, dataset, status)
    return sorted(pieces, key=lambda piece: (piece.dataset == dataset, piece.partition or "", piece.job or ""))


async def _late_under_view(freshness: Freshness, view: str, status: DatasetStatus) -> list[Piece]:
    """Defining a view again brings no data. That takes the last writer of the source that its lateness goes by."""
    names = {name for name, _ in await freshness.underlying(view, [(view, None)], status)} - {view}
    sources = await freshness.read.many(DATASET_STATUS, names)
    if (newest := max(((one.data_at or 0, name) for name, one in sources.items()), default=None)) is None:
        return []
    table, standing = newest[1], sources[newest[1]].standing
    job = standing[0].job and await present_name(freshness.read, standing[0].job)
    needs = await _current_needs(freshness.read, job, table) if standing[0].partitioned else set()
    return [Piece(table, None, job, {"late"}, needs)]


async def _current_needs(read: Reader, job: str | None, dataset: str) -> set[Need]:
    """Those of a step that no standing write gave."""
    known = None if job is None else await read.get(JOB_STATUS, job)
    return {(name, ()) for name in known.inputs if name != dataset} if known else set()


async def _written(
    freshness: Freshness, dataset: str, status: DatasetStatus, partition: str | None, standing: Sequence[Write]
) -> list[Piece]:
    read, taken, pieces = freshness.read, Takeover(), []
    for write in standing:
        footprint = await freshness.footprint(write)
        if partition is not None or not write.partitioned:
            job = write.job and await present_name(read, write.job)
            pieces.append(piece := Piece(dataset, partition if write.partitioned else None, job, written_at=write.at))
            if await is_partial(read, write.run_id, await all_names(read, dataset)):
                piece.reasons.add("partial")
            if footprint is not None:
                sources = taken.left_to(dataset, footprint)
                own = [CODE_FLAG + dataset] if await freshness.recoded([write]) else []
                if not status.is_view and await freshness.changed(footprint, sources):
                    own.append(DATA_FLAG + dataset)
                inherited = await freshness.inherited_flags(sources, (dataset,))
                piece.reasons.update(changes_of(dataset, tuple(own), inherited))
                piece.needs = {(name, use.named_partitions) for name, use in sources.items()}
        if footprint is not None:
            taken.add(dataset, footprint)
    return pieces


async def _troubles(
    read: Reader, policies: Policies, dataset: str, status: DatasetStatus, at: int
) -> list[tuple[str | None, str]]:
    """The jobs that must run for the whole dataset's sake, each with a reason."""
    producers = await current_producers(read, dataset)
    writers = [write.job and await present_name(read, write.job) for write in status.standing]
    jobs = producers | await read.many(JOB_STATUS, filter(None, writers))
    failed = sorted(job for job, one in jobs.items() if one.open_failure is not None and one.is_current)
    troubles: list[tuple[str | None, str]] = [(job, "failed") for job in failed]
    held_up = await together(was_not_run(read, job) for job in producers)
    troubles += [(job, "not_run") for job in compress(producers, held_up)]
    if not writers:
        never_written = producers and not status.dropped
        return [*troubles, (min(failed or producers), "never_written")] if never_written else troubles
    late = await lateness_at(read, policies, dataset, status, at)
    if late is not None and late.level not in CALM_LEVELS:
        troubles.append((writers[0], "late"))
    if status.truncated:
        troubles.append((writers[0], "truncated"))
    return troubles


def _upstream_first(targets: list[Piece]) -> list[Piece]:
    """Depth first, without recursion, since a chain may be thousands deep. A cycle is cut where it closes."""
    ordered: list[Piece] = []
    seen: set[Piece] = set()
    stack = [(piece, False) for piece in reversed(targets)]
    while stack:
        piece, finished = stack.pop()
        if finished:
            ordered.append(piece)
        elif piece not in seen:
            seen.add(piece)
            stack += [(piece, True), *((source, False) for source in reversed(piece.upstream))]
    return ordered
