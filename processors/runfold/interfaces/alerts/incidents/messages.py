"""What an alert on an incident says, and a digest of many."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime

from runfold.engine.context import name_of
from runfold.errors import NotFound
from runfold.interfaces.alerts import details
from runfold.interfaces.alerts.incidents.lookout import NAMES_SHOWN, Outlook
from runfold.interfaces.alerts.incidents.notices import Notice
from runfold.interfaces.alerts.messages import Alert
from runfold.interfaces.alerts.text import body_of, clock, named, title_of
from runfold.names import digest
from runfold.services.queries import Queries
from runfold.times import moment
from runfold.views import Change, Incident, IncidentKind, IncidentState, Name, Run

_LINES_OF_A_DIGEST = 20
_EVENTS = ("opened", "escalated", "closed", "resolved")
_HEADLINES: dict[IncidentKind, str] = {
    "failed": "Job failed",
    "silent": "Job silent",
    "missed": "Job did not start",
    "slow": "Job slow",
    "late": "Dataset late",
    "quality": "Quality checks failing",
    "diverged": "Replay diverged",
}


def describe(queries: Queries, notice: Notice, outlook: Outlook, still_late: Sequence[str]) -> Alert:
    """`still_late` has those of the datasets that it held up which are late now."""
    incident, now, run = notice.told.incident, moment(outlook.progress.now), None
    lines: list[str] = []
    # What it speaks of may since have expired or been renamed.
    with suppress(NotFound):
        run = None if incident.run_id is None else queries.run(incident.run_id)
    if notice.ending:
        lines += [f"{notice.ending.reason}.", *_aftermath(notice, still_late)]
    else:
        with suppress(NotFound):
            lines += _causes(queries, incident, run)
        lines += [*(details.about_run(run) if run else ()), *_reach(incident)]
    lines += [f"Owners: {', '.join(incident.owners)}"] if incident.owners else []
    lines.append(f"Since: {clock(incident.since)}")
    return Alert(
        notice.id,
        f"incident.{notice.event}",
        now,
        title_of(_headline(notice, still_late)),
        body_of(lines),
        notice.ending is None,
        _as_change(notice, outlook.cursor, now),
        run,
        [_item(notice, still_late)],
    )


def digest_of(told: Sequence[tuple[Notice, Sequence[str]]], outlook: Outlook) -> Alert:
    """Each notice comes with its `still_late`. The worst news is first."""

    def harm(notice: Notice) -> tuple[bool, float, int]:
        incident = notice.told.incident
        return notice.ending is None, outlook.policies.severity(incident.level), incident.holds_up_total

    told = sorted(told, key=lambda one: harm(one[0]), reverse=True)
    counts = Counter[str](notice.event for notice, _ in told)
    lines = [_headline(*one) + _held(one[0]) for one in told[:_LINES_OF_A_DIGEST]]
    if more := len(told) - len(lines):
        lines.append(f"And {more:,} more. `runfold incidents` lists all that are open.")
    return Alert(
        "digest-" + digest(" ".join(sorted(notice.id for notice, _ in told))),
        "incident.digest",
        moment(outlook.progress.now),
        "Incidents: " + ", ".join(f"{counts[event]:,} {event}" for event in _EVENTS if counts[event]),
        body_of(lines),
        told[0][0].ending is None,
        incidents=[_item(*one, lists=False) for one in told],
    )


def _headline(notice: Notice, still_late: Sequence[str]) -> str:
    incident = notice.told.incident
    what = f"{_HEADLINES[incident.kind]}: {named(incident.subject)}"
    if notice.ending:
        return notice.event.title() + (f", with {len(still_late):,} still late" if still_late else "") + f". {what}"
    if notice.event == "escalated":
        return f"Escalated to {incident.level}. {what}"
    return what if incident.level is None else f"{what}, {incident.level}"


def _held(notice: Notice) -> str:
    count = notice.told.incident.holds_up_total
    return f", holds up {count:,}" if count and not notice.ending else ""


def _causes(queries: Queries, incident: Incident, run: Run | None) -> Iterator[str]:
    subject = incident.subject
    namespace, name = subject.namespace or "", subject.name or ""
    match incident.kind:
        case "failed" if run:
            yield from details.failure(queries, run)
        case "silent" if run:
            yield f"Its last event was at {clock(run.updated_at)}"
        case "slow" if run:
            yield f"It has been running since {clock(run.first_seen_at)}"
        case "missed":
            latest = queries.job(namespace, name).latest_run
            yield f"It last started at {clock(latest.first_seen_at)}" if latest else "It has never run"
        case "late":
            dataset = queries.dataset(namespace, name, limit=1)
            yield from details.lateness(dataset, dataset.late and dataset.late.level)
        case "quality":
            dataset = queries.dataset(namespace, name, limit=1)
            yield "Failing: " + ", ".join(dict.fromkeys(one.name for one in dataset.quality if one.success is False))
            yield from details.figures(dataset)
        case "diverged":
            yield from details.divergence(queries, subject.execution or "")


def _reach(incident: Incident) -> Iterator[str]:
    if incident.holds_up_total:
        yield f"Holds up {incident.holds_up_total:,}: {_some(incident.holds_up, incident.holds_up_total)}"
        if incident.late_total:
            yield f"Late, at worst {incident.level}: {_some(incident.late, incident.late_total)}"


def _aftermath(notice: Notice, still_late: Sequence[str]) -> Iterator[str]:
    if still_late:
        names = _some([name_of(ref) for ref in still_late[:NAMES_SHOWN]], len(still_late))
        yield f"Of the datasets that it held up, {len(still_late):,} still late: {names}"
    elif notice.event == "resolved" and notice.told.incident.holds_up_total:
        yield "None of the datasets that it held up is still late."
    if not notice.told.arrived:
        yield "The alert that it had opened may not have arrived."


def _some(names: Sequence[Name], total: int) -> str:
    return ", ".join(one.name for one in names) + (f" and {total - len(names):,} more" if total > len(names) else "")


def _item(notice: Notice, still_late: Sequence[str], lists: bool = True) -> dict[str, object]:
    incident = notice.told.incident
    if notice.ending:
        late = [name_of(ref) for ref in still_late[:NAMES_SHOWN]]
        now = {"level": None, "holds_up": [], "holds_up_total": 0, "late": late, "late_total": len(still_late)}
        incident = incident.model_copy(update=now)
    fields = incident.model_dump(exclude=None if lists else {"holds_up", "late"})
    return {"event": notice.event, "key": notice.key, **fields}


def _as_change(notice: Notice, cursor: str, at: datetime) -> Change:
    """For a receiver that takes every alert to have a change."""
    incident = notice.told.incident
    state = IncidentState(id=incident.id, kind=incident.kind, since=incident.since, level=incident.level)
    event, before, after = ("resolved", state, None) if notice.ending else (notice.event, None, state)
    fields = {"type": f"incident.{event}", "subject": incident.subject, "from": before, "to": after, "at": at}
    return Change.model_validate({"id": notice.id, "cursor": cursor, **fields})
