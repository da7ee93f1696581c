"""Merging events in memory, so that the store sees each fact only once per batch."""

import logging
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, Protocol

from runfold.config.policies import Policies
from runfold.engine.tables import FactTable
from runfold.errors import InvalidEvent
from runfold.events.envelopes import Accepted
from runfold.events.envelopes import Incoming as Incoming
from runfold.events.redaction import redacted_reject
from runfold.events.timestamps import FURTHEST_AHEAD, parse_time
from runfold.names import digest
from runfold.stages.event_facts import arrival_of, subject_of
from runfold.stages.names.arrival import Arrival
from runfold.stages.runs.joins import join_runs
from runfold.storage.redis.rejects import LARGEST_PAYLOAD_KEPT, Rejected, RejectRecord, reject_id

log = logging.getLogger(__name__)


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


def _time_received(event: Delivered, now: int) -> int:
    """Return when the event was delivered, so that a replay agrees with the first fold.

    Fall back to `now` if that time is missing or days ahead, since such a time would let any `eventTime` be accepted.
    """
    at = event.received_at
    return at if at and at <= now + FURTHEST_AHEAD else now


def _accepted(event: Delivered, received_at: int, arrival: Arrival) -> Accepted:
    return Accepted(event.payload or b"", received_at, parse_time(arrival.event.eventTime), arrival.run_id, arrival.job)


def accepted_of(events: Iterable[Delivered], now: int) -> list[Accepted]:
    """List the valid events, for the archive. Invalid events are skipped here, because folding reports them."""
    accepted = []
    for event in events:
        received_at = _time_received(event, now)
        try:
            accepted.append(_accepted(event, received_at, subject_of(event.payload, received_at)))
        except MemoryError:
            raise
        except Exception:
            continue
    return accepted


def rejected(incoming: Delivered, error: Exception, now: int) -> Rejected:
    if isinstance(error, InvalidEvent):
        reason = str(error)
    else:
        # The error's text could quote the payload, so only its type is shown.
        reason = f"the event crashed a rule ({type(error).__name__}); this is a fault in Runfold"
        log.error("The event at %r crashed a rule", incoming.origin, exc_info=error)
    payload = incoming.payload or b""
    redacted = redacted_reject(payload) if len(payload) <= LARGEST_PAYLOAD_KEPT else None
    # The id uses the redacted payload, since a digest of the original would let a reader guess a short password.
    record = RejectRecord(reject_id(reason, redacted or payload), now, reason, incoming.origin, len(payload))
    return Rejected(record, incoming.payload, redacted, digest(incoming.identity) if incoming.identity else "")


def refused_body(reason: str, origin: str, size: int, now: int) -> Rejected:
    """Make the reject for a request that was refused whole. Its body may be unread, so its size identifies it."""
    return Rejected(RejectRecord(reject_id(reason, b"%d" % size), now, reason, origin, size), None)


class Batch:
    def __init__(self, policies: Policies | None = None) -> None:
        self._joining = policies if policies and policies.job_joins.rules else None
        self.facts: defaultdict[FactTable[Any], dict[str, Any]] = defaultdict(dict)
        self.added = 0
        """How many facts were added, counted before merging."""

    def add_all(self, events: Iterable[Delivered], now: int, accepted: list[Accepted] | None = None) -> list[Rejected]:
        """Merge the events' facts into the batch, and return a reject for each invalid event.

        Valid events are also appended to `accepted`, if it is given. If this raises, the batch must be discarded.
        """
        tables, invalid = self.facts, []
        for event in events:
            received_at = _time_received(event, now)
            try:
                arrival = arrival_of(event.payload, received_at)
            except InvalidEvent as error:
                invalid.append(rejected(event, error, now))
                continue
            if accepted is not None:
                accepted.append(_accepted(event, received_at, arrival))
            if self._joining is not None:
                join_runs(self._joining, arrival.facts)
            self.added += len(arrival.facts)
            for table, key, fact in arrival.facts:
                merged = tables[table]
                if (earlier := merged.setdefault(key, fact)) is not fact:
                    merged[key] = table.merge(earlier, fact)
        return invalid
