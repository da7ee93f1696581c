"""What must outlast both `notify` and Redis. It is held in memory, and saved in Redis and beside the policies' copy."""

import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Generic, TypeVar

from pydantic import BaseModel

from runfold.errors import Denied, Unavailable
from runfold.operations.control import open_copy
from runfold.pipeline import wall_clock
from runfold.pipeline.background import Outage
from runfold.storage.redis.control import Copy, Edits
from runfold.storage.redis.ledgers import RedisLedger
from runfold.storage.redis.store import Store

Record = TypeVar("Record", bound=BaseModel)
Result = TypeVar("Result")

_REVISION = "revision"
_REST_SECONDS = 10


class Outside:
    """The control topic or the archive, for all of a process's ledgers. After a failure it is left alone a while."""

    def __init__(self, store: Store) -> None:
        self._copy = open_copy(store, "ledgers")
        self._lock = threading.Lock()
        self._failure: tuple[float, Unavailable] | None = None
        self.outage = Outage("Keeping what was sent outside Redis")

    @property
    def exists(self) -> bool:
        return self._copy is not None

    def use(self, action: Callable[[Copy], Result]) -> Result:
        assert self._copy is not None
        with self._lock:
            if self._failure and time.monotonic() < self._failure[0]:
                raise self._failure[1].with_traceback(None)
            try:
                result = action(self._copy)
            except Unavailable as error:
                self._failure = time.monotonic() + _REST_SECONDS, error
                self.outage.report(error)
                raise
            self.outage.clear()
            return result


class _Part:
    def __init__(self, outside: Outside, name: str) -> None:
        self._outside, self._prefix = outside, f"{name}/"

    def read(self) -> dict[str, str]:
        records = self._outside.use(lambda copy: copy.read()).items()
        return {key.removeprefix(self._prefix): text for key, text in records if key.startswith(self._prefix)}

    def write(self, edits: Edits) -> None:
        self._outside.use(lambda copy: copy.write({self._prefix + key: text for key, text in edits.items()}))


class Ledger(Generic[Record]):
    def __init__(self, store: Store, outside: Outside, name: str, model: type[Record]) -> None:
        """The newer of the two is taken. With only the outside to say whether there is one, it must answer."""
        self._redis = RedisLedger(store, name)
        self._outside = _Part(outside, name) if outside.exists else None
        self._saved: dict[Copy, Mapping[str, str]] = {self._redis: self._redis.read()}
        """What each is known to hold."""
        try:
            if self._outside:
                self._saved[self._outside] = self._outside.read()
        except Unavailable as error:
            if not (self._saved[self._redis] or isinstance(error, Denied)):
                raise
        self._texts = {_REVISION: "0", **max(self._saved.values(), key=lambda texts: int(texts.get(_REVISION, -1)))}
        self.records = {key: model.model_validate_json(text) for key, text in self._texts.items() if key != _REVISION}

    def update(self, records: Mapping[str, Record | None]) -> None:
        """None drops a record. With none at all, this still mends what has lost or missed some."""
        for key, record in records.items():
            if record is None:
                del self.records[key], self._texts[key]
            else:
                self.records[key], self._texts[key] = record, record.model_dump_json()
        if records:
            self._texts[_REVISION] = str(max(int(self._texts[_REVISION]) + 1, wall_clock.now()))
        if self._outside:
            with suppress(Unavailable):  # Alerts go on, and `status` shows it.
                self._save(self._outside)
        if int(self._redis.get(_REVISION) or -1) < int(self._saved.get(self._redis, {}).get(_REVISION, -1)):
            del self._saved[self._redis]
        self._save(self._redis)

    def _save(self, place: Copy) -> None:
        if self._saved.get(place, {}).get(_REVISION) == self._texts[_REVISION]:
            return
        saved = self._saved.pop(place, None) or place.read()
        dropped: Edits = dict.fromkeys(saved.keys() - self._texts.keys())
        changed = {key: text for key, text in self._texts.items() if saved.get(key) != text and key != _REVISION}
        # The revision is last, so that a write which is cut short does not pass for the newest.
        place.write(dropped | changed | {_REVISION: self._texts[_REVISION]})
        self._saved[place] = dict(self._texts)
