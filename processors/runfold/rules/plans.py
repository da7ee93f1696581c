"""What to run again to bring a dataset up to date."""

from dataclasses import dataclass, field

from runfold.rules import indexes
from runfold.rules.aliases import all_names
from runfold.rules.dataset_status import DATASET_STATUS, DatasetStatus
from runfold.rules.family import load_run, sibling_failed_for_good
from runfold.rules.freshness import Inquiry
from runfold.rules.job_status import JOB_STATUS, present_name
from runfold.rules.reading import Reader, together
from runfold.rules.writes import Write, last_write, partition_ids

Need = tuple[str, tuple[str, ...]]
"""A dataset and the partitions of it that are read; none means all."""


@dataclass(eq=False)
class Piece:
    """A dataset or a partition, as one run made it or would make it."""

    dataset: str
    partition: str | None
    job: str | None
    reasons: list[str]
    needs: list[Need]
    upstream: list["Piece"] = field(default_factory=list, repr=False)


async def is_partial(read: Reader, dataset: str, write: Write) -> bool:
    run = await load_run(read, write.run_id)
    return run is not None and await sibling_failed_for_good(read, run, await all_names(read, dataset))


async def plan(read: Reader, dataset: str) -> list[Piece]:
    """The steps, upstream first."""
    pieces: dict[tuple[str, str | None], Piece] = {}
    met: dict[Need, list[Piece]] = {}
    frontier: list[Need] = [(dataset, ())]
    while frontier:
        for need, found in zip(frontier, await together(_pieces(read, *need) for need in frontier), strict=True):
            met[need] = [pieces.setdefault((piece.dataset, piece.partition), piece) for piece in found]
        frontier = sorted({inner for need in frontier for piece in met[need] for inner in piece.needs} - met.keys())

    readers: dict[Piece, list[Piece]] = {piece: [] for piece in pieces.values()}
    for piece in readers:
        piece.upstream = [source for need in piece.needs for source in met[need]]
        for source in piece.upstream:
            readers[source].append(piece)
    pending = [piece for piece in readers if piece.reasons]
    while pending:
        for reader in readers[pending.pop()]:
            if not reader.reasons:
                reader.reasons = ["upstream_planned"]
                pending.append(reader)
    return [piece for piece in _upstream_first(met[dataset, ()]) if piece.reasons]


async def _pieces(read: Reader, dataset: str, partitions: tuple[str, ...]) -> list[Piece]:
    status = await read.get(DATASET_STATUS, dataset)
    if status is None:
        return []
    if status.last_write is None:
        jobs = await read.many(JOB_STATUS, await read.members(indexes.PRODUCERS + dataset))
        producers = {job: producer for job, producer in jobs.items() if producer.renamed_to is None}
        inputs = {name for producer in producers.values() for name in producer.inputs} - {dataset}
        needs: list[Need] = [(name, ()) for name in sorted(inputs)]
        return [Piece(dataset, None, min(producers), ["never_written"], needs)] if producers else []

    ids = partitions or await partition_ids(read, dataset)
    writes: dict[str | None, Write] = {} if ids else {None: status.last_write}
    for id_, write in zip(ids, await together(last_write(read, dataset, [id_]) for id_ in ids), strict=True):
        if write is not None:
            writes[id_ if write.partitioned else None] = write
    return await together(_written_piece(read, dataset, status, *entry) for entry in writes.items())


async def _written_piece(read: Reader, dataset: str, status: DatasetStatus, id_: str | None, write: Write) -> Piece:
    reasons = await Inquiry(read).changes(dataset, status, write)
    if await is_partial(read, dataset, write):
        reasons = sorted([*reasons, "partial"])
    needs = [(source.name, source.partitions) for source in write.inputs if source.name != dataset]
    return Piece(dataset, id_, write.job and await present_name(read, write.job), reasons, needs)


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
