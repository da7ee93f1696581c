"""Format 2's records, as they were released. Never change these. A field that the upgrade does not read is `object`."""

from typing import Any, TypeAlias

from runfold.engine.merging import Latest, Span, Stored

Names: TypeAlias = tuple[str, ...]
Edges: TypeAlias = tuple[Names, Names]
ColumnMaps: TypeAlias = tuple[tuple[str, int], ...]


class Code(Stored):
    revision: Latest[str | None] = None
    source_hash: Latest[str | None] = None
    query_hash: Latest[str | None] = None
    query_varies: bool = False


class Manner(Stored):
    streaming: bool = False
    role: int = 0
    window: int | None = None
    single_attempt: bool = False
    is_query: bool = False
    selective: bool = False
    upkeep: bool = False


class Use(Stored):
    at: int
    rows: Latest[int | None] = None
    version: Latest[str | None] = None
    lifecycle: Latest[str | None] = None
    partitions: Latest[Names] = None
    implied: bool = False
    paths: Names = ()
    schema: Latest[int] = None
    column_map: Latest[int | None] = None
    size: Latest[int | None] = None


class Report(Stored):
    external_id: str | None = None
    run_as: str | None = None
    attempt: int | None = None
    map_index: int | None = None
    retries: int | None = None
    task_id: str | None = None
    log_url: str | None = None
    execution: str | None = None
    skipped_tasks: Names | None = None
    unstarted_tasks: Names | None = None
    succeeded_tasks: Names | None = None
    failed_tasks: Names | None = None
    cleared: bool | None = None
    backfill: bool | None = None
    never_ran: bool | None = None
    tests_follow: bool | None = None
    error: str | None = None


class Run(Stored):
    job: tuple[int, bool, int, str]
    history: dict[int, Span]
    inputs: dict[str, Use]
    outputs: dict[str, Use]
    reports: dict[int, tuple[int, Report]]
    parent: Latest[str] = None
    manner: Latest[Manner] = None
    code: Code | None = None
    nominal: Latest[tuple[int | None, int | None]] = None
    error: Latest[str | None] = None
    named: Span | None = None
    child_at: int | None = None
    root: Latest[str] = None
    snapshot_at: int | None = None
    warnings: Names = ()
    inventory_kinds: Names = ()
    journals: Names = ()
    expired: bool = False
    restarts: tuple[int, ...] = ()
    sql: Latest[int | None] = None
    sources: Latest[tuple[tuple[str, Names], ...]] = None
    streamed: bool = False
    rolling_inputs: bool = False
    rolling_outputs: bool = False
    discarding: Latest[bool] = None
    joined: tuple[int, str, str] | None = None
    sql_text: Latest[int | None] = None


class Job(Stored):
    last_event_at: int | None = None
    streaming: Latest[bool] = None
    owners: Latest[Names] = None
    description: Latest[str | None] = None
    declared: bool = False
    edges: Latest[Edges] = None
    code: Code | None = None
    rename: Latest[str] = None
    former_names: Names = ()
    rename_deleted: Latest[None] = None
    tasks: Latest[tuple[str, Names]] = None
    retirement: Latest[bool] = None
    tags: Latest[Names] = None
    column_maps: Latest[ColumnMaps] = None
    sql: Latest[int | None] = None


class Declaration(Stored):
    edges: Edges
    code_version: str | None
    seen: Span
    sql: Latest[int | None] = None


class Assertion(Stored):
    failed: bool | None
    name: str
    column: str | None
    severity: str | None
    job: str | None = None
    expected: str | None = None
    actual: str | None = None
    lapses: bool = False


class Dataset(Stored):
    schemas: dict[int, tuple[int, bytes]] | None = None
    owners: Latest[Names] = None
    description: Latest[str | None] = None
    is_view: Latest[bool] = None
    links: dict[str, int] | None = None
    assertions: dict[str, tuple[int, Assertion]] | None = None
    claims: tuple[tuple[int, str | None, str | None], ...] = ()
    partitioned: bool = False
    links_deleted: Latest[None] = None
    assertions_deleted: Latest[None] = None
    schemas_deleted: Latest[None] = None
    not_run: dict[str, int] | None = None
    named_at: int | None = None
    retirement: Latest[bool] = None
    was_retired: bool = False
    tags: Latest[Names] = None


class Sightings(Stored):
    seen: Span
    by_writer: bool = False


class Exposure(Stored):
    id: str
    name: str
    type: str | None = None
    url: str | None = None


class Part(Stored):
    at: int
    parts: int
    records: tuple[tuple[str, str], ...]


class JournalPage(Stored):
    entries: dict[int, tuple[int, tuple[str, str]]]
    version: Latest[str] = None


FACT_TYPES: dict[str, Any] = {
    "content": tuple[int, bytes],
    "job": Job,
    "declaration": Declaration,
    "job-event": ColumnMaps,
    "dataset": Dataset,
    "partition": bool,
    "declared-columns": tuple[int, tuple[int | None, Names]],
    "schema-seen": Sightings,
    "exposures": dict[str, tuple[int, tuple[Exposure, ...]]],
    "run": Run,
    "earlier-use": Use,
    "fast-clock": tuple[int, int],
    "failed-test": int,
    "passed-tests": dict[str, int],
    "journal-page": JournalPage,
    "inventory-part": Part,
}
"""The type of each table's facts, by the table's name. Redis and the cold tier hold runs compressed with LZ4."""


class Verdict(Stored):
    job: str
    first_seen_at: int
    outcome: str | None
    hidden: bool = False


class RunStatus(Stored):
    alarm: object = None
    silent: bool = False
    verdict: Verdict | None = None
    depends: object = None
    captures: object = None
    stall: object = None
    slow_alarm: object = None
    slow: bool = False


class Snapshot(Stored):
    run_id: str
    state: str
    outcome: str


class OpenFailure(Stored):
    run_id: str


class JobStatus(Stored):
    version: str
    inputs: object = None
    outputs: object = None
    made_current_at: object = None
    code_version: object = None
    snapshot: Snapshot | None = None
    is_workflow: bool = False
    hidden: object = None
    renamed_to: object = None
    retired: object = None
    open_failure: OpenFailure | None = None


class DatasetStatus(Stored):
    standing: object = None
    dropped: object = None
    retired: object = None
    truncated_at: object = None
    is_view: object = None
    failing: Names = ()
    built_at: object = None
    schema: int | None = None
    common_part: object = None
    read_from: object = None
    data_at: object = None
    stale_partitions: object = None
    upstream: object = None
    raised: Names = ()
    depends: object = None
    witnesses: Names = ()
    watched: object = None
    delivered_at: object = None
    rhythm: object = None
    due_at: object = None
    late_from: object = None
    level: str | None = None


class Incident(Stored):
    kind: str
    subject: str
    since: int
    run_id: object = None
    holds_up: object = None
    late: object = None
    level: str | None = None


class SubjectStatus(Stored):
    incidents: tuple[Incident, ...] = ()
    is_suspect: object = None
    depends: object = None
    must_start_by: object = None
    missed: bool = False
