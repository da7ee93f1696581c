"""The health of a deployment, the events that it rejected, and what HTTP says besides views."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from runfold.engine.models import Name, View


class StoreStatus(View):
    address: str
    format: int
    program: str = "Redis"
    """Or Valkey."""
    version: str
    memory_bytes: int
    """Used by the whole Redis server."""
    max_memory_bytes: int | None
    refuses_writes: Literal["paused", "full", "disk", "replicas", "read_only", "denied", "other"] | None = None
    """Why Redis takes no writes. Null while it takes them."""


class DerivationStatus(View):
    backlog: int
    """Views that wait to be brought up to date."""
    set_aside: int
    """Views that are out of date because updating them keeps failing."""
    joining: bool
    """The `[[same]]` rules have changed, and some views still go by the earlier ones."""


class Subscriber(View):
    name: str
    cursor: str
    lag: int


class FeedStatus(View):
    head: str
    """The cursor of the newest change."""
    length: int
    subscribers: list[Subscriber]


class Member(View):
    id: str
    host: str
    partitions: list[int]


class PartitionStatus(View):
    partition: int
    start: int
    end: int
    offset: int
    """The offset of the next record to process, as the store has it."""
    lag: int


class Gap(View):
    """Offsets from `start` up to `end` expired before they were read."""

    topic: str
    partition: int
    start: int
    end: int
    at: datetime


class KafkaStatus(View):
    servers: str
    topic: str
    group: str
    members: list[Member] | None
    """Null when the brokers do not tell."""
    partitions: list[PartitionStatus]
    lag: int | None
    """Null when the brokers do not tell."""
    gaps: list[Gap]
    """The newest 100."""
    expired: int
    """How many offsets all gaps have spanned."""
    relay_lag: int
    """Changes that are not yet on the changes topic."""


class ArchiveStatus(View):
    address: str
    reachable: bool
    lag: int | None
    """Records of the topic that are not yet archived. Null with no broker, or when either does not answer."""
    gaps: list[Gap]
    """The newest 100."""
    expired: int
    """How many offsets all gaps have spanned."""


class Refusal(View):
    """An alert that its destination refused."""

    at: datetime
    id: str
    title: str
    cause: str


class Delivery(View):
    """How one alert rule fares with one destination."""

    name: str
    """`notify:RULE:DESTINATION`, as among the subscribers."""
    failing_since: datetime | None = None
    cause: str | None = None
    refused: int = 0
    refusals: list[Refusal] = Field(default_factory=list)
    """The last ten, newest first."""


class Status(View):
    problems: list[str]
    """What needs attention, in plain words. Empty when all is well."""
    doubts: list[str] = Field(default_factory=list)
    """Why the views may be out of date or lack something: those of `problems` that bear on them, events that were
    rejected in the last day, and a long backlog. No all-clear can be given unless it is empty."""
    store: StoreStatus
    runs: dict[str, int]
    """By state."""
    late_datasets: dict[str, int]
    """By the level last announced."""
    derivation: DerivationStatus
    feed: FeedStatus
    alerts: list[Delivery]
    rejects: int
    """How many there have ever been."""
    kafka: KafkaStatus | None
    """Null with no broker."""
    archive: ArchiveStatus | None
    """Null with no archive. A lost Redis then heals only as far back as the topic goes."""


class Reject(View):
    id: str
    at: datetime
    reason: str
    origin: str
    """`topic[partition]@offset`, `file:line` or `http`."""
    size: int
    """Of the payload, in bytes."""
    count: int = 1
    """How many times it was sent. `at` and `origin` are of the latest."""
    producer: str | None = None
    job: Name | None = None
    """Both are null unless the payload is still kept, and is JSON that gives them."""


class Problem(View):
    detail: str
    """One line."""
    suggestions: list[Name] | None = None
    """For an unknown name, the nearest known ones."""


class BatchSummary(View):
    received: int
    successful: int
    failed: int


class FailedEvent(View):
    index: int
    """From 0."""
    reason: str
    retriable: Literal[False] = False
    """A fault that is worth another try fails the whole request, with a 503."""


class BatchReply(View):
    status: Literal["success", "partial_success"]
    """OpenLineage has no other. With no good event it is `partial_success` too, in a 400."""
    summary: BatchSummary
    failed_events: list[FailedEvent]
    detail: str | None = None
    """The first reject, in one line."""
