"""What to run again to bring a dataset up to date."""

from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, starmap

from runfold.config.policies import Policies
from runfold.engine.context import Context
from runfold.engine.reading import Reader, together
from runfold.names import digest
from runfold.queries.plans.missing_partitions import failed_partitions
from runfold.queries.plans.partition_flags import Reading, inherited_changes
from runfold.queries.plans.tasks import places_of
from runfold.queries.plans.troubles import blockers_of, troubles_of
from runfold.stages.datasets.claim_pages import partition_ids
from runfold.stages.datasets.flags import Freshness, Takeover
from runfold.stages.datasets.status import CODE_FLAG, DATA_FLAG, DATASET_STATUS, DatasetStatus, changes_of
from runfold.stages.jobs.status import JOB_STATUS, job_to_rerun
from runfold.stages.names.aliases import all_names
from runfold.stages.runs.claims import Claim
from runfold.stages.runs.partial_writes import is_partial


@dataclass(eq=False)
class Need:
    """A dataset, and the partitions of it that are read. An empty `partitions` means the whole dataset.

    Steps depend on each other through needs, so that n steps which each read n others are not n² edges.
    """

    dataset: str
    partitions: tuple[str, ...]
    stopped_run: str | None = None
    """With this, the need is not for a dataset, but for whatever stopped this run of a workflow."""


@dataclass(eq=False)
class Piece:
    """What one job put into a dataset or a partition, or would put there."""

    dataset: str
    partition: str | None
    job: str | None
    reasons: set[str] = field(default_factory=set)
    needs: set[Need] = field(default_factory=set)
    readings: set[Reading] = field(default_factory=set)
    """The sources of its writes that read named partitions. The flags inherited from those are not stored."""
    written_at: int | None = None
    truncated_at: int | None = None
    """When the dataset was emptied, if this piece would fill it again.

    That is a reason to run only if something needs the rows, since staging tables are often left empty.
    """
    not_run: bool = False
    missing: set[str] = field(default_factory=set)
    """If a step for a whole dataset is needed only for some partitions, their ids."""


Met = dict[Need, list[Piece]]
_CHANGE_NOTHING = {"failed", "failing", "silent", "missed", "late", "not_run", "upstream_planned"}
"""The reasons which do not mean that data already written is out of date."""
_MAY_BE_NARROWED = {"failed", "late", "never_written", "upstream_planned"}


async def own_pieces(read: Reader, policies: Policies, dataset: str, at: int) -> list[Piece]:
    """Find what each job put into a whole dataset, without looking further upstream."""
    finder = _Finder(read, policies, at)
    return await finder.pieces(await finder.need(dataset))


async def plan(read: Reader, policies: Policies, dataset: str, at: int, settled: Container[str] = ()) -> list[Piece]:
    """Find the steps, upstream first. The walk stops at `settled` datasets, which are known to lead to no step."""
    finder = _Finder(read, policies, at)
    pieces: dict[tuple[str, str | None, str | None], Piece] = {}
    met: Met = {}
    frontier = [target := await finder.need(dataset)]
    while frontier:
        wanted: set[Need] = set()
        met |= {need: [] for need in frontier if need.dataset in settled}
        frontier = [need for need in frontier if need not in met]
        for need, found in zip(frontier, await together(map(finder.pieces, frontier)), strict=True):
            for part in found:
                if (piece := pieces.get(key := (part.dataset, part.partition, part.job))) is None:
                    piece = pieces[key] = Piece(*key)
                piece.reasons |= part.reasons
                piece.needs |= part.needs
                piece.readings |= part.readings
                piece.not_run |= part.not_run
                piece.written_at = piece.written_at or part.written_at
                piece.truncated_at = piece.truncated_at or part.truncated_at
                wanted |= part.needs
            met[need] = [pieces[part.dataset, part.partition, part.job] for part in found]
        frontier = _in_order(need for need in wanted if need not in met)
    await _inherit_through_partitions(read, policies, pieces.values())

    graph = _Graph(met, pieces.values())
    for piece in pieces.values():
        if piece.truncated_at is not None and (piece.dataset == dataset or graph.last_read(piece) > piece.truncated_at):
            piece.reasons.add("truncated")
    graph.follow([piece for piece in pieces.values() if piece.reasons])
    not_run = [piece for piece in pieces.values() if piece.not_run and not piece.reasons]
    for piece in not_run:
        piece.reasons = {"not_run"}
    graph.follow(not_run)
    in_step = _keeping_in_step(met, pieces.values())
    _merge_healthy_partitions(met, pieces)
    steps = [piece for piece in _upstream_first(met, met[target]) if piece.reasons]
    await _name_missing_partitions(read, met, steps, in_step, pieces)
    return await _as_tasks(read, met, steps)


def _keeping_in_step(met: Met, pieces: Iterable[Piece]) -> set[tuple[str, str | None]]:
    """Find each dataset and job whose partitions read only the partition of the same name from planned inputs."""
    planned = {need for need, found in met.items() if any(one.reasons for one in found)}
    reads = {
        (one.dataset, one.job, need.partitions == (one.partition,))
        for one in pieces
        if one.partition is not None
        for need in one.needs & planned
    }
    return {(dataset, job) for dataset, job, _ in reads if (dataset, job, False) not in reads}


async def _name_missing_partitions(
    read: Reader, met: Met, steps: list[Piece], in_step: Container[object], written: Container[object]
) -> None:
    """Narrow each step that is needed only for the partitions of failed runs, its own job's or those upstream."""
    unwritten = [one for one in steps if one.partition is None and one.written_at is None]
    narrow = [one for one in unwritten if one.reasons <= _MAY_BE_NARROWED]
    failed = {one: one.job for one in narrow if one.job and "failed" in one.reasons}
    found = await together(failed_partitions(read, job, one.dataset) for one, job in failed.items())
    own = dict(zip(failed, found, strict=True))
    planned = {need: [one for one in pieces if one.reasons] for need, pieces in met.items()} if any(found) else {}
    for step in narrow if planned else ():
        if step in own and not own[step]:
            continue
        if any(planned[need] for need in step.needs) and (step.dataset, step.job) not in in_step:
            continue
        if not all(one.missing for need in step.needs for one in planned[need]):
            continue
        missing = own.get(step, set()).union(*(one.missing for need in step.needs for one in planned[need]))
        # Writing an old partition again would not end lateness.
        if "late" not in step.reasons or any((step.dataset, id_, step.job) not in written for id_ in missing):
            step.missing = missing


async def _as_tasks(read: Reader, met: Met, steps: list[Piece]) -> list[Piece]:
    """Put each workflow's steps in the order of its tasks, and give a statement's step to the task that sends it."""
    places = await places_of(read, {step.job for step in steps if step.job})
    workflows = [places[step.job].workflow if step.job else None for step in steps]
    queues: dict[str | None, list[Piece]] = {}
    for step, workflow in zip(steps, workflows, strict=True):
        queues.setdefault(workflow, []).append(step)
    in_turn = {
        workflow: iter(sorted(queue, key=lambda step: places[step.job or ""].turn) if workflow else queue)
        for workflow, queue in queues.items()
    }
    if (wanted := [next(in_turn[workflow]) for workflow in workflows]) != steps:
        steps = [piece for piece in _upstream_first(met, wanted) if piece.reasons]
    merged: dict[tuple[str, str | None, str | None], Piece] = {}
    for step in steps:
        partitions: list[str | None] = [*sorted(step.missing)]
        for partition in partitions or [step.partition]:
            key = step.dataset, partition, step.job and places[step.job].run_as
            merged[key] = Piece(*key, reasons=step.reasons | merged.pop(key, step).reasons)
    return list(merged.values())


def _merge_healthy_partitions(met: Met, pieces: dict[tuple[str, str | None, str | None], Piece]) -> None:
    """Replace the steps for partitions that only wait for a missing run with one step for each job and dataset.

    A run that failed or never came has changed no partition, so those already written need not be written again.
    """
    healthy = {one for one in pieces.values() if one.partition is not None and one.reasons == {"upstream_planned"}}
    if not healthy:
        return
    readers: Met = {need: [] for need in met}
    for piece in pieces.values():
        for need in piece.needs:
            readers[need].append(piece)
    meets: dict[Piece, list[Need]] = {}
    for need, found in met.items():
        for piece in found:
            meets.setdefault(piece, []).append(need)
    rewritten = [one for one in pieces.values() if one.reasons - _CHANGE_NOTHING]
    while rewritten:
        healthy.discard(piece := rewritten.pop())
        rewritten += (reader for need in meets.pop(piece, ()) for reader in readers.pop(need, ()))
    merged = {}
    for piece in healthy:
        key = piece.dataset, None, piece.job
        merged[piece] = whole = pieces.setdefault(key, Piece(*key))
        whole.reasons = whole.reasons or {"upstream_planned"}
        whole.needs |= piece.needs
    met |= {need: [merged.get(piece, piece) for piece in found] for need, found in met.items()}


def _in_order(needs: Iterable[Need]) -> list[Need]:
    return sorted(needs, key=lambda need: (need.dataset, need.partitions, need.stopped_run or ""))


async def _inherit_through_partitions(read: Reader, policies: Policies, pieces: Iterable[Piece]) -> None:
    by_dataset: dict[str, list[Piece]] = {}
    for piece in pieces:
        if piece.readings:
            by_dataset.setdefault(piece.dataset, []).append(piece)

    async def inherit(dataset: str, own: list[Piece]) -> None:
        readings = frozenset(reading for piece in own for reading in piece.readings)
        found = await read.once((dataset, readings), partial(inherited_changes, read, policies, dataset, readings))
        for piece in own:
            piece.reasons.update(*(found[reading] for reading in piece.readings))

    await together(starmap(inherit, by_dataset.items()))


class _Graph:
    def __init__(self, met: Met, pieces: Iterable[Piece]) -> None:
        self._unneeded = dict(met)
        """The pieces of each need that no step has yet."""
        self._readers: Met = {need: [] for need in met}
        """The pieces that read each need, for the needs that no step meets yet."""
        self._meets: dict[Piece, list[Need]] = {}
        for piece in pieces:
            for need in piece.needs:
                self._readers[need].append(piece)
        self._read_at = {need: max((one.written_at or 0 for one in self._readers[need]), default=0) for need in met}
        for need, found in met.items():
            for piece in found:
                self._meets.setdefault(piece, []).append(need)

    def last_read(self, piece: Piece) -> int:
        return max(self._read_at[need] for need in self._meets[piece])

    def follow(self, pending: list[Piece]) -> None:
        """Plan what depends on these steps, and the emptied datasets that they need."""
        while pending:
            piece = pending.pop()
            for source in (one for need in piece.needs for one in self._unneeded.pop(need, ())):
                if source.truncated_at is not None and "truncated" not in source.reasons:
                    source.reasons = source.reasons - {"upstream_planned", "not_run"} | {"truncated"}
                    pending.append(source)
            for reader in (one for need in self._meets[piece] for one in self._readers.pop(need, ())):
                if not reader.reasons:
                    reader.reasons = {"upstream_planned"}
                    pending.append(reader)


class _Finder:
    """Finds each thing once. Plans that are made together, as in an export, share what lies upstream."""

    def __init__(self, read: Reader, policies: Policies, at: int) -> None:
        self._read, self._policies, self._at = read, policies, at
        self._context = Context(read, policies, at)

    async def need(self, dataset: str, partitions: tuple[str, ...] = (), stopped_run: str | None = None) -> Need:
        """Return the one `Need` for these arguments. Needs are compared by identity, since partitions may be many."""

        async def new() -> Need:
            return Need(dataset, partitions, stopped_run)

        return await self._read.once(("need", dataset, partitions, stopped_run), new)

    async def pieces(self, need: Need) -> list[Piece]:
        """Find the pieces that meet a need. Several of them may belong to one step."""
        if need.stopped_run is not None:
            return await self._read.once((need, self._at), partial(self._blockers, need.stopped_run))
        return await self._read.once((need, self._at), partial(self._pieces, need.dataset, need.partitions))

    async def _blockers(self, stopped_run: str) -> list[Piece]:
        return [
            Piece(dataset, None, job, {reason}, await self._current_needs(job, dataset))
            for job, reason, dataset in await blockers_of(self._context, stopped_run)
        ]

    async def _pieces(self, dataset: str, partitions: tuple[str, ...]) -> list[Piece]:
        read = self._read
        if (status := await read.get(DATASET_STATUS, dataset)) is None:
            return []
        ids: list[str | None] = list(partitions) or [*await partition_ids(read, dataset), None]
        pages = await together(
            read.once(("written", dataset, id_), partial(self._written, dataset, status, id_)) for id_ in ids
        )
        pieces = [piece for page in pages for piece in page]

        # A job whose write has fallen in any partition that is read would write that from its current inputs.
        writers = [{piece.job for piece in page if piece.partition is None} for page in pages]
        written = set.intersection(*writers) if partitions else set.union(*writers)
        troubles = await troubles_of(self._context, dataset, status)
        for job, reason, stopped_runs, listed_for in troubles:
            needs = set() if job in written else await self._current_needs(job, dataset)
            needs.update([await self.need("", stopped_run=run_id) for run_id in stopped_runs])
            pieces.append(piece := Piece(listed_for or dataset, None, job, needs=needs))
            if reason == "truncated":
                piece.truncated_at = status.truncated_at
            elif reason == "not_run":
                piece.not_run = True
            else:
                piece.reasons.add(reason)
            if reason == "late" and status.is_view:
                pieces += await self._late_under_view(dataset, status)
        # A table is loaded, then checked, and only then are the tasks that waited for the check run. A job with no
        # write of its own goes after the writers, since it may be a task that only runs them.
        turns = {job: 2 if job in status.testers else 0 if job in written else 1 for job, *_ in troubles}
        turns |= {job: 3 for job, reason, *_ in troubles if reason == "not_run"}
        return sorted(
            pieces, key=lambda one: (one.dataset == dataset, turns.get(one.job, 0), one.partition or "", one.job or "")
        )

    async def _late_under_view(self, view: str, status: DatasetStatus) -> list[Piece]:
        """Find the step that would fix a late view: the last writer of the most recently written table under it.

        Defining the view again would bring no data.
        """
        underlying = await Freshness(self._read, self._policies).underlying(view, [(view, None)], status)
        sources = await self._read.many(DATASET_STATUS, {name for name, _ in underlying} - {view})
        if (newest := max(((one.data_at or 0, name) for name, one in sources.items()), default=None)) is None:
            return []
        table, standing = newest[1], sources[newest[1]].standing
        job = await job_to_rerun(self._read, standing[0].job, table)
        needs = await self._current_needs(job, table) if standing[0].partitioned else set()
        return [Piece(table, None, job, {"late"}, needs)]

    async def _current_needs(self, job: str | None, dataset: str) -> set[Need]:
        """Return a job's current inputs as needs, for a step that comes from no standing write."""
        known = None if job is None else await self._read.get(JOB_STATUS, job)
        return {await self.need(name) for name in known.inputs_of(dataset) if name != dataset} if known else set()

    async def _written(self, dataset: str, status: DatasetStatus, partition: str | None) -> list[Piece]:
        read, freshness, pieces = self._read, Freshness(self._read, self._policies), []
        standing = status.standing if partition is None else await freshness.standing((dataset, partition))
        taken, later = Takeover(standing), ""
        for write in standing:
            footprint = await freshness.footprint(write)
            if partition is not None or not write.partitioned:
                # A run that wrote many partitions is judged once for all that have the same later writes.
                key = "judged", dataset, write.run_id, write.has_sources, later
                one = await read.once(key, partial(self._judged, dataset, status, write, taken))
                id_ = partition if write.partitioned else None
                pieces.append(Piece(dataset, id_, one.job, one.reasons, one.needs, one.readings, write.at))
            if footprint is not None and write is not standing[-1]:
                taken.add(dataset, write, footprint)
                later = digest(f"{later}{footprint.run_id}{taken.has_backfill(footprint)}", 16)
        return pieces

    async def _judged(self, dataset: str, status: DatasetStatus, write: Claim, taken: Takeover) -> Piece:
        read, freshness = self._read, Freshness(self._read, self._policies)
        piece = Piece(dataset, None, await job_to_rerun(read, write.job, dataset))
        if await is_partial(read, write.run_id, await all_names(read, dataset)):
            piece.reasons.add("partial")
        if (footprint := await freshness.footprint(write)) is not None:
            sources = taken.left_to(dataset, footprint)
            own = [CODE_FLAG + dataset] if await freshness.recoded([write]) else []
            if not status.is_view and await freshness.changed(footprint, sources, taken.has_backfill(footprint)):
                own.append(DATA_FLAG + dataset)
            whole = await read.many(DATASET_STATUS, (name for name, use in sources.items() if not use.named_partitions))
            inherited = tuple(flag for source in whole.values() for flag in source.witnesses)
            piece.reasons.update(changes_of(dataset, tuple(own), inherited))
            piece.needs = {await self.need(name, use.named_partitions) for name, use in sources.items()}
            if any(use.named_partitions for use in sources.values()):
                piece.readings = {Reading(sources)}
        return piece


def _upstream_first(met: Met, starts: list[Piece]) -> list[Piece]:
    """Order these pieces and all that they need, upstream first, cutting a cycle where it closes.

    The search is depth first but does not recurse, since a chain may be thousands deep.
    """
    ordered: list[Piece] = []
    seen: set[Piece] = set()
    unvisited = {need: iter(pieces) for need, pieces in met.items()}
    stack: list[tuple[Piece | None, Iterator[Piece]]] = [(None, iter(starts))]
    while stack:
        if (source := next(stack[-1][1], None)) is None:
            ordered += filter(None, [stack.pop()[0]])
        elif source not in seen:
            seen.add(source)
            stack.append((source, chain(*(unvisited[need] for need in _in_order(source.needs)))))
    return ordered
