"""Publishing corrections through the same intake as any other events."""

from runfold.errors import InvalidEvent
from runfold.pipeline.batch import Incoming
from runfold.queries.corrections.models import Corrections
from runfold.queries.corrections.queries import event_of
from runfold.services.intake import Intake

_EVENTS_A_BATCH = 2_000


def publish_corrections(intake: Intake, corrections: Corrections, undo: bool) -> None:
    events = [Incoming(event_of(one, undo), "correction") for one in corrections.items]
    for start in range(0, len(events), _EVENTS_A_BATCH):
        if reason := next(filter(None, intake.submit(events[start : start + _EVENTS_A_BATCH])), None):
            raise InvalidEvent(f"A correction was rejected, though others may have been published: {reason}")
