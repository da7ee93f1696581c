"""An event's bytes, with what is known about them before and after they are read."""

from typing import NamedTuple


class Incoming(NamedTuple):
    payload: bytes | None
    origin: str
    identity: str | None = None
    """Identifies this delivery, so that a redelivery of the same message is not counted as another try."""
    received_at: int | None = None
    """The message's Kafka timestamp."""


class Accepted(NamedTuple):
    """A valid event, with the fields that the archive indexes it by."""

    payload: bytes
    received_at: int
    event_time: int
    run_id: str
    job: str
