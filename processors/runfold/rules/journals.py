"""Replay journals: did every attempt of an execution take the same steps?"""

from dataclasses import dataclass
from typing import NamedTuple

from runfold.rules import indexes, marks
from runfold.rules.changes import Change
from runfold.rules.merging import Latest, Stored, later, latest, unite, value_of
from runfold.rules.names import join, split
from runfold.rules.reading import Reader
from runfold.rules.tables import Entries, FactTable, Table
from runfold.rules.times import moment

PAGE_SIZE = 256
"""Entries a fact, so that an event late in a long journal rewrites little."""

Step = tuple[str, str]
"""(step, activity)."""


class JournalPage(Stored):
    entries: dict[int, tuple[int, Step]]
    """By seq."""
    version: Latest[str] = None


def page_key(execution: str, attempt: int, seq: int) -> str:
    return join(execution, str(attempt), str(seq // PAGE_SIZE))


def merge_pages(a: JournalPage, b: JournalPage) -> JournalPage:
    return JournalPage(unite(a.entries, b.entries, later), latest(a.version, b.version))


def _entries(key: str, page: JournalPage) -> Entries:
    return {(indexes.JOURNAL_PAGES + split(key)[0], key): 0}


def _marks(key: str, old: JournalPage | None, new: JournalPage) -> list[str]:
    return [marks.JOURNAL + split(key)[0]]


JOURNAL_PAGES = FactTable("journal-page", JournalPage, _entries, merge=merge_pages, marks=_marks)
VERDICTS = Table("verdict", str, lambda execution, _: {(indexes.JOURNALS, execution): 0})


class Mismatch(NamedTuple):
    seq: int
    attempt: int
    found: Step


@dataclass
class Replay:
    versions: dict[int, str | None]
    """By attempt, in order."""
    entries: dict[int, tuple[int, Step]]
    """By seq: the lowest attempt that has it, and its step."""
    mismatch: Mismatch | None
    has_gap: bool

    @property
    def verdict(self) -> str:
        return "diverged" if self.mismatch else "incomplete" if self.has_gap else "consistent"


async def replay(read: Reader, execution: str) -> Replay | None:
    versions: dict[int, Latest[str]] = {}
    steps: dict[int, dict[int, tuple[int, Step]]] = {}
    for key, page in (await read.many(JOURNAL_PAGES, await read.members(indexes.JOURNAL_PAGES + execution))).items():
        attempt = int(split(key)[1])
        versions[attempt] = latest(versions.get(attempt), page.version)
        steps.setdefault(attempt, {}).update(page.entries)
    if not steps:
        return None
    entries: dict[int, tuple[int, Step]] = {}
    mismatches = []
    for attempt in sorted(steps):
        for seq, (_, step) in steps[attempt].items():
            if entries.setdefault(seq, (attempt, step))[1] != step:
                mismatches.append(Mismatch(seq, attempt, step))
    return Replay(
        {attempt: value_of(versions[attempt]) for attempt in sorted(steps)},
        entries,
        min(mismatches, default=None),
        has_gap=any(len(taken) <= max(taken, default=-1) for taken in steps.values()),
    )


async def derive_journal(read: Reader, execution: str, now: int) -> list[Change]:
    before, journal = await read.get(VERDICTS, execution), await replay(read, execution)
    if journal is None or journal.verdict == before:
        return []
    read.put(VERDICTS, execution, journal.verdict)
    return [Change("journal.verdict", {"execution": execution}, before, journal.verdict, moment(now))]
