"""How a change to a record reaches the rules that read it.

A *signal* is a kind of change, such as "this job's code version changed". With its subject it makes a *dirty key*,
such as `job-code:<job>`. The code that reads a table declares the signals, so a writer never names its readers.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Generic, TypeVar

from runfold.engine.reading import Reader
from runfold.engine.tables import Record, Table

Value = TypeVar("Value")

URGENT = "!"
"""A signal whose name starts with this goes ahead of any backlog."""

SIGNALS: dict[str, "Signal"] = {}
"""Every signal by its name, which is part of the storage format."""


def parse_dirty_key(dirty_key: str) -> tuple[str, str]:
    """Split a dirty key into its signal's name and its subject."""
    name, _, subject = dirty_key.partition(":")
    return name, subject


class Signal:
    """A kind of change.

    The engine stores which rules have read a `recorded` signal's subjects, and looks them up at each change. Any other
    signal reaches only the derivations that declare it as an input, which costs no storage and no lookup.
    """

    def __init__(self, name: str, recorded: bool = False) -> None:
        if SIGNALS.setdefault(name, self) is not self:
            raise ValueError(f"Two signals are named {name}")
        self.name, self.prefix, self.recorded = name, name + ":", recorded

    def watch(self, read: Reader, subject: str) -> None:
        """Have the rule that is running derived again when this signal is sent for `subject`."""
        read.reads.add(self.prefix + subject)

    def watch_each(self, read: Reader, subjects: Iterable[str]) -> None:
        read.reads.update([self.prefix + subject for subject in subjects])

    def sent_by(
        self, table: Table[Record], subjects: Callable[[str, Record | None, Record | None], Iterable[str]]
    ) -> "Signal":
        """Send this signal for each subject that `subjects` finds in a record's key, old value and new value."""
        table.watchers.append((self.prefix, subjects))
        return self


class Summary(Signal, Generic[Record, Value]):
    """The part of a record that other rules depend on. A change to the rest of the record wakes none of them.

    A missing record's summary is `absent`.
    """

    def __init__(
        self,
        name: str,
        table: Table[Record],
        of: Callable[[Record], Value],
        absent: Any = None,
        recorded: bool = True,
    ) -> None:
        super().__init__(name, recorded)
        self.table, self.of, self.absent = table, of, absent
        self.sent_by(table, self._if_changed)

    def _if_changed(self, key: str, old: Record | None, new: Record | None) -> tuple[str, ...]:
        before = self.absent if old is None else self.of(old)
        return () if before == (self.absent if new is None else self.of(new)) else (key,)

    async def get(self, read: Reader, key: str) -> Value | None:
        """Read one record's summary, and record that the running rule depends on it."""
        read.reads.add(self.prefix + key)
        record = await read.get(self.table, key)
        return self.absent if record is None else self.of(record)

    async def many(self, read: Reader, keys: Iterable[str]) -> dict[str, Value]:
        """Read the summaries of the records that exist, and make the running rule depend on all of `keys`."""
        self.watch_each(read, keys := list(keys))
        return {key: self.of(record) for key, record in (await read.many(self.table, keys)).items()}


def grouped(
    name: str, table: Table[Record], parts: Callable[[Record], Mapping[str, object]], recorded: bool = True
) -> Signal:
    """Declare a signal about groups of records, such as the runs of one job.

    `parts` gives each group that a record is in, with what the record adds to that group.
    """

    def changed(_: str, old: Record | None, new: Record | None) -> Iterable[str]:
        before, after = {} if old is None else parts(old), {} if new is None else parts(new)
        if before == after:
            return ()
        return {*(before.keys() ^ after.keys()), *(one for one in after if before.get(one) != after[one])}

    return Signal(name, recorded).sent_by(table, changed)


POLICIES = Signal("policies")
"""New policies were applied. Its subject is empty."""
