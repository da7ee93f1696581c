"""Which ended runs a view still cites, and so must outlive retention."""

from functools import partial

from runfold.rules import indexes, marks
from runfold.rules.aliases import all_names, canonical_uses
from runfold.rules.claim_index import claimed_uses
from runfold.rules.claims import WRAPPER, WRITE
from runfold.rules.dataset_status import DATASET_STATUS
from runfold.rules.family import defining_siblings, load_run, load_runs, runs_above, sharing_tasks, sibling_group, tries
from runfold.rules.inventories import captures_newest_first, kinds_of
from runfold.rules.job_status import INDEXES_READ, newest_of
from runfold.rules.policies import Policies
from runfold.rules.reading import Reader, together
from runfold.rules.run_status import RUN_STATUS
from runfold.rules.runs import RunFact
from runfold.rules.sources import Part, Sources, parts_of


class Citations:
    """Answers for many runs at once, reading what they share only once."""

    def __init__(self, read: Reader, policies: Policies) -> None:
        self._read, self._policies = read, policies
        self._own: dict[str, set[str]] = {}
        self._with_tasks: dict[str, set[str]] = {}

    async def uncited(self, runs: dict[str, RunFact]) -> list[str]:
        read = self._read
        parents = await read.counts(indexes.CHILDREN + run_id for run_id in runs)
        leaves = {run_id: run for (run_id, run), count in zip(runs.items(), parents, strict=True) if not count}
        chains = await together(runs_above(read, *leaf, beyond_workflow=True) for leaf in leaves.items())
        families = [{run_id: run} | above for (run_id, run), above in zip(leaves.items(), chains, strict=True)]
        await together(map(self._study, {member.job_ref for family in families for member in family.values()}))
        cited = await together(map(self._is_cited, leaves, families))
        return [run_id for run_id, is_cited in zip(leaves, cited, strict=True) if not is_cited]

    async def _is_cited(self, run_id: str, family: dict[str, RunFact]) -> bool:
        run = family[run_id]
        if run_id in self._own[run.job_ref] or any(key in self._with_tasks[one.job_ref] for key, one in family.items()):
            return True
        return await self._decides_an_outcome(run_id, family) or await self._speaks_for_a_dataset(run_id, run)

    async def _decides_an_outcome(self, run_id: str, family: dict[str, RunFact]) -> bool:
        """An open failure stays with its tasks, and what mends or retries a run goes only after that run."""
        read, run = self._read, family[run_id]
        verdicts = (status.verdict for status in (await read.many(RUN_STATUS, family)).values())
        if any(verdict and verdict.failure and verdict.failure.is_open for verdict in verdicts):
            return True
        siblings = await tries(read, run)
        if siblings and min(siblings).attempt < run.reported("attempt"):
            return True
        dependents = await read.members(indexes.DEPENDENTS + marks.STANDING + run_id, marks.RUN)
        return not {mark[1:] for mark in dependents} <= {one.run_id for one in siblings}

    async def _speaks_for_a_dataset(self, run_id: str, run: RunFact) -> bool:
        """Whether a dataset's views cite it, or a sibling whose write it makes partial."""
        read = self._read
        group = None if run.completed else await sibling_group(read, run)
        for name, use in (await canonical_uses(read, dict(claimed_uses(run)))).items():
            for part in {(name, None), *parts_of(name, use)}:
                cited = await read.once(("cited", part), partial(self._cited_for, part))
                if run_id in cited:
                    return True
                kin = (other for other in cited.values() if group is not None and other.job_ref == run.job_ref)
                if group in await together(sibling_group(read, other) for other in kin):
                    return True
        return False

    async def _cited_for(self, part: Part) -> dict[str, RunFact]:
        """The standing writes, the last delivery, the last build, and the latest drop and upkeep since."""
        read, history = self._read, Sources(self._read, self._policies).history(part)
        claims, status = (await history.contents()).standing, await read.get(DATASET_STATUS, part[0])
        last = claims[0].at if claims else 0
        since = last if status is None or status.delivered_at is None else min(last, status.delivered_at)
        for claimant in await history.claimants():
            kinds = set()
            async for claim in history.claims(claimant, most=None):
                if claim.at < since:
                    break
                if claim.at == since or (claim.kind not in kinds and claim.kind not in (WRITE, WRAPPER)):
                    claims.append(claim)
                kinds.add(claim.kind)
        cited = {claim.footprint.run_id: claim.footprint.run for claim in claims if claim.footprint}
        builds = await read.tops(indexes.BUILDS + name for name in await all_names(read, part[0]))
        return cited | await load_runs(read, (build[1] for build in builds if build))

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
