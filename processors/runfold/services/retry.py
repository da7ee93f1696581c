"""Giving the kept rejects another chance, after an upgrade or once the clock has caught up with them."""

from typing import NamedTuple

from runfold.errors import InvalidEvent
from runfold.pipeline import wall_clock
from runfold.pipeline.batch import Incoming
from runfold.services.intake import Intake
from runfold.stages.event_facts import facts_of
from runfold.storage.redis import rejects
from runfold.storage.redis.store import Store


class RetryReport(NamedTuple):
    accepted: int
    still_invalid: int
    without_payload: int
    """How many rejects have no payload, because it was too large to keep or has expired."""


def retry_rejects(store: Store, intake: Intake) -> RetryReport:
    """Publish again each reject that is now valid, and then forget it."""
    accepted = still_invalid = without_payload = 0
    for record in rejects.newest(store, rejects.KEPT):
        payload = rejects.payload_of(store, record)
        if payload is None:
            without_payload += 1
        elif _is_invalid(payload):
            still_invalid += 1
        else:
            [reason] = intake.submit([Incoming(payload, record.origin)])
            # An event that is refused after all has just been listed again, perhaps under this same id.
            if reason is None or rejects.reject_id(reason, payload) != record.id:
                rejects.forget(store, record)
            accepted += reason is None
            still_invalid += reason is not None
    return RetryReport(accepted, still_invalid, without_payload)


def _is_invalid(payload: bytes) -> bool:
    try:
        facts_of(payload, wall_clock.now())
    except InvalidEvent:
        return True
    except Exception:
        return False  # The intake will reject it again, and record the reason.
    return False
