"""Correcting records whose Kafka timestamp is in the future, as when a fast clock stamps both record and event.

Nothing in such a record says when it arrived, and a replay tomorrow could not tell that it had been ahead. So the
worker that reads it publishes a copy with a true timestamp. An event's earliest copy is the one that counts, so the
archive and every replay then agree with the first fold.
"""

from collections.abc import Sequence

from runfold.events.keys import key_of
from runfold.events.timestamps import CLOCK_TOLERANCE, FURTHEST_AHEAD
from runfold.kafka.publisher import Outgoing, Publisher
from runfold.kafka.reader import Delivery
from runfold.pipeline.batch import accepted_of

_MILLISECOND = 1_000


def restamp(publisher: Publisher, ahead: Sequence[Delivery], now: int) -> None:
    """Publish a copy of each event that is ahead, wait until it is durable, and give the delivery the copy's time."""
    copied, copies = [], []
    for delivery in ahead:
        for event in accepted_of([delivery], now):
            if event.event_time > now + CLOCK_TOLERANCE:
                # The copy must not be rejected as too far ahead, since the original is accepted.
                milliseconds = max(now, event.event_time - FURTHEST_AHEAD + _MILLISECOND) // _MILLISECOND
                copied.append(delivery)
                copies.append(Outgoing(key_of(event.payload), event.payload, timestamp_ms=milliseconds))
    too_large = publisher.send(ahead[0].topic.name, copies) if copies else []
    for position, (delivery, copy) in enumerate(zip(copied, copies, strict=True)):
        if position not in too_large:
            delivery.received_at = copy.timestamp_ms * _MILLISECOND
