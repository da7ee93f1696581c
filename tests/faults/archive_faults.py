"""The faults of a deployment that has an archive."""

import re
import signal
from functools import partial

from confluent_kafka import TopicPartition

from runfold.storage.redis import waiting
from tests.faults.faults import EFFECT_SECONDS, freeze_at, kill_at, lay_trap, restore, save, sprung, wipe
from tests.faults.stage import Anomaly

_STATUS_TRIES = 3


def goes_on_without_the_database(stage):
    """Events that are sent from now on must be folded, and `status` must own up to the archive."""
    stage.get_busy()
    stage.catch_up(otherwise="folding waits for the database")
    for _ in range(_STATUS_TRIES):
        facts_wait, status = waiting.count(stage.store), stage.ask_status()
        if facts_wait and not any("wait for the archive" in line for line in status["problems"]):
            continue
        is_behind = status["archive"]["lag"] or not status["archive"]["reachable"]
        if is_behind and any(
            status["archive"]["address"] in line and "archived" in line for line in status["problems"]
        ):
            return True
    raise Anomaly("silent outage", f"`status` shows {status['archive']}, and the problems {status['problems']}")


def kill_database(stage):
    stage.postgres.kill()
    goes_on_without_the_database(stage)
    stage.postgres.start()
    return True


def kill_database_at(step, stage):
    """A worker waits at the step, in the middle of its transaction, until the database is back."""
    if (worker := sprung(stage, lay_trap(stage, step, signal.SIGSTOP))) is None:
        return False
    stage.postgres.kill()
    stage.postgres.start()
    stage.wake(worker)
    return True


def freeze_database(stage):
    with stage.postgres.frozen():
        return goes_on_without_the_database(stage)


def _refused(stage, reason, meanwhile=lambda: None):
    refusal = re.compile(f"Archiving waits.*{reason}")
    before = len(refusal.findall(stage.logs()))

    def is_refused():
        meanwhile()
        stage.traffic.send(10)
        return len(refusal.findall(stage.logs())) > before

    return stage.wait(is_refused, EFFECT_SECONDS) and goes_on_without_the_database(stage)


def make_read_only(stage):
    stage.archive_all()  # A worker logs only the start of an outage, so the last one must be over.
    with stage.postgres.read_only():
        return _refused(stage, "in a read-only transaction")


def fill_database(stage):
    """If its log is what finds no room, PostgreSQL ends, and is started again once there is some."""
    if stage.postgres.disk is None:
        return make_read_only(stage)
    stage.archive_all()
    with stage.postgres.disk.full() as top_up:
        took_effect = _refused(stage, "", top_up)
    stage.postgres.start()
    return took_effect


def _expire_what_is_archived(stage):
    """All that was sent so far, while more is on its way."""
    stage.archive_all()
    archived = [TopicPartition(stage.topic.name, *position) for position in stage.archived().items()]
    for deletion in stage.admin.delete_records(archived).values():
        deletion.result(60)
    stage.get_busy()


def expire_and_wipe(stage):
    _expire_what_is_archived(stage)
    return wipe(stage)


def expire_and_restore(stage):
    """The topic no longer has what follows the snapshot."""
    save(stage)
    stage.make_progress()
    _expire_what_is_archived(stage)
    return restore(stage)


def wipe_while_away(stage):
    _expire_what_is_archived(stage)
    stage.postgres.kill()
    took_effect = wipe(stage) and goes_on_without_the_database(stage)
    stage.postgres.start()
    return took_effect


def kill_in_a_refill(stage):
    _expire_what_is_archived(stage)
    trap = lay_trap(stage, "before-refill", signal.SIGKILL)
    wipe(stage)
    if worker := sprung(stage, trap):
        stage.replace(worker)
    return worker is not None


def freeze_archiver(stage):
    """It holds the archive's lock, so the others archive only once they have ended its connection."""
    return freeze_at("before-archive", stage, stage.archive_all)


# Each with its share of a full run.
ARCHIVE_FAULTS = {
    "worker killed before the archive commits": (partial(kill_at, "before-archive"), 3),
    "worker killed after the archive commits": (partial(kill_at, "after-archive"), 2),
    "worker frozen with the archive's lock": (freeze_archiver, 2),
    "worker killed in a refill": (kill_in_a_refill, 2),
    "database killed": (kill_database, 4),
    "database killed in a transaction": (partial(kill_database_at, "before-archive"), 3),
    "database frozen": (freeze_database, 3),
    "database full": (fill_database, 3),
    "database read-only": (make_read_only, 2),
    "topic expired and Redis wiped": (expire_and_wipe, 2),
    "topic expired and Redis restored": (expire_and_restore, 2),
    "topic expired and Redis wiped with the database away": (wipe_while_away, 2),
}
RETENTION_FAULTS = {
    "worker killed before runs expire": partial(kill_at, "before-expiry"),
    "worker killed before expired runs' events are deleted": partial(kill_at, "after-expiry"),
    "database killed before expired runs' events are deleted": partial(kill_database_at, "after-expiry"),
}
