"""Faults that break no view, but through which `status` must not say healthy. Each is like those in faults.py."""

import time
from functools import partial

from runfold.services.control import copy_now
from runfold.services.status import status
from runfold.storage.redis import subscribers
from tests.faults.stage import WORKERS, Anomaly
from tests.interfaces.alerts.receivers import FAILURES, SECRET, Receiver
from tests.support.refusals import REFUSALS

_A_MINUTE = 60
_LOOKS = 3


def must_report(stage, fault, *wordings, within=0):
    """`status` must have a problem with one of these wordings within some seconds, and then at every look."""
    due_at, looks = time.monotonic() + within, 0
    while looks < _LOOKS:
        is_due = looks or time.monotonic() >= due_at
        problems = status(stage.store).problems
        if any(words in problem for problem in problems for words in wordings):
            looks += 1
        elif is_due:
            raise Anomaly("false all-clear", f"with {fault}, `status` says {problems or 'healthy'}")
        stage.wait(lambda: False, 0.1 if looks else 1, trickle=bool(looks))


def refuse_writes(cause, stage):
    refusing, words = REFUSALS[cause]
    with refusing(stage.redis):
        must_report(stage, f"a Redis that refuses writes ({cause})", words)
    return True


def start_stray(stage, **more):
    """Start a worker that was given no RUNFOLD_REDIS_URL."""
    stage.until("all have joined", lambda: len(stage.members()) == WORKERS)
    own_store = {"redis_url": None, "archive_url": None, "data_dir": stage.folder / f"stray-{len(stage.started)}"}
    return stage.run("runfold", "worker", settings=stage.settings.model_copy(update=own_store | more))


def stray_worker(stage):
    stray = start_stray(stage)
    stage.wait(lambda: stray.poll() is not None, _A_MINUTE, trickle=False)
    if stray.poll() != 2 or "is not the store of group" not in stray.log:
        raise Anomaly("stray worker admitted", stray.log[-3000:])
    return True


def deaf_stray_worker(stage):
    """It has a control topic of its own, so nobody can turn it away, and it takes a share of the events."""
    topics = {f"{kind}_topic": f"{stage.settings.group_id}.stray-{kind}" for kind in ("control", "changes", "rejects")}
    stray = start_stray(stage, **topics)
    stage.until("the stray has joined", lambda: len(stage.members()) > WORKERS, trickle=False)
    stage.get_busy()
    must_report(stage, "a stray worker", "of them use this store", "nobody has worked them off", within=_A_MINUTE)
    stray.stop()
    return True


def kill_notify(stage):
    with Receiver() as hook:
        rules = stage.folder / "alerts.toml"
        destination = f'[destination.hook]\nwebhook = "{hook.url}"\nsecret = "{SECRET}"'
        rules.write_text(f'[rule.all]\nto = "hook"\n{FAILURES}\n{destination}')
        notify = stage.run("runfold", "notify", rules)
        stage.until("`notify` follows the feed", lambda: "Following the feed" in notify.log, trickle=False)
        stage.get_busy()
        notify.kill()
    must_report(stage, "`notify` killed", "No `notify` is sending", within=_A_MINUTE)
    subscribers.forget(stage.store, "notify:all:hook")
    copy_now(stage.store)
    return True


HEALTH_FAULTS = {
    "Redis pauses writes": (partial(refuse_writes, "paused"), 2),
    "Redis fails to save": (partial(refuse_writes, "disk"), 2),
    "Redis lacks replicas": (partial(refuse_writes, "replicas"), 2),
    "stray worker": (stray_worker, 2),
    "stray worker that cannot be refused": (deaf_stray_worker, 1),
    "notify killed": (kill_notify, 1),
}
