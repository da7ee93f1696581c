"""With no broker, the archive holds the copy of the policies, mutes, subscribers' names and alerts' ledgers."""

from runfold.settings import Settings
from runfold.storage.sql import open_archive


class ControlTable:
    def __init__(self, settings: Settings, part: str = "control") -> None:
        self._settings, self._name = settings, part
        self._table = f"CREATE TABLE IF NOT EXISTS {part} (name BYTES PRIMARY KEY, value BYTES NOT NULL)"

    def read(self) -> dict[str, str]:
        with open_archive(self._settings) as database:
            assert database is not None
            with database.reading(self._table) as session:
                return {name.decode(): value.decode() for name, value in session.run(f"SELECT * FROM {self._name}")}

    def write(self, edits: dict[str, str | None]) -> None:
        with open_archive(self._settings) as database:
            assert database is not None
            with database.writing(self._name, self._table) as session:
                session.run_on_keys(f"DELETE FROM {self._name} WHERE name IN (?)", [name.encode() for name in edits])
                kept = [(name.encode(), value.encode()) for name, value in edits.items() if value is not None]
                session.insert(self._name, kept)
