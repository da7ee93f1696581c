"""Bringing a store of an older format up to date, from its stored facts alone. Pass `upgrade` to `Store.open`."""

import threading
import time
from contextlib import suppress

from runfold.errors import InvalidInput
from runfold.storage.redis.store import OtherFormat, Store, Upgrading
from runfold.storage.sql.database import Database

_WAIT_SECONDS = 0.1


def upgrade(store: Store, stop: threading.Event | None = None) -> None:
    """Return once the store is in this process's format, whichever process did the work."""
    # Every command imports this package, and hardly any needs the rest of it.
    from runfold.maintenance.migrations.formats import FORMER_FORMATS
    from runfold.maintenance.migrations.progress import Progress
    from runfold.maintenance.migrations.steps import upgrade_from
    from runfold.pipeline import wall_clock
    from runfold.storage.redis.upgrades import Turn

    with Progress(store.access.format, stop) as progress:
        while (found := store.required_access()) != store.access:
            if found.format > store.access.format:
                raise OtherFormat(found.format, store.access.format)
            if found.upgrader and found.format != store.access.format:
                raise InvalidInput(f"Finish the upgrade to format {found.format} with the Runfold that began it")
            if found.format in FORMER_FORMATS:
                FORMER_FORMATS[found.format].check(store)
            if found.format == 1:
                store.fence_format_1()
            elif turn := Turn.take(store, found, wall_clock.now()):
                with suppress(Upgrading):  # This process stalled, and another took over.
                    upgrade_from(FORMER_FORMATS[turn.former_format], turn, progress)
            else:
                progress.report("waiting for the process that is doing it")
                time.sleep(_WAIT_SECONDS)


def upgrade_archive(database: Database) -> None:
    """Bring an archive up to date by itself. That is needed when Redis was empty as this release first opened it."""
    from runfold.maintenance.migrations.format_2 import archive

    if not archive.is_finished(database):
        archive.convert(database)
        archive.finish(database)
