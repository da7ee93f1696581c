"""Faults that strike while records move between Redis and the cold tier."""

import signal

from runfold.storage.redis.reads import tier_of
from runfold.storage.sql.tiers import TierLost
from tests.faults.archive_faults import goes_on_without_the_database, kill_database_at
from tests.faults.faults import freeze_at, kill_at, lay_trap, lose_reply, restore, save, sprung
from tests.faults.launcher import MOVES_LAPSE, STARTED_AFRESH


def _with_a_tier(fault, *arguments):
    def strike(stage):
        stage.until("runs leave Redis", lambda: tier_of(stage.store).id)
        return fault(*arguments, stage)

    return strike


def kill_in_the_merge(stage):
    """Of the facts that waited for the database."""
    stage.postgres.kill()
    stage.traffic.publish(stage.traffic.sent[:300])
    goes_on_without_the_database(stage)
    trap = lay_trap(stage, "before-waiting drop", signal.SIGKILL)
    stage.postgres.start()
    if worker := sprung(stage, trap):
        stage.replace(worker)
    return worker is not None


def restore_too_far_back(stage):
    """The archive no longer has the version of the tier that the snapshot names, so the store must start afresh."""
    with stage.frozen():
        save(stage)
        tier = tier_of(stage.store)

    def has_lapsed():
        try:
            return stage.store.cold.check(tier)
        except TierLost:
            return True

    (stage.folder / MOVES_LAPSE).touch()
    stage.until("the snapshot's version is deleted", has_lapsed)
    (stage.folder / MOVES_LAPSE).unlink()
    before = stage.logs().count(STARTED_AFRESH)
    restore(stage)
    stage.has_snapshot = False
    stage.tiers_taken += 1
    return stage.until("the store starts afresh", lambda: stage.logs().count(STARTED_AFRESH) > before)


# Each with its share of a full run.
COLD_FAULTS = {
    "worker killed before runs leave Redis": (_with_a_tier(kill_at, "before-move out"), 3),
    "worker killed as runs have left Redis": (_with_a_tier(kill_at, "after-move out"), 3),
    "worker killed before runs return to Redis": (_with_a_tier(kill_at, "before-move in"), 3),
    "worker frozen before runs leave Redis": (_with_a_tier(freeze_at, "before-move out"), 2),
    "worker frozen before runs return to Redis": (_with_a_tier(freeze_at, "before-move in"), 1),
    "worker killed while it merges facts that waited": (_with_a_tier(kill_in_the_merge), 2),
    "database killed in a move": (_with_a_tier(kill_database_at, "before-logging a move"), 2),
    "reply lost after a move": (_with_a_tier(lose_reply, "move"), 4),
    "Redis restored to before the archive's oldest version": (_with_a_tier(restore_too_far_back), 2),
}
