"""Faults that strike while workers upgrade a store of format 1. Between them, the upgrade stands still."""

import signal
from functools import partial

from tests.faults.faults import EFFECT_SECONDS, errors, kill_at, lay_trap, sprung, start_redis

_MOVING = "before-upgrade_drop"


def _upgrader(stage):
    return stage.store.command("HGET", stage.store.format_key, "upgrader")


def freeze_upgrader(stage):
    if (worker := sprung(stage, lay_trap(stage, _MOVING, signal.SIGSTOP))) is None:
        return False
    frozen = _upgrader(stage)
    stage.until("the upgrade is taken over", lambda: _upgrader(stage) != frozen)
    stage.wake(worker)
    return True


def restore_format_1(stage):
    """From the snapshot that was taken before any worker started."""
    if (worker := sprung(stage, lay_trap(stage, _MOVING, signal.SIGSTOP))) is None:
        return False
    with stage.proxy.closed():
        stage.redis.kill()
        start_redis(stage)
        went_back = stage.store.required_access().format == 1
    stage.wake(worker)
    return went_back


def fill_redis(stage):
    if (worker := sprung(stage, lay_trap(stage, _MOVING, signal.SIGSTOP))) is None:
        return False
    before = errors(stage, "OOM")
    stage.store.client.config_set("maxmemory", 1)
    stage.wake(worker)
    refused = stage.wait(lambda: errors(stage, "OOM") > before, EFFECT_SECONDS)
    stage.store.client.config_set("maxmemory", 0)
    return refused


# In the order of the upgrade's steps.
UPGRADE_FAULTS = {
    "Redis restored to format 1 in an upgrade": restore_format_1,
    "Redis full in an upgrade": fill_redis,
    "upgrader killed while it moves facts": partial(kill_at, _MOVING),
    "upgrader frozen while it moves facts": freeze_upgrader,
    "upgrader killed before its last step": partial(kill_at, "before-upgrade_finish"),
}
