"""Which ended runs a view still cites, and so must outlive retention."""

from collections.abc import Iterable

from runfold.rules import indexes
from runfold.rules.aliases import canonical_uses
from runfold.rules.family import ancestors, children, defining_siblings, load_run, sharing_tasks
from runfold.rules.inventories import captures_newest_first, kinds_of
from runfold.rules.job_status import INDEXES_READ, newest_of
from runfold.rules.merging import value_of
from runfold.rules.names import short_digest
from runfold.rules.reading import Reader, together
from runfold.rules.runs import RunFact
from runfold.rules.writes import last_write

_WRAPPERS = 5
"""How many nested runs may each repeat the output of the one that really wrote it."""


class Citations:
    """Answers for many runs at once, reading what they share only once."""

    def __init__(self, read: Reader) -> None:
        self._read = read
        self._own: dict[str, set[str]] = {}
        self._with_tasks: dict[str, set[str]] = {}

    async def uncited(self, runs: dict[str, RunFact]) -> list[str]:
        read = self._read
        parents = await read.counts(indexes.CHILDREN + run_id for run_id in runs)
        leaves = {run_id: run for (run_id, run), count in zip(runs.items(), parents, strict=True) if not count}
        chains = dict(zip(leaves, await together(ancestors(read, run_id) for run_id in leaves), strict=True))
        family = {member: await load_run(read, member) for chain in chains.values() for member in chain}
        await together(map(self._study, {member.job_ref for member in family.values() if member}))

        def cited_by_a_job(run_id: str) -> bool:
            in_a_snapshot = (
                member in self._with_tasks[run.job_ref] for member in chains[run_id] if (run := family[member])
            )
            return run_id in self._own[leaves[run_id].job_ref] or any(in_a_snapshot)

        left = {run_id: run for run_id, run in leaves.items() if not cited_by_a_job(run_id)}
        writes = await together(self._writes(run_id, run) for run_id, run in left.items())
        left = {run_id: run for (run_id, run), wrote in zip(left.items(), writes, strict=True) if not wrote}
        return list(await self._without_makers_of_partial(left))

    async def _study(self, job: str) -> None:
        """Find the runs that a job's views cite, and those whose tasks they cite too."""
        read = self._read
        tops = dict(zip(INDEXES_READ, await read.tops(index + job for index in INDEXES_READ), strict=True))
        own = {top[1] for top in tops.values() if top}
        success = tops[indexes.DEFINING_SUCCESSES]
        if success and (run := await load_run(read, success[1])):
            own.update(await defining_siblings(read, run))
        ended = newest_of(success, tops[indexes.OTHER_SUCCESSES], tops[indexes.FAILURES])
        shown = [ended[1]] if ended else []
        for kind in await kinds_of(read, job):
            captures = captures_newest_first(read, job, kind)
            current_and_previous = await anext(captures, None), await anext(captures, None)
            shown += [source[0] for source in current_and_previous if source]
        self._own[job] = own
        self._with_tasks[job] = {peer for run_id in shown for peer in await sharing_tasks(read, run_id)}

    async def _writes(self, run_id: str, run: RunFact) -> bool:
        """Whether it made the last write of a dataset or partition, wrappers aside."""
        if run.written_at is None:
            return False
        for dataset, use in await canonical_uses(self._read, run.current(run.outputs)):
            # The empty id names no partition, so it finds the last write of the whole dataset.
            for partition in value_of(use.partitions) or ("",):
                wrappers: list[str] = []
                while len(wrappers) < _WRAPPERS and (
                    write := await last_write(self._read, dataset, [partition], wrappers)
                ):
                    if write.run_id == run_id:
                        return True
                    if write.run_id is None or not write.has_children:
                        break
                    wrappers.append(write.run_id)
        return False

    async def _without_makers_of_partial(self, runs: dict[str, RunFact]) -> Iterable[str]:
        """A failure or a retry decides whether a sibling's write is `partial`."""
        groups = {
            run_id: (run.task_of, run.job_ref)
            for run_id, run in runs.items()
            if run.task_of is not None and (run.state == "FAILED" or (run.reported("attempt") or 1) > 1)
        }

        async def has_a_writer(parent: str, job: str) -> bool:
            siblings = await children(self._read, await sharing_tasks(self._read, parent), short_digest(job))
            return any(await together(self._writes(*sibling) for sibling in siblings.items()))

        distinct = list(set(groups.values()))
        writing = dict(zip(distinct, await together(has_a_writer(*group) for group in distinct), strict=True))
        return [run_id for run_id in runs if run_id not in groups or not writing[groups[run_id]]]
