"""What the benchmarks need from Runfold, under the same names in this checkout and in the previous release."""

import time
from importlib.util import find_spec

from benchmarks.checking import expect
from runfold.pipeline import wall_clock
from runfold.pipeline.batch import Incoming
from runfold.pipeline.derive import backlog, settle
from runfold.pipeline.fold import fold
from runfold.storage.redis import feed

if find_spec("runfold.services"):
    from runfold.engine.dependencies import DEADLINES
    from runfold.maintenance.history.writer import EVERY_SECONDS as HISTORY_EVERY_SECONDS
    from runfold.maintenance.history.writer import progress_of, write_history
    from runfold.services.queries import Queries
    from runfold.storage.redis import changed
    from runfold.storage.sql import events, open_archive, topics

    def _history_is_current(store):
        progress = progress_of(store)
        return progress.is_whole and progress.feed_cursor == feed.head(store) and not changed.count(store)

else:
    from runfold.engine.keys import DEADLINES
    from runfold.operations.queries import Queries
    from runfold.storage.archive import events, open_archive, topics

    # The previous release keeps no SQL views.
    HISTORY_EVERY_SECONDS = 1

    def write_history(store, database):
        pass

    def _history_is_current(store):
        return True


__all__ = ["DEADLINES", "HISTORY_EVERY_SECONDS", "Queries", "events", "open_archive", "topics", "write_history"]


def redis_cpu(store):
    used = store.client.info("cpu")
    return used["used_cpu_user"] + used["used_cpu_sys"]


def cpu_seconds(store):
    """Return the CPU that this process and Redis have used between them."""
    return time.process_time() + redis_cpu(store)


def finish_history(store):
    """Bring the SQL views up to date now. Waiting for a worker's next turn would only measure its timer."""
    with open_archive(store.settings) as database:
        while not _history_is_current(store):
            write_history(store, database)
            time.sleep(0.01)


def fold_all(store, payloads, archive=None):
    incoming = [Incoming(payload, "benchmark") for payload in payloads]
    expect("rejects", fold(store, incoming, archive=archive).rejects, [])


def play(store, bursts):
    """Fold each burst of payloads, and derive every view before the next."""
    for burst in bursts:
        fold_all(store, burst)
        settle(store, wall_clock.now())
    expect("dirty keys left or set aside", (backlog(store).dirty_keys, backlog(store).set_aside), (0, 0))
