"""The stage of a round that derives runs. One run's outcome bears on others, so it goes on until none changes."""

from runfold.engine.changes import run_change
from runfold.engine.reading import together
from runfold.engine.rounds import Round
from runfold.stages.inventories.captures import placements
from runfold.stages.jobs import keys as job_keys
from runfold.stages.names.joins import move_if_misplaced
from runfold.stages.runs import family
from runfold.stages.runs import keys as run_keys
from runfold.stages.runs.claim_index import dirtied_by_claims
from runfold.stages.runs.facts import RunFact
from runfold.stages.runs.failures import judge_failure, mends_unfinished, waiting_failures, waiting_keys
from runfold.stages.runs.family import load_runs, readable_run
from runfold.stages.runs.labels import job_policy
from runfold.stages.runs.outcomes import COVERING, FAILURES, PLAIN_OUTCOMES, outcome_of, silent_from
from runfold.stages.runs.stalls import later_ended_run, slow_from
from runfold.stages.runs.status import RUN_STATUS, RunStatus, Stall, Verdict
from runfold.stages.runs.table import RUNS, execution_of

_NOTHING = RunStatus()


def _outcome(status: RunStatus) -> str | None:
    return status.verdict.outcome if status.verdict else None


def _place_as_mender(status: RunStatus) -> tuple[str, int] | None:
    verdict = status.verdict
    return (verdict.job, verdict.first_seen_at) if verdict and verdict.mends else None


class RunDerivation:
    def __init__(self, round_: Round) -> None:
        self._round, self._read = round_, round_.read
        self._derived: dict[str, str | None] = {}
        """Each with the state that it was derived in. Its fact may have moved on when it is read again."""
        self._moved: set[str] = set()
        """Runs whose place among the others has changed."""
        self._related: set[str] = set()
        """Runs that a derived run's facts bear on. Once a round is enough for these."""
        self._asking: set[tuple[str, str]] = set()
        self._asking_again: set[tuple[str, str]] = set()
        """Where failures wait: for any derived run, and for one whose verdict changed."""
        self._groups: set[str] = set()
        """Task groups whose failed tasks changed."""
        self._jobs_with_an_end: set[str] = set()
        """Their silent runs may now have a later run that has ended."""
        self._followed: set[str] = set()
        """Runs whose claims have been looked at for the sake of a task."""

    async def run(self) -> None:
        round_, read = self._round, self._read
        if round_.has_new_policies:
            judged = (run_keys.RUNS_WITH_OUTCOME + outcome for outcome in ("running", *FAILURES))
            for page in await read.members_of_each([run_keys.RUNS_IN_STATE + "RUNNING", *judged]):
                round_.follow_ups += [run_keys.DIRTY_RUN + run_id for run_id in page]
        await self._follow_executions()
        while pending := await self._pending():
            await round_.in_groups(map(self._derive, pending))
            read.reindex(RUN_STATUS)
        if round_.may_defer:
            round_.done += [run_keys.DIRTY_RUN + run_id for run_id in self._derived]
        changed = read.replaced.get(RUN_STATUS, {})
        await round_.in_groups(self._announce(run_id, stored or _NOTHING) for run_id, stored in changed.items())
        round_.changes.sort(key=lambda change: change.at)

    async def _follow_executions(self) -> None:
        dirty = self._round.dirty
        executions = self._round.take(run_keys.DIRTY_EXECUTION)
        for peers in await self._read.members_of_each(run_keys.RUNS_OF_EXECUTION + one for one in executions):
            if len(peers) > 1 or dirty[run_keys.DIRTY_CHILDREN].isdisjoint(peers):
                dirty[run_keys.DIRTY_FAMILY].update(peers)

    async def _pending(self) -> set[str]:
        round_, read = self._round, self._read
        # The furthest run above another has an outcome that depends on its own parent.
        heads = round_.take(run_keys.DIRTY_FAMILY)
        moved = await family.with_descendants(read, heads, family.DEEPEST + 1)
        if round_.may_defer:
            await round_.in_groups(map(self._spare_later_rounds, heads))
        self._moved |= moved
        for kind in (job_keys.DIRTY_TYPE, job_keys.DIRTY_RETIREMENT):
            await round_.mark_dependents(kind, round_.take(kind))
        await round_.mark_dependents(run_keys.DIRTY_STANDING, round_.take(run_keys.DIRTY_STANDING) | moved)
        stalled = await read.members_of_each(run_keys.STALLED_RUNS + job for job in self._jobs_with_an_end)
        self._related.update(*stalled)
        self._jobs_with_an_end = set()
        pending = round_.take(run_keys.DIRTY_RUN).union(
            moved,
            await family.child_ids(read, round_.take(run_keys.DIRTY_CHILDREN)),
            await waiting_failures(read, self._asking_again),
            (self._related | await waiting_failures(read, self._asking)).difference(self._derived),
            *await together(family.runs_of_task_group(read, group) for group in self._groups),
        )
        self._related, self._asking, self._asking_again, self._groups = set(), set(), set(), set()
        return pending

    async def _spare_later_rounds(self, head_id: str) -> None:
        """Its whole family is derived now, which is all that its other dirty keys ask for."""
        done, head = self._round.done, await self._read.get(RUNS, head_id)
        done += run_keys.DIRTY_FAMILY + head_id, run_keys.DIRTY_CHILDREN + head_id
        execution = head and execution_of(head)
        if execution and await self._read.members(run_keys.RUNS_OF_EXECUTION + execution, limit=2) == [head_id]:
            done.append(run_keys.DIRTY_EXECUTION + execution)

    async def _derive(self, run_id: str) -> None:
        read, run = self._read, await readable_run(self._read, run_id)
        old = await read.get(RUN_STATUS, run_id) or _NOTHING
        self._derived[run_id] = None if run is None else run.state
        if run is not None:
            move_if_misplaced(self._round, run_id, run)
        new, asked = (_NOTHING, []) if run is None else await self._status(run_id, run, old)
        if new != old:
            read.put(RUN_STATUS, run_id, None if new == _NOTHING else new)
        if new.verdict != old.verdict:
            self._follow_verdict(run_id, old.verdict, new.verdict)
        restated = _outcome(new) != _outcome(old)
        if restated or _place_as_mender(new) != _place_as_mender(old):
            self._round.dirty[run_keys.DIRTY_STANDING].add(run_id)
            self._asking_again.update(asked)
        self._asking.update(asked)
        if run is None:
            return
        if run.ended_at is not None:
            self._jobs_with_an_end.add(run.job_ref)
        if restated and run.named and (_outcome(old) in COVERING or _outcome(new) in COVERING):
            self._round.dirty[run_keys.DIRTY_FAMILY].add(run_id)
        if restated or run_id in self._moved or run.reported("tests_follow"):
            self._round.mark_dirty([job_keys.DIRTY_JOB + run.job_ref, *dirtied_by_claims(run)])
        await self._follow_relatives(run_id, run)

    async def _status(self, run_id: str, run: RunFact, old: RunStatus) -> tuple[RunStatus, list[tuple[str, str]]]:
        """Also return where the failures that it may settle wait."""
        if run.discarded:
            return RunStatus(verdict=Verdict(run.job_ref, run.first_seen_at, "discarded", run.hidden)), []
        read, policies = self._read, self._round.policies
        siblings = await family.tries(read, run)
        other_tries = [one.run_id for one in siblings if one.run_id != run_id]
        self._related.update(other_tries)
        outcome, new = await outcome_of(read, run_id, run, siblings), RunStatus()
        depends = {run_keys.DIRTY_STANDING + other for other in other_tries if outcome != "succeeded"}

        is_plain, mends = outcome == PLAIN_OUTCOMES.get(run.state), mends_unfinished(run, outcome)
        if mends or not is_plain:
            new.verdict = Verdict(run.job_ref, run.first_seen_at, None if is_plain else outcome, run.hidden, mends)
            if outcome in FAILURES and not run.hidden:
                new.verdict.failure = await judge_failure(read, policies, run_id, run, outcome, depends)
        if outcome == "running":
            await self._watch_for_stalls(run_id, run, old, new, depends)
        if run.inventory_kinds:
            new.captures = await placements(read, run_id, run)
        new.depends = tuple(sorted(depends))
        return new, await waiting_keys(read, run_id, run, outcome)

    async def _watch_for_stalls(
        self, run_id: str, run: RunFact, old: RunStatus, new: RunStatus, depends: set[str]
    ) -> None:
        read, policies, clock = self._read, self._round.policies, self._round.clock
        silent_at = await silent_from(read, run_id, run, policies, clock.now, depends)
        new.silent, new.alarm = clock.watch(silent_at, old.silent, old.alarm)
        if run.manner is None and (silent_at is None or silent_at <= clock.now):
            depends.add(job_keys.DIRTY_TYPE + run.job_ref)
        slow_at = slow_from(run, await job_policy(read, policies, run.job_ref, "max_duration", depends))
        if new.silent and (later := await later_ended_run(read, run)) is not None:
            depends.add(run_keys.DIRTY_STANDING + later)
            if slow_at is not None and silent_at is not None and slow_at < silent_at:
                new.stall = Stall(run.job_ref, run.first_seen_at, slow_at, silent_at)
            return
        new.slow, new.slow_alarm = clock.watch(slow_at, old.slow, old.slow_alarm)
        if deadlines := [at for at in (silent_at, slow_at) if at is not None]:
            new.stall = Stall(run.job_ref, run.first_seen_at, min(deadlines))

    def _follow_verdict(self, run_id: str, old: Verdict | None, new: Verdict | None) -> None:
        places = []
        for verdict in (old, new):
            failure = verdict and verdict.failure
            places.append((failure.groups_above, failure.keeps_open) if failure else ((), 0))
            if verdict is not None:
                self._round.dirty[job_keys.DIRTY_JOB].add(verdict.job)
        if places[0] != places[1]:
            self._groups.update(places[0][0], places[1][0])

    async def _follow_relatives(self, run_id: str, run: RunFact) -> None:
        """A run's tasks decide whether it is a wrapper, and the runs of an execution share them."""
        read = self._read
        above = await family.runs_above(read, run_id, run)
        members = {run_id: run} | {key: one for key, one in above.items() if key not in self._followed}
        self._followed.update(above)
        for member_id, member in members.items():
            peers = {member_id: member}
            if member.reported("execution") is not None:
                peers = await load_runs(read, await family.sharing_tasks(read, member_id))
                if member_id == run_id:
                    self._related.update(peers)
            for peer in peers.values():
                if peer.outputs and (peer.named or len(peers) > 1):
                    self._round.mark_dirty(dirtied_by_claims(peer))

    async def _announce(self, run_id: str, old: RunStatus) -> None:
        read, now, changes = self._read, self._round.clock.now, self._round.changes
        new = read.known(RUN_STATUS)[run_id] or _NOTHING
        if (_outcome(old), old.silent) == (_outcome(new), new.silent) or (
            run := await readable_run(read, run_id)
        ) is None:
            return
        # What was said of a run before it was hidden must be withdrawn. And it may be listed later, when its
        # discarding would be no news.
        is_news = not run.hidden or (old.verdict is not None and not old.verdict.hidden)
        if _outcome(old) != _outcome(new) and (is_news or "discarded" in (_outcome(old), _outcome(new))):
            outcome = _outcome(new) or PLAIN_OUTCOMES.get(self._derived[run_id] or run.state, "failed")
            at = run.updated_at if _outcome(old) is None and run.ended_at is not None else now
            changes.append(run_change("run.outcome", run_id, run.job_ref, _outcome(old), outcome, at))
        if old.silent != new.silent:
            deadline = await silent_from(read, run_id, run, self._round.policies, now) if new.silent else None
            changes.append(run_change("run.silent", run_id, run.job_ref, old.silent, new.silent, deadline or now))
