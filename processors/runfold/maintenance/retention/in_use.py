"""Finding the ended runs that a view still cites, and that must therefore outlive retention."""

from collections.abc import Collection
from functools import partial
from itertools import product
from typing import Any

from runfold.config.policies import Policies
from runfold.engine.dependencies import DEPENDENTS
from runfold.engine.merging import value_of
from runfold.engine.reading import Reader, together
from runfold.engine.rounds import Derivation
from runfold.engine.signals import Signal
from runfold.stages.datasets.contents import deciding_claims
from runfold.stages.datasets.deliveries import furthest_ahead
from runfold.stages.datasets.lateness import LATENESS
from runfold.stages.datasets.signals import ALL_PARTITIONS, WRITTEN
from runfold.stages.datasets.sources import Part, Sources
from runfold.stages.datasets.staleness import SHARED_SOURCES, STALENESS
from runfold.stages.datasets.status import DATASET_STATUS
from runfold.stages.incidents.failed_tests import datasets_failed_by
from runfold.stages.incidents.redoing import REDOING
from runfold.stages.inventories.captures import captures_newest_first, kinds_of
from runfold.stages.jobs.status import last_full_success, last_success
from runfold.stages.names.aliases import all_names, canonical_names, canonical_uses
from runfold.stages.runs import keys as run_keys
from runfold.stages.runs.claim_index import claimed_uses
from runfold.stages.runs.claims import WRAPPER, WRITE
from runfold.stages.runs.derivation import OUTCOME
from runfold.stages.runs.facts import RunFact
from runfold.stages.runs.family import (
    defining_siblings,
    load_run,
    load_runs,
    runs_above,
    sharing_tasks,
    sibling_group,
    tries,
    with_descendants,
)
from runfold.stages.runs.footprints import Footprint
from runfold.stages.runs.signals import PROGRESS
from runfold.stages.runs.status import RUN_STATUS
from runfold.stages.runs.table import JOB_INDEXES


async def _readers(read: Reader, signal: Signal, subject: str, derivation: Derivation[Any]) -> set[str]:
    """Find the keys for which a derivation has read this signal's subject."""
    dirty_keys = await read.members(DEPENDENTS + signal.prefix + subject, derivation.prefix)
    return {dirty_key.removeprefix(derivation.prefix) for dirty_key in dirty_keys}


def _rests_on(above: RunFact, task: RunFact, has_failed: bool) -> bool:
    if above.completed is None:
        return has_failed and above.state == "FAILED"
    return has_failed or bool(above.outputs and task.outputs)


class RunsInUse:
    """Decides for many runs at once which are still in use, reading what they share only once."""

    def __init__(self, read: Reader, policies: Policies) -> None:
        self._read, self._policies = read, policies

    async def expirable(self, runs: dict[str, RunFact], cutoff: int) -> dict[str, RunFact]:
        """Return the runs that may expire now, together with any others that must expire at the same time."""
        read = self._read
        parents = await read.counts(run_keys.CHILDREN + run_id for run_id in runs)
        leaves = {run_id: run for (run_id, run), count in zip(runs.items(), parents, strict=True) if not count}
        groups = await together(self._group_to_expire(*leaf, cutoff) for leaf in leaves.items())
        return {run_id: run for group in groups for run_id, run in group.items()}

    async def _group_to_expire(self, run_id: str, run: RunFact, cutoff: int) -> dict[str, RunFact]:
        """Return the runs that must expire together with this one, or nothing if any is recent or still in use.

        A whole workflow may have to go at once. Without its task, a run that partly failed would turn into a success,
        a wrapper into a write, and a failed workflow into an incident of its own.
        """
        read, own = self._read, {run_id: run}
        # After a clear, the first try says how many retries the last had left, so the tries go together.
        if run.report.cleared and (siblings := await tries(read, run)):
            own |= await load_runs(read, await with_descendants(read, {one.run_id for one in siblings}))
        has_failed = any(status.failure for status in (await read.many(RUN_STATUS, own)).values())
        above = (await runs_above(read, run_id, run)).items()
        tops = [key for key, one in above if _rests_on(one, run, has_failed)]

        async def check(members: dict[str, RunFact]) -> dict[str, RunFact]:
            is_old = all(one.updated_at < cutoff for one in members.values())
            in_use = (self._is_in_use(*one, members) for one in members.items())
            return members if is_old and not any(await together(in_use)) else {}

        async def whole_workflow() -> dict[str, RunFact]:
            members = await load_runs(read, await with_descendants(read, set(await sharing_tasks(read, tops[-1]))))
            return await check(members)

        return await read.once(("expirable", tops[-1]), whole_workflow) if tops else await check(own)

    async def _is_in_use(self, run_id: str, run: RunFact, leaving: Collection[str]) -> bool:
        read = self._read
        family = {run_id: run} | await runs_above(read, run_id, run, beyond_workflow=True)
        for key, member in family.items():
            if key in await read.once(("shown", member.job_ref), partial(self._shown_for, member.job_ref)):
                return True
        return (
            await self._decides_an_outcome(run_id, family, leaving)
            or await self._speaks_for_a_dataset(run_id, run)
            or await self._found_what_still_fails(run_id)
        )

    async def _found_what_still_fails(self, run_id: str) -> bool:
        """Return whether the run failed a test on a dataset that is still failing.

        Such a run gives a `quality` incident its start, or says what the incident holds up.
        """
        tested = await canonical_names(self._read, await datasets_failed_by(self._read, run_id))
        return any(status.failing for status in (await self._read.many(DATASET_STATUS, tested)).values())

    async def _decides_an_outcome(self, run_id: str, family: dict[str, RunFact], leaving: Collection[str]) -> bool:
        """Return whether the outcome of some run, other than those `leaving` with it, depends on this run.

        A run with an open failure or a missing period stays, with its tasks. A run that settles another run's outcome
        expires only after that run.
        """
        read, run = self._read, family[run_id]
        verdicts = (status.verdict for status in (await read.many(RUN_STATUS, family)).values())
        failures = (verdict.failure for verdict in verdicts if verdict and verdict.failure)
        if any(failure.is_open or failure.missing_period is not None for failure in failures):
            return True
        siblings = await tries(read, run)
        if any(one.attempt < (run.report.attempt or 0) and one.run_id not in leaving for one in siblings):
            return True
        readers = await together(_readers(read, PROGRESS, run_id, rule) for rule in (OUTCOME, REDOING))
        others = set().union(*readers).difference(leaving, (one.run_id for one in siblings))
        # A silent run never expires, and any later run that has ended will do for it.
        return bool(others - {key for key, status in (await read.many(RUN_STATUS, others)).items() if status.silent})

    async def _speaks_for_a_dataset(self, run_id: str, run: RunFact) -> bool:
        """Return whether a dataset's views cite this run, or cite a sibling whose write this run makes partial."""
        read = self._read
        group = None if run.completed else await sibling_group(read, run)
        for name, use in (await canonical_uses(read, dict(claimed_uses(run)))).items():
            version = value_of(use.version)
            if version and version in await read.once(("versions read", name), partial(self._versions_read, name)):
                return True
            for part in {(name, None), *((name, id_) for id_ in use.named_partitions or ("",))}:
                used = await read.once(("cited", part), partial(self._used_by, part))
                if run_id in used:
                    return True
                kin = (other for other in used.values() if group is not None and other.job_ref == run.job_ref)
                if group in await together(sibling_group(read, other) for other in kin):
                    return True
        return False

    async def _versions_read(self, name: str) -> set[str | None]:
        """Find the versions of a dataset that other datasets' standing writes read.

        The write of an old version must stay, since only that shows that its reader is behind.
        """
        footprints = await self._footprints_of_readers(name)
        return {value_of(one.inputs[name].version) for one in footprints if name in one.inputs}

    async def _footprints_of_readers(self, name: str) -> list[Footprint]:
        """Find the runs that made the standing writes of the datasets which are compared with this one."""
        read, sources = self._read, Sources(self._read, self._policies)
        pairs = product((WRITTEN, ALL_PARTITIONS), (STALENESS, SHARED_SOURCES))
        pages = await together(_readers(read, signal, name, derivation) for signal, derivation in pairs)
        readers = await read.many(DATASET_STATUS, set().union(*pages))
        footprints = await together(sources.footprint(write) for one in readers.values() for write in one.standing)
        return [one for one in footprints if one]

    async def _used_by(self, part: Part) -> dict[str, RunFact]:
        """Load the runs that the views of a dataset or partition depend on.

        They are the runs that decide its standing writes and backfills, its last delivery and build, the upkeep since
        then, and its usual rhythm. For a view, they include the runs that had defined it when its readers read it.
        """
        read, history = self._read, Sources(self._read, self._policies).history(part)
        claims, status = await deciding_claims(history), await read.get(DATASET_STATUS, part[0])
        last = claims[0].at if claims else 0
        since = last if status is None or status.delivered_at is None else min(last, status.delivered_at)
        learnt_from = await read.once(("learnt from", part[0]), partial(self._learnt_from, part[0]))
        for claimant in await history.claimants():
            claims += filter(None, [await furthest_ahead(history, claimant)])
            kinds = set()
            async for claim in history.claims(claimant):
                teaches = learnt_from is not None and claim.at >= learnt_from
                if claim.at < since and not teaches:
                    break
                if teaches or claim.at == since or (claim.kind not in kinds and claim.kind not in (WRITE, WRAPPER)):
                    claims.append(claim)
                kinds.add(claim.kind)
        if status is not None and status.is_view and part[1] is None:
            times = {one.read_at for one in await self._footprints_of_readers(part[0])}
            claims += filter(None, await together(history.newest(up_to=at) for at in times))
        used = await load_runs(read, {claim.run_id for claim in claims if claim.run_id})
        builds = await read.tops(run_keys.BUILDS + name for name in await all_names(read, part[0]))
        return used | await load_runs(read, (build[1] for build in builds if build))

    async def _learnt_from(self, name: str) -> int | None:
        """Return the time of the oldest write from which the rhythm of this dataset, or of a view of it, is learnt."""
        statuses = await self._read.many(DATASET_STATUS, [name, *await _readers(self._read, WRITTEN, name, LATENESS)])
        rhythms = (one.rhythm for key, one in statuses.items() if key == name or one.is_view)
        return min((rhythm.since for rhythm in rhythms if rhythm is not None), default=None)

    async def _shown_for(self, job: str) -> set[str]:
        """Find the runs that a job's views cite. Their tasks stay with them."""
        read = self._read
        tops = dict(zip(JOB_INDEXES, await read.tops(index + job for index in JOB_INDEXES), strict=True))
        shown = {top[1] for top in tops.values() if top}
        shown.update(filter(None, [await last_success(read, job), await last_full_success(read, job)]))
        success = tops[run_keys.DEFINING_SUCCESSES]
        if success and (run := await load_run(read, success[1])):
            shown.update(await defining_siblings(read, run))
        for kind in await kinds_of(read, job):
            captures = captures_newest_first(read, job, kind)
            current_and_previous = await anext(captures, None), await anext(captures, None)
            shown.update(source[0] for source in current_and_previous if source)
        return {peer for run_id in shown for peer in await sharing_tasks(read, run_id)}
