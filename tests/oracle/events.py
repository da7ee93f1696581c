"""Reads wire events into plain records, with the spellings, the secrets and the producers' dialects undone."""

import re
from copy import deepcopy
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from uuid import NAMESPACE_URL, uuid5

from tests.oracle.names import cut_path, led_to
from tests.oracle.sql import completed, trino_job_name

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
LOGINS = re.compile(r"(?<=://)[^/@:\s]*:[^/@\s]*@|(?<=https://)[^/@\s]*@|(?<=jdbc:oracle:thin:)\w+/\w+(?=@)")
SECRET_VALUES = re.compile(r"([?&;](?:password|token|secret|X-Amz-Signature)=)[^&;\s]*", re.IGNORECASE)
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
    job: tuple | None = None
    by_dbt: bool = False
    aborted: bool = False
    sends_actual: bool = False
    path: str | None = None
    """The partition that its name ended in."""
    run_id: str | None = None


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
    feeds: dict
    """Output -> its inputs, where the `lineage` facet gives them."""
    names_stream: bool
    in_build: bool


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


def correction(event):
    """(kind, what it is about, whether it holds or is undone), if the event is one."""
    if event.run_id:
        facet = event.facets.get("runfold_discarded")
        return facet and ("run", event.run_id, facet["discarded"])
    holder = event if event.job else event.mentions[0]
    if "runfold_retired" not in holder.facets:
        return None
    return "job" if event.job else "dataset", event.job or holder.name, holder.facets["runfold_retired"] is not DELETED


def is_tolerated(test):
    """It found some rows, but its `error_if` is false of that many."""
    threshold = re.fullmatch(r" *([<>=!]+) *(\d+) *", str(test.get("expected")))
    if not (threshold and test.get("severity") == "error" and re.fullmatch(r"[1-9]\d*", str(test.get("actual")))):
        return False
    count, limit = int(test["actual"]), int(threshold[2])
    true_signs = ["<", "<=", "!=", "<>"] if count < limit else [">", ">=", "!=", "<>"]
    return threshold[1] not in (["=", "==", "<=", ">="] if count == limit else true_signs)


def with_warnings_restored(wire, facets, kind):
    wire, facets = deepcopy(wire), facets | ({"test": deepcopy(facets["test"])} if "test" in facets else {})
    failed = [test for test in dig(facets, "test", "tests") or [] if test["status"] == "fail"]
    for entry in [*(wire.get("inputs") or []), *(wire.get("outputs") or [])]:
        assertions = dig(read_facets(entry, set()), "dataQualityAssertions", "assertions") or []
        failed += [test for test in assertions if test["success"] is False]
    tolerated = list(filter(is_tolerated, failed))
    for test in tolerated:
        test["severity"] = "warn"
    only_warned = tolerated and all(test.get("severity") == "warn" for test in failed)
    return wire, facets, "COMPLETE" if only_warned and kind == "FAIL" else kind


def read(wire):
    at, ignored = read_time(wire["eventTime"]), set()
    run, job = wire.get("run"), wire.get("job")
    job_facets = read_facets(job, ignored)
    wire = completed(wire, dig(job_facets, "sql", "query") or "")
    if "airflow" in job_facets:
        job_facets["airflow_dag"] = job_facets.pop("airflow")
    facets = read_facets(run, ignored) | of_subject(job_facets)
    kind, integration = (wire.get("eventType") or "OTHER").upper(), dig(facets, "jobType", "integration")
    by_dbt = integration == "DBT"
    if by_dbt:
        wire, facets, kind = with_warnings_restored(wire, facets, kind)
    if "/integration/dagster" in (wire.get("producer") or ""):  # Each asset gets a run of its own.
        facets["dagster"] = {"run_id": read_id(run)}
        run = {"runId": str(uuid5(NAMESPACE_URL, f"{read_id(run)}/{job['name']}"))}
    if integration == "TRINO" and re.fullmatch(r"\d{8}_\d{6}_\d{5}_\w{5}", job["name"]):
        facets["trino"] = {"query_id": job["name"]}
        job = job | {"name": trino_job_name(facets["sql"]["query"])}

    job_name, stream = job and read_job(job, by_dbt), integration == "SPARK" and query_name(facets)
    if stream:
        job_name = (job_name[0], f"{job_name[1]}.{stream}")
    job_name = job_name and led_to("job", job_name)
    release = re.search(r"/(\d+)\.(\d+)[^/]*/integration/dbt", wire.get("producer") or "")
    reporter = (job_name, by_dbt, kind == "ABORT", bool(release) and tuple(map(int, release.groups())) >= (1, 47))

    mentions = []
    listed = [(side, entry) for side in ("inputs", "outputs") for entry in wire.get(side) or []]
    for side, entry in listed if job else [("dataset", wire["dataset"])]:
        name, path = cut_path(read_name(entry))
        mention = Mention(
            at, side, name, of_subject(read_facets(entry, ignored)), *reporter, path, run and read_id(run)
        )
        if side == "inputs" and "test" in facets:
            mention.facets["run_tests"] = facets["test"]
        if integration == "SPARK" and lifecycle([mention]) == "DROP":
            mention = replace(mention, name=(mention.name[0], re.sub(r"(/[^/]+\.db)\1/", r"\1/", mention.name[1])))
        if not (side == "outputs" and materialized([mention]) == "test"):
            mentions.append(mention)
    implied, feeds = read_lineage(facets, job_name)
    implied += [("inputs", old) for each in mentions if run and each.side == "outputs" and (old := old_name([each]))]

    def relative(facet):
        return (read_id(facet["run"]), led_to("job", read_job(facet["job"], by_dbt))) if facet else None

    parent = facets.get("parent") or facets.get("parentRun")
    return Event(
        at=at,
        type=kind,
        run_id=run and read_id(run),
        job=job_name,
        facets=facets,
        mentions=mentions + [Mention(at, side, name, {}) for side, name in implied],
        parent=relative(parent),
        root=relative(dig(parent, "root")),
        ignored=ignored,
        feeds=feeds,
        names_stream=bool(stream),
        in_build=by_dbt and job["name"].endswith(".build.run"),
    )


def of_subject(facets):
    """A run's tags are another thing than those of its job or a dataset."""
    return {"tags_of_subject" if name == "tags" else name: facet for name, facet in facets.items()}


def query_name(facets):
    """Spark describes a micro-batch as the query's name, if it has one, and then lines of ids."""
    name, found, _ = (dig(facets, "spark_jobDetails", "jobDescription") or "").partition("\nid = ")
    return found and name


def read_lineage(facets, job):
    """The (side, name) pairs that a `lineage` facet adds, and the inputs that it gives each output."""
    implied, feeds = [], {}
    for entry in dig(facets, "lineage", "entries") or []:
        lists = [each.get("inputs") for each in [entry, *(entry.get("fields") or {}).values()]]
        inputs = [each for found in lists for each in found or []]
        datasets = {read_name(each) for each in inputs if each["type"] == "DATASET"}
        if entry["type"] == "DATASET":
            implied.append(("outputs", read_name(entry)))
            if any(found is not None for found in lists) and not any(is_job(each, job) for each in inputs):
                feeds[read_name(entry)] = datasets
        if entry["type"] == "DATASET" or is_job(entry, job):
            implied += [("inputs", name) for name in sorted(datasets)]
    return implied, feeds


def is_job(entity, job):
    return entity["type"] == "JOB" and ("name" not in entity or read_name(entity) == job)


def lifecycle(mentions):
    return dig(latest(mentions, "lifecycleStateChange"), "lifecycleStateChange")


def old_name(mentions):
    previous = dig(latest(mentions, "lifecycleStateChange"), "previousIdentifier")
    return read_name(previous) if previous and lifecycle(mentions) == "RENAME" else None


def materialized(mentions):
    return dig(latest(mentions, "dbt_model"), "config", "materialized")


def read_time(value):
    if not isinstance(value, str):
        return EPOCH + timedelta(milliseconds=value if value > 10**11 else value * 1000)
    moment = datetime.fromisoformat(value.partition("[")[0])
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def read_id(run):
    return run["runId"].lower() if UUID.fullmatch(run["runId"]) else run["runId"]


def without_secrets(text):
    return text and SECRET_VALUES.sub(r"\1***", LOGINS.sub("", text))


def read_name(named):
    return without_secrets(named["namespace"]), without_secrets(named["name"])


def read_job(job, by_dbt):
    namespace, name = read_name(job)
    if by_dbt:
        name = re.sub(r"\.build\.(test|snapshot)$", r".\1", name.removesuffix(".build.run"))
    return namespace, name


def read_facets(owner, ignored):
    facets = {}
    for group in ("facets", "inputFacets", "outputFacets"):
        for name, facet in (dig(owner, group) or {}).items():
            if facet is None:
                continue
            field, kind = SHAPES.get(name, (None, None))
            if isinstance(facet, dict) and facet.get("_deleted"):
                # A deletion withdraws the links of its own event too, whichever of them comes first.
                facets["symlinks_deleted" if name == "symlinks" else name] = DELETED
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


def is_streaming(events):
    return dig(latest(events, "jobType"), "processingType") in ("STREAMING", "SERVICE")
