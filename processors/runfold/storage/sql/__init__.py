"""The SQL database under Redis, which holds every accepted event once."""

from collections.abc import Iterator
from contextlib import contextmanager

from runfold.settings import Settings
from runfold.storage.folders import store_folder
from runfold.storage.sql.database import Database


def has_archive(settings: Settings) -> bool:
    return bool(settings.archive_url or not settings.redis_url)


def archive_of(settings: Settings) -> Database | None:
    """Return the archive's database without connecting, or None if there is none. Close it after use."""
    if settings.archive_url:
        return Database(settings, None)
    return None if settings.redis_url else Database(settings, store_folder(settings.data_dir) / _file_name(settings))


@contextmanager
def open_archive(settings: Settings) -> Iterator[Database | None]:
    database = archive_of(settings)
    try:
        yield database
    finally:
        if database is not None:
            database.close()


def _file_name(settings: Settings) -> str:
    """Name the SQLite file after the prefix, since one folder may hold a store for each prefix."""
    return f"{settings.redis_prefix}.sqlite"
