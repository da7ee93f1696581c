"""With no broker, the archive holds the copy of the policies and subscribers' names."""

from runfold.settings import Settings
from runfold.storage.archive import open_archive
from runfold.storage.redis.control import Edits

_TABLE = "CREATE TABLE IF NOT EXISTS control (name BYTES PRIMARY KEY, value BYTES NOT NULL)"


class ControlTable:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def read(self) -> dict[str, str]:
        with open_archive(self._settings) as database:
            assert database is not None
            with database.reading(_TABLE) as session:
                return {name.decode(): value.decode() for name, value in session.run("SELECT * FROM control")}

    def write(self, edits: Edits) -> None:
        with open_archive(self._settings) as database:
            assert database is not None
            with database.writing("control", _TABLE) as session:
                session.run_on_keys("DELETE FROM control WHERE name IN (?)", [name.encode() for name in edits])
                kept = [(name.encode(), value.encode()) for name, value in edits.items() if value is not None]
                session.insert("control", kept)
