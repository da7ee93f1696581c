"""Events merged in memory, so that the store sees each fact once a batch."""

import logging
import secrets
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple, Protocol

from runfold.engine.tables import FactTable
from runfold.errors import InvalidEvent
from runfold.features.event_facts import facts_of
from runfold.names import digest
from runfold.storage.redis.rejects import Rejected, RejectRecord

log = logging.getLogger(__name__)


class Incoming(NamedTuple):
    payload: bytes | None
    origin: str
    identity: str | None = None
    """Names this very delivery, so that one which is made again is still a single reject."""
    received_at: int | None = None
    """Its Kafka timestamp."""


class Delivered(Protocol):
    """An `Incoming`, or anything with its fields."""

    @property
    def payload(self) -> bytes | None: ...
    @property
    def origin(self) -> str: ...
    @property
    def identity(self) -> str | None: ...
    @property
    def received_at(self) -> int | None: ...


def rejected(incoming: Delivered, error: Exception, now: int) -> Rejected:
    if isinstance(error, InvalidEvent):
        reason = str(error)
    else:
        # Its text could quote the payload, so only its type is shown.
        reason = f"the event crashed a rule ({type(error).__name__}); this is a fault in Runfold"
        log.error("The event at %r crashed a rule", incoming.origin, exc_info=error)
    identity = digest(incoming.identity) if incoming.identity else secrets.token_hex(8)
    record = RejectRecord(identity, now, reason, incoming.origin, len(incoming.payload or b""))
    return Rejected(record, incoming.payload)


class Batch:
    def __init__(self) -> None:
        self.facts: defaultdict[FactTable[Any], dict[str, Any]] = defaultdict(dict)
        self.added = 0
        """Facts, counted before they were merged."""

    def add_all(self, events: Iterable[Delivered], now: int) -> list[Rejected]:
        """Return the invalid ones, which add nothing. After an error the batch must be discarded."""
        tables, invalid = self.facts, []
        for event in events:
            try:
                facts = facts_of(event.payload, min(event.received_at or now, now))
            except InvalidEvent as error:
                invalid.append(rejected(event, error, now))
                continue
            self.added += len(facts)
            for table, key, fact in facts:
                merged = tables[table]
                if (earlier := merged.setdefault(key, fact)) is not fact:
                    merged[key] = table.merge(earlier, fact)
        return invalid
