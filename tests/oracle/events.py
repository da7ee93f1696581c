"""Reads wire events into plain records, with the spellings and the dbt dialect undone."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
CREDENTIALS = re.compile(r"(?<=://)[^/@:]*:[^/@]*@")
DELETED = {"_deleted": True}

# The field that carries each facet's meaning, and its type. The generator breaks facets by this table too.
SHAPES = {
    "airflow": ("taskInstance", dict),
    "airflowState": ("tasksState", dict),
    "dataQualityAssertions": ("assertions", list),
    "documentation": ("description", str),
    "errorMessage": ("message", str),
    "jobType": ("processingType", str),
    "nominalTime": ("nominalStartTime", str),
    "outputStatistics": ("rowCount", int),
    "ownership": ("owners", list),
    "parent": ("run", dict),
    "runfold_inventory": ("captures", list),
    "runfold_journal": ("entries", list),
    "schema": ("fields", list),
    "sourceCodeLocation": ("version", str),
    "symlinks": ("identifiers", list),
    "tags": ("tags", list),
}


@dataclass(frozen=True)
class Mention:
    """One dataset on one event."""

    at: datetime
    side: str
    name: tuple
    facets: dict
    by_dbt: bool
    aborted: bool


@dataclass(frozen=True)
class Event:
    at: datetime
    type: str
    run_id: str | None
    job: tuple | None
    facets: dict
    """The run's and the job's together."""
    mentions: list
    parent: tuple | None
    """(run id, job), like `root`."""
    root: tuple | None
    ignored: set


def dig(value, *path):
    for key in path:
        value = (value or {}).get(key)
    return value


def latest(holders, name):
    """The newest facet of a name among events or mentions in time order; None if there is none or it was deleted."""
    for holder in reversed(holders):
        if name in holder.facets:
            return None if holder.facets[name] is DELETED else holder.facets[name]
    return None


def read_all(wire_events):
    return sorted(map(read, wire_events), key=lambda event: event.at)


def read(wire):
    at, ignored = read_time(wire["eventTime"]), set()
    run, job = wire.get("run"), wire.get("job")
    facets = read_facets(run, ignored) | read_facets(job, ignored)
    by_dbt = dig(facets, "jobType", "integration") == "DBT"
    aborted = (wire.get("eventType") or "").upper() == "ABORT"
    if not by_dbt:
        facets.pop("sql", None)

    listed = [(side, entry) for side in ("inputs", "outputs") for entry in wire.get(side) or []]
    mentions = [
        Mention(at, side, read_name(entry), read_facets(entry, ignored), by_dbt, aborted)
        for side, entry in (listed if job else [("dataset", wire["dataset"])])
    ]
    mentions = [each for each in mentions if not (each.side == "outputs" and materialized([each]) == "test")]

    def relative(facet):
        return (read_id(facet["run"]), read_job(facet["job"], by_dbt)) if facet else None

    parent = facets.get("parent") or facets.get("parentRun")
    return Event(
        at=at,
        type=(wire.get("eventType") or "OTHER").upper(),
        run_id=run and read_id(run),
        job=job and read_job(job, by_dbt),
        facets=facets,
        mentions=mentions,
        parent=relative(parent),
        root=relative(dig(parent, "root")),
        ignored=ignored,
    )


def materialized(mentions):
    return dig(latest(mentions, "dbt_model"), "config", "materialized")


def read_time(value):
    if not isinstance(value, str):
        return EPOCH + timedelta(milliseconds=value if value > 10**11 else value * 1000)
    moment = datetime.fromisoformat(value.partition("[")[0])
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def read_id(run):
    return run["runId"].lower() if UUID.fullmatch(run["runId"]) else run["runId"]


def read_name(named):
    return CREDENTIALS.sub("", named["namespace"]), CREDENTIALS.sub("", named["name"])


def read_job(job, by_dbt):
    namespace, name = read_name(job)
    if by_dbt:
        name = re.sub(r"\.build\.test$", ".test", name.removesuffix(".build.run"))
    return namespace, name


def read_facets(owner, ignored):
    facets = {}
    for group in ("facets", "inputFacets", "outputFacets"):
        for name, facet in (dig(owner, group) or {}).items():
            if facet is None:
                continue
            field, kind = SHAPES.get(name, (None, None))
            if isinstance(facet, dict) and facet.get("_deleted"):
                facets[name] = DELETED
            elif isinstance(facet, dict) and (facet.get(field) is None or isinstance(facet[field], kind)):
                facets[name] = facet
            elif field:
                ignored.add(name)
    return facets


def named(name):
    return name and {"namespace": name[0], "name": name[1]}


def named_all(names):
    return [named(name) for name in sorted(names)]


def owners(holders):
    return [owner["name"] for owner in dig(latest(holders, "ownership"), "owners") or []]
