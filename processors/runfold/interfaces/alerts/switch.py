"""Pinging a dead man's switch: an outside service that raises the alarm when the pings stop."""

import logging
import threading
from collections.abc import Callable

import httpx

from runfold.client.addresses import http_client
from runfold.interfaces.alerts.config import DeadMansSwitch
from runfold.pipeline import wall_clock
from runfold.pipeline.derive import ask_for_watermark, derived_watermark
from runfold.storage.redis import troubles
from runfold.storage.redis.store import Store
from runfold.times import SECOND

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 10
_LOOK_SECONDS = 1
_ASKING_SECONDS = 5
_VIEWS_ARE_STALE_AFTER = 60 * SECOND


def ping_when_well(store: Store, switch: DeadMansSwitch, is_sending: Callable[[], bool], stop: threading.Event) -> None:
    """Ping once and rest, but only if a failure that happened now would be heard of.

    That takes more than a live process. The views must be keeping up with the events, and alerts must be getting out.
    """
    ask_for_watermark(store, _ASKING_SECONDS)
    views_keep_up = wall_clock.now() - (derived_watermark(store) or 0) < _VIEWS_ARE_STALE_AFTER
    if not (views_keep_up and is_sending()):
        stop.wait(_LOOK_SECONDS)
        return
    if problem := _ping(switch.url.get_secret_value()):
        log.warning("%s", problem)
    troubles.note_trouble(store, "pinging", problem)
    stop.wait(_ASKING_SECONDS if problem else switch.every.total_seconds())


def _ping(url: str) -> str | None:
    """Return what went wrong, if anything did. The address is a secret, so it is never quoted."""
    try:
        with http_client(httpx.Client, timeout=_TIMEOUT_SECONDS) as http, http.stream("GET", url) as response:
            return None if response.is_success else f"The dead man's switch answered HTTP {response.status_code}"
    except httpx.HTTPError as error:
        return f"The dead man's switch did not answer: {type(error).__name__}"
