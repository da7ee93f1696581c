"""An event's bytes, with what is known about them before and after they are read."""

from typing import NamedTuple


class Incoming(NamedTuple):
    payload: bytes | None
    origin: str
    identity: str | None = None
    """Names this very delivery, so that one which is made again is not counted as another try."""
    received_at: int | None = None
    """Its Kafka timestamp."""


class Accepted(NamedTuple):
    """A valid event, with what the archive finds it by."""

    payload: bytes
    received_at: int
    event_time: int
    run_id: str
    job: str
