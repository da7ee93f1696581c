"""Working out why an incident is no longer listed. It counts as a recovery only if the subject shows one."""

from dataclasses import replace
from datetime import datetime
from typing import Literal, NamedTuple

from runfold.engine.context import Context, shown
from runfold.errors import NotFound
from runfold.interfaces.alerts.text import clock
from runfold.names import join
from runfold.queries.datasets.queries import existing_dataset, late_view, quality_of
from runfold.queries.jobs.queries import job_view
from runfold.queries.journals.queries import journal_view
from runfold.queries.runs.queries import optional_run
from runfold.stages.actions.facts import Action, last_resolution
from runfold.stages.forecasts.outlooks import threats_at
from runfold.stages.incidents.failed_tests import failing_since
from runfold.stages.incidents.kinds import ON_DATASETS, lasting_kind
from runfold.stages.incidents.schedules import must_start_by
from runfold.stages.jobs.status import JOB_STATUS
from runfold.stages.runs.family import load_run
from runfold.stages.runs.joins import job_named
from runfold.stages.runs.outcomes import FAILURES
from runfold.times import micros, moment
from runfold.views import Incident, Run

_GOOD = ("succeeded", "overridden")
_UNDECIDED = ("new", "running", "silent", "retrying")


class Ending(NamedTuple):
    event: Literal["resolved", "closed"]
    """`resolved` means that the subject recovered. `closed` means that the incident ended without a recovery."""
    reason: str
    by_hand: bool = False
    is_unwritten: bool = False
    """Whether it was resolved by hand without marking its data as written."""


UNEXPLAINED = Ending("closed", "Nothing shows a recovery. Its policy may have changed, or Redis lost its events")
_IGNORED = Ending("closed", "A policy now ignores it")


async def resolution_by_hand(context: Context, incident: Incident, told_at: datetime) -> Ending | None:
    """Find whether a person has resolved the incident, under the id that was sent or under a later id."""
    subject = incident.subject
    ref = subject.execution or join(subject.namespace or "", subject.name or "")
    # A warning may have turned late, and been resolved as that, before the destination was told so.
    kinds = dict.fromkeys([lasting_kind(incident.kind), incident.kind])
    for action in filter(None, [await last_resolution(context.read, kind, ref) for kind in kinds]):
        if moment(action.at) >= told_at or (
            action.incident == incident.id and not await _is_back(context, incident, action)
        ):
            return _by_hand(action)
    return None


async def _is_back(context: Context, incident: Incident, resolution: Action) -> bool:
    """Tell whether an incident returned under its old id after this resolution, and so was announced again."""
    run = await load_run(context.read, incident.run_id)
    return incident.kind in ("failed", "silent") and run is not None and run.updated_at > resolution.at


def _by_hand(resolution: Action) -> Ending:
    reason = "Resolved by hand" + (f" by {resolution.by}" if resolution.by else "")
    if resolution.text:
        reason += f": {resolution.text.rstrip('.')}"
    return Ending("resolved", reason, by_hand=True, is_unwritten=resolution.run_id is None)


async def ending_of(context: Context, incident: Incident, told_at: datetime) -> Ending | None:
    """Work out why an incident is no longer listed.

    Return None while its subject is still in trouble, as when another incident has taken over as the cause.
    """
    if by_hand := await resolution_by_hand(context, incident, told_at):
        return by_hand
    subject = incident.subject
    try:
        if subject.execution is not None:
            return await _of_journal(context, subject.execution)
        ref = join(subject.namespace or "", subject.name or "")
        if incident.kind in ON_DATASETS:
            return await _of_dataset(context, ref, incident)
        return await _of_job(context, ref, incident, told_at)
    except NotFound:
        return UNEXPLAINED


async def _of_journal(context: Context, execution: str) -> Ending | None:
    return None if (await journal_view(context, execution)).verdict == "diverged" else UNEXPLAINED


async def _of_dataset(context: Context, ref: str, incident: Incident) -> Ending | None:
    dataset, status = await existing_dataset(context, ref)
    if dataset != ref:
        return Ending("closed", f"The dataset now goes by {shown(dataset)}")
    if status.retired or status.dropped:
        return Ending("closed", f"The dataset was {'retired' if status.retired else 'dropped'}")
    if status.ignored:
        return _IGNORED
    if incident.kind == "quality":
        if await failing_since(context.read, context.policies, dataset, status.built_at):
            return None
        results = await quality_of(context, dataset, status)
        passed_at = max((one.at for one in results if one.success and one.at > incident.since), default=None)
        return UNEXPLAINED if passed_at is None else Ending("resolved", f"Its checks passed at {clock(passed_at)}")
    late = await late_view(context, dataset, status)
    if incident.kind == "at_risk" and incident.deadline and late and late.level == "ok":
        return await _of_risk(context, dataset, incident.deadline)
    if late is None or late.due_at is None or status.delivered_at is None:
        return UNEXPLAINED
    written = f"It was written at {clock(moment(status.delivered_at))}, and is next due at {clock(late.due_at)}"
    return Ending("resolved", written) if late.level == "ok" else None


async def _of_risk(context: Context, dataset: str, deadline: datetime) -> Ending | None:
    """Say how a warning ended for a dataset that is not late."""
    if dataset not in await threats_at(replace(context, at=min(context.at, micros(deadline) - 1))):
        return Ending("resolved", f"It is no longer likely to miss {clock(deadline)}")
    return None if context.at < micros(deadline) else Ending("closed", "It was written in time, but from old input")


async def _of_job(context: Context, ref: str, incident: Incident, told_at: datetime) -> Ending | None:
    if (joined := await job_named(context, ref)) != ref:
        return Ending("closed", f"The job now goes by {shown(joined)}")
    run = await optional_run(context, incident.run_id)
    if run and run.outcome == "discarded":  # Its job may have gone with it.
        status = await context.read.get(JOB_STATUS, ref)
        return None if status and status.open_failure else Ending("closed", f"Run {run.id} was discarded")
    job = await job_view(context, ref)
    if job.retired or job.renamed_to:
        return Ending("closed", f"The job was {'retired' if job.retired else 'renamed'}")
    if job.ignored:
        return _IGNORED
    if job.open_failure:
        return None
    # The run may have gone on to fail, as an incident of its own that someone resolved.
    resolution = await last_resolution(context.read, "failed", ref)
    if resolution and run and run.outcome in FAILURES and moment(resolution.at) >= max(told_at, run.updated_at):
        return _by_hand(resolution)
    if incident.kind != "missed":
        return _of_run(incident, run, job.latest_run, told_at)
    deadline = await must_start_by(context.read, context.policies, ref)
    if deadline is None or job.latest_run is None:
        return UNEXPLAINED
    started = f"A run started at {clock(job.latest_run.first_seen_at)}"
    return Ending("resolved", started) if deadline > context.at else None


def _of_run(incident: Incident, run: Run | None, latest: Run | None, told_at: datetime) -> Ending | None:
    """Work out how an incident ended from its run and the job's latest run, for a job with no open failure."""
    later = latest if latest and latest.first_seen_at > (run.first_seen_at if run else incident.since) else None
    if incident.kind == "slow" and run and run.outcome == "running":
        return UNEXPLAINED
    if good := next((one for one in (run, later) if one and one.outcome in _GOOD), None):
        return Ending("resolved", f"Run {good.id} {'succeeded' if good.outcome == 'succeeded' else 'was overridden'}")
    if run is None:
        return UNEXPLAINED
    if run.outcome in FAILURES:
        return Ending("resolved", "Its failure has been put right")
    if run.outcome in ("new", "running"):
        reports = incident.kind != "slow" and run.updated_at > told_at
        return Ending("resolved", f"Run {run.id} reported at {clock(run.updated_at)}") if reports else UNEXPLAINED
    last = later or run
    return None if last.outcome in _UNDECIDED else Ending("closed", f"The outcome of run {last.id} is {last.outcome}")
