"""An event to the facts that it gives. This is also the whole of validation."""

from runfold.engine.merging import union
from runfold.engine.tables import Facts
from runfold.errors import InvalidEvent
from runfold.events import wire
from runfold.events.decoding import Decoder
from runfold.events.identifiers import ref_of, safe_excerpt
from runfold.events.limits import Tally
from runfold.events.meaning import Manner, Meaning
from runfold.events.producers import DIALECTS
from runfold.events.timestamps import parse_time
from runfold.names import join
from runfold.stages.feature import Arrival
from runfold.stages.registry import FEATURES
from runfold.stages.runs.corrections import read_correction
from runfold.stages.runs.table import FAST_CLOCKS
from runfold.times import DAY, SECOND

_CLOCK_TOLERANCE = 300 * SECOND
_PRODUCER_LENGTH = 200
_FAST_CLOCK = "an eventTime was ahead of the clock, so the time that the event was received was used instead"
_INTERPRETERS = tuple(dialect.interpret for dialect in DIALECTS)
_READERS = tuple(feature.read_event for feature in FEATURES if feature.read_event)
decode = Decoder(feature.run_facets for feature in FEATURES).decode


def facts_of(payload: bytes | None, received_at: int) -> Facts:
    """All of an event's facts, or `InvalidEvent` and none."""
    return arrival_of(payload, received_at).facts


def arrival_of(payload: bytes | None, received_at: int) -> Arrival:
    event, warnings = decode(payload)
    facts: Facts = []
    at = _event_time(event, received_at)
    if at > received_at + _CLOCK_TOLERANCE:
        facts.append((FAST_CLOCKS, _producer_of(event), (received_at, at - received_at)))
        at, warnings = received_at, union(warnings, (_FAST_CLOCK,))
    meaning = Meaning(at, {}, Manner(), Tally(), warnings)
    for interpret in _INTERPRETERS:
        interpret(event, meaning)

    if event.job is None and (event.run is not None or event.dataset is None):
        raise InvalidEvent("a run event needs a `job`" if event.run else "an event needs a run, job or dataset")
    job = "" if event.job is None else ref_of(event.job.namespace, event.job.name)
    meaning.tally.writer = len(job) + (len(event.run.runId) if event.run else 0)
    arrival = Arrival(event, meaning, facts, job, {}, {})
    for read_event in () if read_correction(arrival) else _READERS:
        read_event(arrival)
    return arrival


def _event_time(event: wire.Event, received_at: int) -> int:
    try:
        at = parse_time(event.eventTime)
    except ValueError:
        raise InvalidEvent("eventTime is not a time: expected RFC 3339, such as 2026-03-01T06:30:00Z") from None
    if at > received_at + DAY:
        raise InvalidEvent("eventTime is more than 24 hours ahead of the clock")
    return at


def _producer_of(event: wire.Event) -> str:
    subject, producer = event.job or event.dataset, event.producer if isinstance(event.producer, str) else ""
    return join(*(safe_excerpt(text, _PRODUCER_LENGTH) for text in (subject.namespace if subject else "", producer)))
