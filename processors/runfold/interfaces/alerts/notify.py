"""`runfold notify`: a thread for each rule and destination, so that none holds up another."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache, partial
from pathlib import Path

from runfold.errors import Unavailable
from runfold.interfaces.alerts.config import read_rules
from runfold.interfaces.alerts.courier import Courier, Stopped
from runfold.interfaces.alerts.destinations import sender, silence_libraries
from runfold.interfaces.alerts.incidents.lookout import Lookout
from runfold.interfaces.alerts.incidents.sender import IncidentSender
from runfold.interfaces.alerts.sender import ChangeSender
from runfold.maintenance.migrations import upgrade
from runfold.services.upkeep import upkeep_for_a_follower
from runfold.settings import Settings
from runfold.storage.redis.store import Store

log = logging.getLogger(__name__)

Step = Callable[[], None]

_LAST_SENDS_SECONDS = 5
_AWAY_SECONDS = 1


def run_notify(settings: Settings, rules_path: Path, stop: threading.Event) -> None:
    """Send alerts until `stop` is set. A wrong rules file raises `InvalidInput` before anything is sent."""
    silence_libraries()
    rules = read_rules(rules_path)
    with ExitStack() as stack:
        store = stack.enter_context(Store.open(settings, partial(upgrade, stop=stop)))
        steps: dict[str, Step] = {}
        lookout = cache(lambda: Lookout(store, rules, stop))
        for rule_name, rule in rules.rule.items():
            for destination in dict.fromkeys(rule.to):
                name = f"notify:{rule_name}:{destination}"
                courier = Courier(
                    store, name, stack.enter_context(sender(rule_name, rules.destination[destination])), stop
                )
                if rule.follows_incidents:
                    steps[name] = IncidentSender(store, name, rule, rules, courier, lookout()).step
                else:
                    steps[name] = ChangeSender(store, name, rule, courier).step
        stack.enter_context(upkeep_for_a_follower(store))
        log.info("Following the feed as %s", ", ".join(steps))
        if any(rule.follows_incidents for rule in rules.rule.values()):
            steps["Watching incidents"] = lookout().step
        _run_all(steps, stop)


def _repeat(name: str, step: Step, stop: threading.Event) -> None:
    away = False
    while not stop.is_set():
        try:
            step()
            away = False
        except Unavailable as error:
            if not away:
                log.warning("%s is waiting for the store: %s", name, error)
            away = True
            stop.wait(_AWAY_SECONDS)


def _run_all(steps: dict[str, Step], stop: threading.Event) -> None:
    """A crash ends them all: a process that lived on without one would look healthy and alert nobody."""
    crashes: list[Exception] = []

    def run(name: str) -> None:
        try:
            with suppress(Stopped):
                _repeat(name, steps[name], stop)
        except Exception as error:
            crashes.append(error)
            stop.set()

    threads = [threading.Thread(target=run, args=(name,), name=name, daemon=True) for name in steps]
    for thread in threads:
        thread.start()
    try:
        while not stop.wait(0.5):  # A signal that another thread took cannot end a plain wait.
            pass
    finally:
        stop.set()
        deadline = time.monotonic() + _LAST_SENDS_SECONDS
        for thread in threads:
            thread.join(max(0, deadline - time.monotonic()))
    if crashes:
        raise crashes[0]
