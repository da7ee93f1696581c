"""Finding a rebuild's sources. `maintenance/replay/rebuilding.py` does the work."""

import os

from runfold.errors import InvalidInput
from runfold.kafka.replay import events_topic_source
from runfold.maintenance.migrations import upgrade_archive
from runfold.maintenance.replay.rebuilding import Rebuild
from runfold.maintenance.replay.replaying import OnProgress
from runfold.services.cold_tier import recover
from runfold.services.upkeep import heal
from runfold.storage.redis import relay
from runfold.storage.redis.generations import NewGeneration
from runfold.storage.redis.store import Store
from runfold.storage.sql import open_archive

_MOST_PROCESSES = 4
"""More processes than this would only wait for Redis."""


def rebuild(store: Store, progress: OnProgress, forget_older_runs: bool = False, processes: int | None = None) -> int:
    """Rebuild the views in a new generation, and return how many events were folded.

    By default there is one folding process for each core, up to `_MOST_PROCESSES`.
    """
    processes = processes or min(os.cpu_count() or 1, _MOST_PROCESSES)
    has_broker = bool(store.settings.kafka_bootstrap_servers)
    with open_archive(store.settings) as database:
        if not has_broker and (database is None or relay.has_workers(store)):
            raise InvalidInput(
                "A rebuild reads the events topic, or else the archive of a store that no worker uses: "
                "set RUNFOLD_KAFKA_BOOTSTRAP_SERVERS or RUNFOLD_ARCHIVE_URL"
            )
        recover(store, forget_older_runs)
        if database is not None:
            upgrade_archive(database)
        heal(store)
        topic = events_topic_source(store.settings) if has_broker else None
        with NewGeneration(store) as generation:
            return Rebuild(store, generation, topic, database, progress, processes).run()
