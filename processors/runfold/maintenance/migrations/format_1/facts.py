"""Converting format 1's facts to today's. A field that format 1 lacked keeps its default, which means unknown.

Two names may become one without their secrets, so whatever is keyed by a name is merged rather than copied.
"""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, TypeVar

from msgspec import json, msgpack, structs

from runfold.engine.merging import Latest, Span, Value, union
from runfold.engine.tables import Facts
from runfold.events.identifiers import MOST_LABELS, kept_text
from runfold.events.meaning import Manner, Report
from runfold.events.producers import airflow, spark
from runfold.events.secrets import name_without_secrets, without_secrets
from runfold.maintenance.migrations.cleaning.facts import clean_name
from runfold.maintenance.migrations.format_1 import records
from runfold.names import SEPARATOR, split
from runfold.stages.contents import content_of
from runfold.stages.inventories.facts import PARTS, Part
from runfold.stages.journals.facts import JOURNAL_PAGES, JournalPage
from runfold.stages.names.code import Code
from runfold.stages.names.dataset_facts import (
    DATASET_FACTS,
    PARTITION_FACTS,
    Assertion,
    DatasetFact,
    Use,
    merge_uses,
    schema_rank,
)
from runfold.stages.names.job_facts import (
    DECLARATIONS,
    JOB_EVENTS,
    JOB_FACTS,
    Declaration,
    Edges,
    JobFact,
    job_event_key,
    version_of,
)
from runfold.stages.names.paths import add_dataset_fact, by_dataset, dataset_of
from runfold.stages.names.schema_facts import keep_schema
from runfold.stages.runs.facts import COMPLETE, EXPIRED, PLACEHOLDER_NAME, REAL_NAME, RunFact
from runfold.stages.runs.table import RUNS
from runfold.times import SECOND

Record = TypeVar("Record")
Converted = TypeVar("Converted")

_CLOCK_TOLERANCE = 300 * SECOND
_FAST_CLOCK = "an eventTime was ahead of the clock, so the time of the store's upgrade was used instead"
_DROP = "DROP"
_AIRFLOWS_DEFAULT = ("airflow",)
_SPARK_REPORT, _DBT_REPORT = 10, 40

_decoder: Callable[[Any], msgpack.Decoder[Any]] = cache(msgpack.Decoder)


def _decode(content: bytes, kind: type[Record]) -> Record:
    record: Record = _decoder(kind).decode(content)
    return record


def _time(at: int, now: int) -> int:
    return now if at > now + _CLOCK_TOLERANCE else at


def _span(span: Span, now: int) -> Span:
    first, last = _time(span[0], now), _time(span[1], now)
    return min(first, last), last


def _dated(report: Latest[Value], now: int) -> Latest[Value]:
    return report and (_time(report[0], now), report[1])


def _converted(report: Latest[Value], now: int, convert: Callable[[Value], Converted]) -> Latest[Converted]:
    return report and (_time(report[0], now), convert(report[1]))


def _text(text: str | None) -> str | None:
    return text and without_secrets(text)


def _description(text: str | None) -> str | None:
    return text and kept_text(text)


def _owners(owners: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(map(kept_text, owners[:MOST_LABELS]))


def _names(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(map(clean_name, names))))


def _edges(edges: records.Edges) -> Edges:
    inputs, outputs = (tuple(sorted(set(map(dataset_of, _names(side))))) for side in edges)
    return inputs, outputs


def _code(old: records.Code | None, now: int) -> Code | None:
    if old is None:
        return None
    revision = _converted(old.revision, now, _text)
    return Code(revision, _dated(old.source_hash, now), _dated(old.query_hash, now), old.query_varies)


def _uses(uses: dict[str, records.Use], now: int) -> dict[str, Use]:
    merged: dict[str, Use] = {}
    for former_name, old in uses.items():
        use = Use(
            _time(old.at, now),
            _dated(old.rows, now),
            _converted(old.version, now, _text),
            _converted(old.dropped, now, lambda dropped: _DROP if dropped else None),
            _converted(old.partitions, now, lambda ids: tuple(sorted(set(map(name_without_secrets, ids))))),
        )
        name = clean_name(former_name)
        merged[name] = merge_uses(merged[name], use) if name in merged else use
    return by_dataset(merged)


def _report(old: records.Report) -> Report:
    backfill = airflow.DagRun(old.external_id).report().backfill
    return structs.replace(Report(**structs.asdict(old)), log_url=_text(old.log_url), backfill=backfill)


def _manner(old: records.Manner, run: records.Run) -> Manner:
    """Convert a run's manner. Format 1 kept no job type, so the producer is recognised by its own facet."""
    manner = Manner(old.streaming, old.role, old.window, selective=_DBT_REPORT in run.reports)
    if _SPARK_REPORT in run.reports:
        is_application = run.named is not None or not (run.parent or run.inputs or run.outputs)
        spark.read_manner(manner, split(run.job[3])[1], "APPLICATION" if is_application else None)
        # A run that has not ended may be a file listing, which never ends. It must not be taken for a killed query.
        manner.is_query &= max(run.history) >= COMPLETE
    return manner


def read_run(run_id: str, content: bytes, now: int) -> Facts:
    old = _decode(content, records.Run)
    if old.expired:
        return [(RUNS, run_id, EXPIRED)]
    has_real_name, is_own, named_at, job = old.job
    was_ahead = any(_time(last, now) != last for _, last in old.history.values())
    run = RunFact(
        job=(REAL_NAME if has_real_name else PLACEHOLDER_NAME, is_own, _time(named_at, now), clean_name(job)),
        history={kind: _span(span, now) for kind, span in old.history.items()},
        inputs=_uses(old.inputs, now),
        outputs=_uses(old.outputs, now),
        reports={rank: (_time(at, now), _report(report)) for rank, (at, report) in old.reports.items()},
        parent=_dated(old.parent, now),
        manner=_converted(old.manner, now, lambda manner: _manner(manner, old)),
        code=_code(old.code, now),
        nominal=_dated(old.nominal, now),
        error=_converted(old.error, now, _text),
        named=old.named and _span(old.named, now),
        child_at=old.child_at and _time(old.child_at, now),
        root=_dated(old.root, now),
        snapshot_at=old.snapshot_at and _time(old.snapshot_at, now),
        warnings=union(old.warnings, (_FAST_CLOCK,)) if was_ahead else old.warnings,
        inventory_kinds=old.inventory_kinds,
        journals=old.journals,
        streamed=old.manner is not None and old.manner[1].streaming,
    )
    uses = (*run.inputs.items(), *run.outputs.items())
    return [(RUNS, run_id, run), *((DATASET_FACTS, name, DatasetFact(named_at=use.at)) for name, use in uses)]


def read_job(job: str, content: bytes, now: int) -> Facts:
    old, job = _decode(content, records.Job), clean_name(job)
    rename = _converted(old.rename, now, clean_name)
    fact = JobFact(
        last_event_at=old.last_event_at and _time(old.last_event_at, now),
        streaming=_dated(old.streaming, now),
        owners=_converted(old.owners, now, lambda owners: () if owners == _AIRFLOWS_DEFAULT else _owners(owners)),
        description=_converted(old.description, now, _description),
        declared=old.declared,
        edges=_converted(old.edges, now, _edges),
        code=_code(old.code, now),
        rename=None if rename is None or rename[1] == job else rename,
        former_names=tuple(name for name in _names(old.former_names) if name != job),
        rename_deleted=_dated(old.rename_deleted, now),
    )
    return [(JOB_FACTS, job, fact)]


def read_declaration(key: str, content: bytes, now: int) -> Facts:
    old, job = _decode(content, records.Declaration), clean_name(key.rpartition(SEPARATOR)[0])
    edges, version = _edges(old.edges), _text(old.code_version)
    declaration = Declaration(edges, version, _span(old.seen, now))
    key = job + SEPARATOR + version_of(*edges, version)
    return [(DECLARATIONS, key, declaration), *((JOB_EVENTS, job_event_key(key, at), ()) for at in declaration.seen)]


def read_dataset(name: str, content: bytes, now: int) -> Facts:
    old = _decode(content, records.Dataset)
    fact = DatasetFact(
        owners=_converted(old.owners, now, _owners),
        description=_converted(old.description, now, _description),
        is_view=_dated(old.is_view, now),
        partitioned=old.partitioned,
        links_deleted=_dated(old.links_deleted, now),
        assertions_deleted=_dated(old.assertions_deleted, now),
    )
    facts: Facts = []
    if (schema := _dated(old.fields, now)) is not None:
        # The schema gets the lowest rank that it can have had, so that whoever sent it can replace it.
        fields = [(field["name"], field["type"]) for field in json.decode(schema[1])]
        rank = schema_rank(any(type_ for _, type_ in fields), from_writer=False)
        fact.schemas = {rank: (schema[0], json.encode(fields))}
        if fields:
            keep_schema(
                facts, dataset_of(clean_name(name)), content_of(json.encode(fields)), schema[0], by_writer=False
            )
    if old.links:
        oldest_first = sorted(old.links.items(), key=lambda link: _time(link[1], now))
        fact.links = {link[0] + dataset_of(clean_name(link[1:])): _time(at, now) for link, at in oldest_first}
    if old.assertions:
        fact.assertions = {
            key: (_time(at, now), Assertion(result.failed, result.name, result.column, result.severity))
            for key, (at, result) in old.assertions.items()
        }
    if old.write is not None:
        at, (version, dropped) = old.write
        fact.claims = ((_time(at, now), _text(version), _DROP if dropped else None),)
    add_dataset_fact(facts, clean_name(name), fact)
    return facts


def read_partition(key: str, content: bytes, now: int) -> Facts:
    namespace, name, id_ = key.split(SEPARATOR, 2)
    name = clean_name(namespace + SEPARATOR + name)
    return [(PARTITION_FACTS, name + SEPARATOR + name_without_secrets(id_), True)] if dataset_of(name) == name else []


def read_part(key: str, content: bytes, now: int) -> Facts:
    old = _decode(content, records.Part)
    return [(PARTS, key, Part(_time(old.at, now), old.parts, old.records))]


def read_journal_page(key: str, content: bytes, now: int) -> Facts:
    old = _decode(content, records.JournalPage)
    entries = {seq: (_time(at, now), step) for seq, (at, step) in old.entries.items()}
    return [(JOURNAL_PAGES, key, JournalPage(entries, _dated(old.version, now)))]
