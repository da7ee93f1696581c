"""`runfold notify`: a thread for each rule and destination, so that none holds up another."""

import logging
import threading
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from runfold.interfaces.alerts.config import read_rules
from runfold.interfaces.alerts.destinations import sender, silence_libraries
from runfold.interfaces.alerts.sender import Sender
from runfold.operations.upkeep import upkeep_for_a_follower
from runfold.settings import Settings
from runfold.storage.migrations import upgrade
from runfold.storage.redis.store import Store

log = logging.getLogger(__name__)

_LAST_SENDS_SECONDS = 5


def run_notify(settings: Settings, rules_path: Path, stop: threading.Event) -> None:
    """Send alerts until `stop` is set. A wrong rules file raises `InvalidInput` before anything is sent."""
    silence_libraries()
    rules = read_rules(rules_path)
    with ExitStack() as stack:
        store = stack.enter_context(Store.open(settings, partial(upgrade, stop=stop)))
        senders = {}
        for rule_name, rule in rules.rule.items():
            for destination in dict.fromkeys(rule.to):
                name = f"notify:{rule_name}:{destination}"
                send = stack.enter_context(sender(rule_name, rules.destination[destination]))
                senders[name] = Sender(store, name, rule, send, stop)
        stack.enter_context(upkeep_for_a_follower(store))
        log.info("Following the feed as %s", ", ".join(senders))
        _run_all(senders, stop)


def _run_all(senders: dict[str, Sender], stop: threading.Event) -> None:
    """A crash ends them all: a process that lived on without one would look healthy and alert nobody."""
    crashes: list[Exception] = []

    def run(one: Sender) -> None:
        try:
            one.run()
        except Exception as error:
            crashes.append(error)
            stop.set()

    threads = [threading.Thread(target=run, args=(one,), name=name, daemon=True) for name, one in senders.items()]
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
