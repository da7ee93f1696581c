"""Finding a dataset's causes: incidents, jobs that have not delivered, and jobs that must run again."""

from dataclasses import dataclass, replace
from itertools import chain

from runfold.engine.context import PAGE, Context
from runfold.engine.reading import together
from runfold.names import join
from runfold.queries.checks.faults import INCIDENTS, faults_of, incidents_about, incidents_holding, is_about
from runfold.queries.checks.models import Fault
from runfold.queries.checks.rejections import open_rejections
from runfold.queries.freshness.causes import causes_of
from runfold.queries.lineage.upstream import Upstream, producers_of, upstream_of
from runfold.queries.lineage.walk import Node
from runfold.queries.runs.queries import shown_outcome
from runfold.stages.datasets.sources import Sources
from runfold.stages.datasets.status import DATASET_STATUS, INHERITED_CHANGE, DatasetStatus
from runfold.stages.incidents.holdings import OpenIncident
from runfold.stages.incidents.kinds import ON_DATASETS
from runfold.stages.jobs.status import present_name
from runfold.stages.runs import keys as run_keys
from runfold.stages.runs.facts import RunFact
from runfold.stages.runs.family import load_run
from runfold.stages.runs.outcomes import UNDER_WAY
from runfold.stages.runs.rejections import Rejection
from runfold.times import micros

_OF_ASSERTIONS = ("failing", "warnings", "untested")
_AWAITING_A_WRITE = ("late", "unwritten", "truncated")


@dataclass
class Found:
    kind: str
    path: list[Node]
    """The nodes from the dataset that was asked about to the cause's subject."""
    message: str
    since: int | None = None
    run_id: str | None = None
    incident_id: str | None = None


async def find_causes(context: Context, dataset: str, status: DatasetStatus, faults: list[Fault]) -> list[Found]:
    """Find one cause for each job or dataset at fault, under the first reason found.

    A failing assertion counts separately, so a dataset may have that cause as well as another.
    """
    holding = await incidents_holding(context, dataset)
    own = {one.kind: one for one in await incidents_about(context, dataset)}
    explained = (_of_incident(context, dataset, one, is_listed=rank < PAGE) for rank, one in enumerate(holding))
    found = list(chain(*await together(explained)))
    if message := _of_assertions(faults):
        found.append(_with(own.get("quality"), Found("quality", [("dataset", dataset)], message)))
    awaiting = {join(one.dataset.namespace, one.dataset.name) for one in faults if one.kind in _AWAITING_A_WRITE}
    is_waiting = any(one.delays(dataset) for one in holding)
    if not is_waiting and dataset in awaiting:
        late = own.get("late")
        found += [replace(one, incident_id=late.id if late else None) for one in await _undelivered(context, dataset)]
    if not is_waiting and (tables := sorted(awaiting - {dataset})):
        upstream = await upstream_of(context.read, dataset)
        found += chain(*await together(_beyond(context, _path(upstream, ("dataset", name))) for name in tables))
    found += [_of_rejection(dataset, one) for one in await open_rejections(context, dataset, status)]
    found += await _of_changes(context, dataset, status)
    by_subject: dict[tuple[Node, bool], Found] = {}
    for one in found:
        by_subject.setdefault((one.path[-1], one.kind == "quality"), one)
    return list(by_subject.values())


def _of_rejection(dataset: str, rejection: Rejection) -> Found:
    path = [("dataset", dataset), *([("job", rejection.job)] if rejection.job else [])]
    return Found("rejected", path, f"had an event rejected: {rejection.reason}", rejection.at, rejection.run_id or None)


def _of_assertions(faults: list[Fault]) -> str:
    return ", and ".join(fault.message for fault in faults if fault.kind in _OF_ASSERTIONS)


def _with(incident: OpenIncident | None, found: Found) -> Found:
    if incident is None:
        return found
    id_ = None if incident.is_ignored else incident.id
    return replace(found, since=incident.since, run_id=incident.run_id, incident_id=id_)


async def _of_incident(context: Context, dataset: str, incident: OpenIncident, is_listed: bool) -> list[Found]:
    """Explain an incident that holds up the dataset. One that is only counted is spared the search for its path."""

    def is_part_of_it(name: str, _: DatasetStatus) -> bool:
        return incident.holds(name) or is_about(incident, name)

    subject = "dataset" if incident.kind in ON_DATASETS else "job", incident.subject
    path = [("dataset", dataset), subject]
    if is_listed:
        path = _path(await upstream_of(context.read, dataset, is_part_of_it), subject)
    if incident.kind == "late":
        return [replace(one, incident_id=incident.id) for one in await _beyond(context, path)]
    message = INCIDENTS[incident.kind]
    if incident.kind == "quality" and (status := await context.read.get(DATASET_STATUS, incident.subject)):
        message = _of_assertions(await faults_of(context, incident.subject, status)) or message
    return [_with(incident, Found(incident.kind, path, message))]


def _path(upstream: Upstream, subject: Node) -> list[Node]:
    """Find the path from the dataset to a subject, or else put the subject after the furthest node upstream.

    A subject may be off the graph, since a failed task also holds up the tasks that wait for it with no dataset between
    them.
    """
    return upstream.path_to(subject) if subject in upstream else [*upstream.path_to(next(reversed(upstream))), subject]


async def _beyond(context: Context, path: list[Node]) -> list[Found]:
    return [replace(one, path=path + one.path[1:]) for one in await _undelivered(context, path[-1][1])]


async def _undelivered(context: Context, dataset: str) -> list[Found]:
    """Explain why a dataset with no incident above it has not been delivered.

    The causes are the upstream jobs that are under way or, if there are none, the jobs that owe the dataset a write.
    """
    read = context.read
    status = await read.get(DATASET_STATUS, dataset) or DatasetStatus()

    def has_nothing_new(_: str, source: DatasetStatus) -> bool:
        return source.is_view or (source.data_at or 0) <= (status.data_at or 0)

    upstream = await upstream_of(read, dataset, has_nothing_new)
    jobs = upstream.of_type("job")
    if any(running := await together(_under_way(context, upstream.path_to(("job", job))) for job in jobs)):
        return list(filter(None, running))
    # Defining a view again brings no data, so the tables under a view are the ones that are owed a write.
    parts = await Sources(read, context.policies).underlying(dataset, [(dataset, None)], status)
    tables = sorted({name for name, _ in parts})
    return list(chain(*await together(_owed(context, _path(upstream, ("dataset", name))) for name in tables)))


async def _latest_run(context: Context, job: str) -> tuple[str, RunFact, str] | None:
    """Return the id, the fact and the outcome of a job's newest run, or None if it has none."""
    [newest] = await context.read.tops([run_keys.RUNS_OF_JOB + job])
    run = await load_run(context.read, newest[1] if newest else None)
    return (newest[1], run, await shown_outcome(context, newest[1], run)) if newest and run else None


async def _under_way(context: Context, path: list[Node]) -> Found | None:
    """Return a `running` cause if the job at the end of a path is under way, or its workflow has yet to reach it.

    A stream is always running, so it counts as a cause only for a dataset that it writes itself.
    """
    if path[-1][0] != "job" or (latest := await _latest_run(context, path[-1][1])) is None:
        return None
    run_id, run, outcome = latest
    if outcome in (*UNDER_WAY, "retrying") and not (run.traits.streaming and len(path) > 2):
        message = "failed, and will be tried again" if outcome == "retrying" else "is still running"
        return Found("running", path, message, run.first_seen_at, run_id)
    parent = await load_run(context.read, run.task_of)
    if parent is None or (latest := await _latest_run(context, parent.job_ref)) is None:
        return None
    run_id, workflow, outcome = latest
    if outcome in UNDER_WAY and workflow.first_seen_at > run.updated_at:  # It has yet to reach this task.
        return Found("running", [*path, ("job", parent.job_ref)], "is still running", workflow.first_seen_at, run_id)
    return None


async def _owed(context: Context, path: list[Node]) -> list[Found]:
    """Return a cause for each job that owes a write to the dataset at the end of a path.

    The last writer owes it. If that job no longer writes the dataset, every current producer does.
    """
    read, dataset = context.read, path[-1][1]
    status = await read.get(DATASET_STATUS, dataset) or DatasetStatus()
    write, jobs = status.last_write, await producers_of(read, dataset)
    if write and write.job and (writer := await present_name(read, write.job)) in jobs:
        jobs = [writer]
    if not jobs:
        return [Found("no_producer", path, "has no job that is known to write it")]
    delivered_at = status.delivered_at if status.watched else status.data_at

    async def of_job(job: str) -> Found:
        to_job = [*path, ("job", job)]
        if (latest := await _latest_run(context, job)) is None:
            return Found("not_run", to_job, "has never run")
        run_id, run, outcome = latest
        if delivered_at is not None and run.first_seen_at <= delivered_at:
            return Found("not_run", to_job, "has not run again", run.updated_at, run_id)
        how = (
            "it wrote nothing, too few rows or an earlier period"
            if outcome == "succeeded"
            else f"its outcome is {outcome}"
        )
        if outcome == "succeeded" and status.measurement is not None:
            how = "no newer row has been measured"
        return Found("no_delivery", to_job, f"ran, but {how}", run.updated_at, run_id)

    return await together(map(of_job, jobs))


async def _of_changes(context: Context, dataset: str, status: DatasetStatus) -> list[Found]:
    if not status.witnesses:
        return []
    upstream = await upstream_of(context.read, dataset)
    found = []
    for change, causes in (await causes_of(context, dataset, status, most_upstream=None)).items():
        for cause in causes:
            stale = join(cause.namespace, cause.name) if change in INHERITED_CHANGE.values() else dataset
            path = _path(upstream, ("dataset", stale))
            if cause.job is not None:
                path.append(("job", join(cause.job.namespace, cause.job.name)))
            since = None if cause.at is None else micros(cause.at)
            if "code" in change:
                one = Found("code_changed", path, "has new code that has yet to write it", since)
            else:
                source = f"{cause.input.namespace} {cause.input.name}" if cause.input else "an input"
                partition = "" if cause.partition is None else f" for partition {cause.partition}"
                one = Found("input_changed", path, f"has not read {source}{partition} since it changed", since)
            found.append(one)
    running = await together(_under_way(context, one.path) for one in found)
    return [
        replace(one, message=f"{one.message}, and is running now", run_id=now.run_id)
        if now and now.path == one.path
        else one
        for one, now in zip(found, running, strict=True)
    ]
