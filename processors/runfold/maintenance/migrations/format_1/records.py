"""Format 1's records, as they were released. Never change these."""

from typing import TypeAlias

from runfold.engine.merging import Latest, Span, Stored

Edges: TypeAlias = tuple[tuple[str, ...], tuple[str, ...]]


class Code(Stored):
    revision: Latest[str | None] = None
    source_hash: Latest[str | None] = None
    query_hash: Latest[str | None] = None
    query_varies: bool = False


class Manner(Stored):
    streaming: bool = False
    role: int = 0
    window: int | None = None


class Use(Stored):
    at: int
    rows: Latest[int | None] = None
    version: Latest[str | None] = None
    dropped: Latest[bool] = None
    partitions: Latest[tuple[str, ...]] = None


class Report(Stored):
    external_id: str | None = None
    run_as: str | None = None
    attempt: int | None = None
    map_index: int | None = None
    retries: int | None = None
    task_id: str | None = None
    log_url: str | None = None
    execution: str | None = None
    skipped_tasks: tuple[str, ...] | None = None
    unstarted_tasks: tuple[str, ...] | None = None


class Run(Stored):
    job: tuple[bool, bool, int, str]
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
    warnings: tuple[str, ...] = ()
    inventory_kinds: tuple[str, ...] = ()
    journals: tuple[str, ...] = ()
    expired: bool = False


class Job(Stored):
    last_event_at: int | None = None
    streaming: Latest[bool] = None
    owners: Latest[tuple[str, ...]] = None
    description: Latest[str | None] = None
    declared: bool = False
    edges: Latest[Edges] = None
    code: Code | None = None
    rename: Latest[str] = None
    former_names: tuple[str, ...] = ()
    rename_deleted: Latest[None] = None


class Declaration(Stored):
    edges: Edges
    code_version: str | None
    seen: Span


class Assertion(Stored):
    failed: bool | None
    name: str
    column: str | None
    severity: str | None


class Dataset(Stored):
    fields: Latest[bytes] = None
    owners: Latest[tuple[str, ...]] = None
    description: Latest[str | None] = None
    is_view: Latest[bool] = None
    links: dict[str, int] | None = None
    assertions: dict[str, tuple[int, Assertion]] | None = None
    write: Latest[tuple[str | None, bool]] = None
    partitioned: bool = False
    links_deleted: Latest[None] = None
    assertions_deleted: Latest[None] = None


class Part(Stored):
    at: int
    parts: int
    records: tuple[tuple[str, str], ...]


class JournalPage(Stored):
    entries: dict[int, tuple[int, tuple[str, str]]]
    version: Latest[str] = None


class RunStatus(Stored):
    alarm: object = None
    silent: bool = False


class Snapshot(Stored):
    run_id: str
    state: str
    ended_at: int


class JobStatus(Stored):
    version: str
    inputs: object = None
    outputs: object = None
    made_current_at: object = None
    code_version: object = None
    snapshot: Snapshot | None = None


class DatasetStatus(Stored):
    last_write: object = None
    is_view: object = None
    failing: tuple[str, ...] = ()
    data_at: object = None
    upstream: object = None
    raised: object = None
    depends: object = None
    witnesses: object = None
    watched: bool = False
    level: str | None = None
