"""Listing incidents, and what one holds up."""

from contextlib import suppress
from dataclasses import KW_ONLY
from functools import partial
from itertools import chain
from typing import Annotated, Literal, NamedTuple

from runfold.config.selectors import Labels
from runfold.config.severity import is_mild
from runfold.engine.context import PAGE, Context, cut_page, name_fields, names_of, read_cursor, start_after
from runfold.engine.merging import value_of
from runfold.engine.models import Page
from runfold.engine.queries import query
from runfold.engine.reading import HistoryAway, together
from runfold.errors import InvalidInput, NotFound
from runfold.names import TEXT_LENGTH
from runfold.queries.feed.models import IncidentKind, Subject
from runfold.queries.incidents.following import earlier_ids
from runfold.queries.incidents.models import DatasetAtRisk, HeldDataset, Incident, ListedIncident
from runfold.queries.parameters import InNamespace, Judged, Labelled, Paged, Period, about
from runfold.queries.past.episodes import Episode, Window
from runfold.queries.past.listing import as_incidents, past_of
from runfold.queries.runs.errors import error_line
from runfold.stages.actions.facts import HANDLING, handling_of
from runfold.stages.datasets.labels import dataset_labels
from runfold.stages.datasets.many_names import status_fact
from runfold.stages.datasets.quality import current_results
from runfold.stages.datasets.status import DATASET_STATUS
from runfold.stages.incidents.current import announced_incidents, open_incidents, with_holdings
from runfold.stages.incidents.deadlines import Deadlines
from runfold.stages.incidents.holdings import OpenIncident, prepare_lists
from runfold.stages.incidents.kinds import ON_DATASETS
from runfold.stages.incidents.lineage import ANY_TIME
from runfold.stages.names.aliases import canonical_names
from runfold.stages.names.dataset_facts import is_serious
from runfold.stages.runs.family import load_run
from runfold.stages.runs.fellows import fellows_of
from runfold.stages.runs.labels import job_labels
from runfold.times import moment, optional_moment

_NOT_LATE = 1_000_000
"""The `mildness` of an incident with no late level, which sorts after every level."""


class Position(NamedTuple):
    tier: int
    mildness: int
    deadline: int
    less_held: int
    less_recent: int
    subject: str
    kind: str


def position_of(context: Context, order: str | None, one: OpenIncident) -> Position:
    is_serious = one.level is not None and not is_mild(one.level)
    is_failure = one.kind in ("failed", "quality", "diverged")
    tier = 0 if is_serious else 1 if one.at_risk else 2 if is_failure else 3 if one.level else 4
    mildness = -context.policies.severity(one.level) if one.level and tier != 1 else _NOT_LATE
    harm = (tier, mildness, min(one.at_risk.values(), default=ANY_TIME), -one.holds_up_total)
    tier, mildness, deadline, reach = map(int, harm) if order == "worst" else (0, 0, 0, 0)
    return Position(tier, mildness, deadline, reach, -one.since, one.subject, one.kind)


async def incident_labels(context: Context, one: OpenIncident) -> Labels:
    """Give the owners and tags of an incident's subject, and the owners of the other jobs that it is about."""
    read, policies = context.read, context.policies
    if one.kind == "diverged":
        return Labels()
    labels = await (dataset_labels if one.kind in ON_DATASETS else job_labels)(read, policies, one.subject)
    return await with_other_owners(context, labels, one.kind, one.subject, one.run_id)


async def with_other_owners(context: Context, labels: Labels, kind: str, subject: str, run_id: str | None) -> Labels:
    """Add the owners of the runs that failed together with a failed run, since any of them may be what broke.

    For a failing assertion, add the owners of the job that reported it, if that job failed or nobody owns the table.
    Also add the owners of the other tables that the test read.
    """
    read, jobs, tables = context.read, [], set[str]()
    if kind == "quality" and (status := await read.get(DATASET_STATUS, subject)):
        results = current_results(await status_fact(read, subject), status, context.policies)
        tables = set(await canonical_names(read, chain(*(one.tables for _, one in results if is_serious(one)))))
    if kind == "quality" and (run := await load_run(read, run_id)) and (run.state == "FAILED" or not labels.owners):
        jobs = [run.job_ref]
    with suppress(HistoryAway):  # An alert must not wait for the database.
        if kind == "failed" and (run := await load_run(read, run_id)):
            jobs = [job for _, job in await fellows_of(read, run)]
    others = await together(job_labels(read, context.policies, job) for job in jobs)
    others += await together(dataset_labels(read, context.policies, name) for name in sorted(tables - {subject}))
    return Labels(tuple(dict.fromkeys(chain(labels.owners, *(one.owners for one in others)))), labels.tags)


async def _at_risk(context: Context, dataset: str, deadline: int) -> DatasetAtRisk:
    owners, tags = map(list, await dataset_labels(context.read, context.policies, dataset))
    return DatasetAtRisk(**name_fields(dataset), deadline=moment(deadline), owners=owners, tags=tags)


async def incident_view(
    context: Context, one: OpenIncident, limit: int = PAGE, past: Episode | None = None
) -> Incident:
    """Describe an incident, with who has it. `past` is its episode, if it is no longer open."""
    context.read.want(HANDLING, [one.id])
    other_ids = past.other_ids if past else await earlier_ids(context, one.cause)
    labels, handling = await incident_labels(context, one), await handling_of(context.read, [one.id, *other_ids])
    acknowledgement = value_of(handling.acknowledgement) if handling else None
    assignment = value_of(handling.assignment) if handling else None
    # A run that fails again under its old id brings back the old incident's id, but nobody has seen this failure.
    resolution = handling.resolution if handling and not past else None
    if acknowledgement and resolution and acknowledgement.at <= resolution.at:
        acknowledgement = None
    soonest_first = sorted(one.at_risk.items(), key=lambda item: (item[1], item[0]))
    at_risk = await together(_at_risk(context, *item) for item in soonest_first)
    return Incident(
        id=one.id,
        kind=one.kind,
        subject=Subject(**one.cause.subject_fields),
        since=moment(one.since),
        run_id=one.run_id,
        owners=list(labels.owners),
        tags=list(labels.tags),
        level=one.level,
        holds_up=names_of(one.holds_up(limit)),
        holds_up_total=one.holds_up_total,
        late=names_of(one.late(limit)),
        late_total=one.late_total,
        deadline=at_risk[0].deadline if at_risk else None,
        at_risk=at_risk,
        acknowledged_at=moment(acknowledgement.at) if acknowledgement else None,
        acknowledged_by=acknowledgement.by if acknowledgement else None,
        assignee=assignment.to if assignment else None,
    )


async def listed_view(context: Context, one: OpenIncident, episode: Episode | None = None) -> ListedIncident:
    """Describe an incident with its error, and with its ending if its episode is over."""
    read, past = context.read, None if episode is None or episode.open else episode
    run = await load_run(read, one.run_id)
    error, fields = run and error_line(run), vars(await incident_view(context, one, past=past))
    if not (error or past) and one.kind == "quality" and (status := await read.get(DATASET_STATUS, one.subject)):
        error = f"Fails {', '.join(status.failing)}"[:TEXT_LENGTH]
    if past is None:
        return ListedIncident(**fields, error=error, ending=None, ended_at=None)
    late = sorted({name for _, name in past.missed})
    held = [name for name in late if name != one.cause.own_dataset]
    fields |= {"late": names_of(late[:PAGE]), "late_total": len(late)}
    fields |= {"holds_up": names_of(held[:PAGE]), "holds_up_total": len(held)}
    return ListedIncident(**fields, error=error, ending=past.ending, ended_at=optional_moment(past.ended_at))


class JudgedOrAnnounced(Judged, kw_only=True):
    announced: Annotated[
        bool, about("As the feed has announced them: a deadline counts only once all earlier events are processed.")
    ] = False


async def _open(context: Context, asked: JudgedOrAnnounced) -> list[OpenIncident]:
    if asked.announced and asked.at is not None:
        raise InvalidInput("Give `announced` or `at`, not both")
    return await (announced_incidents(context) if asked.announced else open_incidents(context))


class IncidentFilter(Period, Labelled, Paged, JudgedOrAnnounced, kw_only=True):
    namespace: InNamespace = None
    kind: Annotated[IncidentKind | None, about("Only of this kind.")] = None
    order: Annotated[
        Literal["newest", "worst"] | None,
        about("`worst`: serious lateness, the nearest deadline at risk, failures, the rest. The command's default."),
    ] = None


@query("incidents", IncidentFilter)
async def incidents(context: Context, asked: IncidentFilter) -> Page[ListedIncident]:
    """List what is wrong now, one incident per cause. With `since` or `until`, list incidents open in that period."""
    every, episodes = await _open(context, asked), {}
    if asked.since is not None or asked.until is not None:
        if asked.announced:
            raise InvalidInput("Give `announced`, or `since` and `until`, not both")
        past = await past_of(context, Window(*asked.bounds(context.at + 1)), every)
        every = list(episodes := as_incidents(context, past.episodes))
    position = partial(position_of, context, asked.order)
    after = read_cursor(asked.cursor, Position)
    found = [
        one
        for one in sorted(every, key=position)
        if asked.kind in (None, one.kind)
        and asked.namespace in (None, one.cause.subject_fields.get("namespace"))
        and (after is None or position(one) > after)
    ]
    if asked.selects_by_label:
        labelled = zip(found, await together(incident_labels(context, one) for one in found), strict=True)
        found = [one for one, its in labelled if asked.fits(its)]
    page, following = cut_page(found, asked.limit, position)
    prepare_lists(page, PAGE)
    return Page(items=await together(listed_view(context, one, episodes.get(one)) for one in page), next=following)


class HeldUp(Paged, JudgedOrAnnounced):
    id: Annotated[str, about("An open incident's.")]
    _: KW_ONLY
    late: Annotated[bool, about("Its `late` list, not its `holds_up`.")] = False


@query("incidents/held-up", HeldUp)
async def held_up(context: Context, asked: HeldUp) -> Page[HeldDataset]:
    """List every dataset that an incident holds up, sorted by name."""
    one = next((one for one in await _open(context, asked) if one.id == asked.id), None)
    if one is None:
        raise NotFound(f"No open incident has the id {asked.id!r}")
    deadlines = Deadlines(context.read, context.policies, None if asked.announced else context.at)
    [alone] = await with_holdings(deadlines, [one.cause])  # Otherwise every incident's whole list would be made.
    start = start_after(asked.cursor)
    names = [name for name in (alone.late() if asked.late else alone.holds_up()) if name >= start]
    page, following = cut_page(names, asked.limit, str)
    late = await deadlines.late(page)
    items = [HeldDataset(**name_fields(name), level=late[name].level if name in late else None) for name in page]
    return Page(items=items, next=following)


class IncidentQueries:
    incidents = incidents
    held_up = held_up
