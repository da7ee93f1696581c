"""Cuts events into batches for the server, and reads its replies."""

import json
from collections.abc import Iterable, Iterator, Mapping
from importlib import import_module
from io import IOBase

from runfold.client.calls import Call
from runfold.errors import InvalidEvent, InvalidInput
from runfold.events.limits import batches
from runfold.queries.deployment.models import BatchReply

_EVENTS_A_BATCH = 1_000
_BYTES_A_BATCH = 4 * 1024 * 1024
_LARGEST_EVENT_BYTES = 32 * 1024 * 1024


class EventsRejected(InvalidEvent):
    """Some events were rejected. All the others were stored."""

    def __init__(self, reasons: dict[int, str], accepted: int) -> None:
        first = min(reasons)
        total = accepted + len(reasons)
        super().__init__(f"{len(reasons):,} of {total:,} events rejected; at index {first}: {reasons[first]}")
        self.reasons = reasons
        """Why each event was rejected, by its index from 0."""
        self.accepted = accepted

    def __reduce__(self) -> tuple[object, ...]:
        """Let the error be pickled, as a process pool or a task queue does to pass it on."""
        return type(self), (self.reasons, self.accepted)


def batches_of(events: object) -> Iterator[Call[BatchReply]]:
    if isinstance(events, IOBase):  # A blank line in a file is not an event.
        events = (line for line in events if line.strip())
    several = isinstance(events, Iterable) and not isinstance(events, Mapping | bytes | bytearray | str)
    lines = map(line_of, events if several and isinstance(events, Iterable) else [events])
    return map(batch_of, batches(lines, len, _BYTES_A_BATCH, _EVENTS_A_BATCH))


def accepted(replies: Iterable[BatchReply]) -> int:
    """Count the events that the batches stored. Raise `EventsRejected` if any event was rejected."""
    answered, reasons = 0, {}
    for reply in replies:
        reasons.update({answered + failed.index: failed.reason for failed in reply.failed_events})
        answered += reply.summary.received
    if reasons:
        raise EventsRejected(reasons, answered - len(reasons))
    return answered


def reasons_of(reply: BatchReply) -> list[str | None]:
    reasons = {failed.index: failed.reason for failed in reply.failed_events}
    return [reasons.get(index) for index in range(reply.summary.received)]


def batch_of(lines: list[bytes]) -> Call[BatchReply]:
    return Call(BatchReply, "lineage/batch", method="POST", events=b"\n".join(lines))


def line_of(event: object) -> bytes:
    """Write an event as exactly one line that is not blank, so that the reply's indexes match the caller's."""
    if isinstance(event, Mapping):
        event = json.dumps(dict(event), default=str, separators=(",", ":"))
    elif hasattr(event, "__attrs_attrs__"):
        event = import_module("openlineage.client.serde").Serde.to_json(event)
    if isinstance(event, str):
        event = event.encode(errors="backslashreplace")
    if not isinstance(event, bytes | bytearray):
        raise InvalidInput(f"An event is a dict, JSON or an openlineage-python event, not a {type(event).__name__}")
    # One byte too many is enough for the server to reject it by itself, and so to keep the rest.
    return bytes(event.strip()[: _LARGEST_EVENT_BYTES + 1]).replace(b"\n", b"\r") or b"null"
