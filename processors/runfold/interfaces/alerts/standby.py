"""Waiting for the duty of sending alerts, while another `notify` has it."""

import logging
import threading
import time

from runfold.errors import Unavailable
from runfold.pipeline.background import Outage
from runfold.storage.redis import troubles
from runfold.storage.redis.duty import Duty
from runfold.storage.redis.store import Store

log = logging.getLogger(__name__)

RENEW_SECONDS = 1.0

_UNSERVED_LOOKS = 3
"""After a wipe or an outage, the holder gets this many of its renewals to show that it is alive."""
_DIFFERENT_FOR_SECONDS = 30
"""Long enough for a rolling restart with new rules."""


def stand_by(store: Store, duty: Duty, stop: threading.Event) -> bool:
    """Wait until this process has taken the duty. Return false if it is stopped first."""
    unserved_looks, served_at, has_said_so = _UNSERVED_LOOKS, time.monotonic(), False
    outage = Outage("Standing by")
    while not stop.is_set():
        try:
            if unserved_looks >= _UNSERVED_LOOKS and duty.take():
                return True
            if not has_said_so:
                log.info("Standing by, since another `notify` sends these alerts")
                has_said_so = True
            if unserved := duty.names_not_served():
                unserved_looks += 1
            else:
                unserved_looks, served_at = 0, time.monotonic()
            outage.clear()
            if time.monotonic() - served_at > _DIFFERENT_FOR_SECONDS:
                troubles.note_trouble(store, "standing-by", _different_rules(unserved))
        except Unavailable as error:
            outage.report(error)
            unserved_looks, served_at = 0, time.monotonic()
        stop.wait(RENEW_SECONDS)
    return False


def _different_rules(names: list[str]) -> str:
    return (
        f"A `notify` stands by for one whose file differs, so its alerts for {', '.join(names)} are not sent: "
        "give both the same file, or give their rules different names"
    )
