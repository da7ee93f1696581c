"""Replay journals: did every attempt of an execution take the same steps?"""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from runfold.engine.changes import Change
from runfold.engine.merging import Latest, latest, value_of
from runfold.engine.reading import Reader
from runfold.engine.rounds import Derivation, Round
from runfold.engine.signals import Signal
from runfold.engine.tables import Table
from runfold.names import split
from runfold.stages.journals import keys as journal_keys
from runfold.stages.journals.facts import JOURNAL_PAGES, Step
from runfold.times import moment

VERDICTS = Table("verdict", str, lambda execution, _: {(journal_keys.JOURNALS, execution): 0})


class Mismatch(NamedTuple):
    seq: int
    attempt: int
    found: Step
    at: int


@dataclass
class Replay:
    versions: dict[int, str | None]
    """The version of each attempt, in order of attempt."""
    entries: dict[int, tuple[int, Step]]
    """For each `seq`, the lowest attempt that has it, and that attempt's step."""
    mismatch: Mismatch | None
    gaps: list[tuple[int, int, int]]
    """(attempt, first seq, last seq) of the steps that an attempt passed over."""

    @property
    def verdict(self) -> str:
        return "diverged" if self.mismatch else "incomplete" if self.gaps else "consistent"


async def replay(read: Reader, execution: str) -> Replay | None:
    versions: dict[int, Latest[str]] = {}
    steps: dict[int, dict[int, tuple[int, Step]]] = {}
    keys = await read.members(journal_keys.JOURNAL_PAGES + execution)
    for key, page in (await read.many(JOURNAL_PAGES, keys)).items():
        attempt = int(split(key)[1])
        versions[attempt] = latest(versions.get(attempt), page.version)
        steps.setdefault(attempt, {}).update(page.entries)
    if not steps:
        return None
    entries: dict[int, tuple[int, Step]] = {}
    mismatches = []
    for attempt in sorted(steps):
        for seq, (at, step) in steps[attempt].items():
            if entries.setdefault(seq, (attempt, step))[1] != step:
                mismatches.append(Mismatch(seq, attempt, step, at))
    return Replay(
        {attempt: value_of(versions[attempt]) for attempt in sorted(steps)},
        entries,
        min(mismatches, default=None),
        gaps=[
            (attempt, before + 1, after - 1)
            for attempt in sorted(steps)
            for before, after in pairwise([-1, *sorted(steps[attempt])])
            if after > before + 1
        ],
    )


async def _verdict(round_: Round, execution: str, before: str | None) -> str | None:
    if (journal := await replay(round_.read, execution)) is None:
        return before
    if journal.verdict != before:
        subject, at = {"execution": execution}, moment(round_.clock.now)
        round_.changes.append(Change("journal.verdict", subject, before, journal.verdict, at))
    return journal.verdict


JOURNAL = Signal("journal").sent_by(JOURNAL_PAGES, lambda key, old, new: split(key)[:1])
"""A page of this execution's journal changed."""
VERDICT = Derivation("verdict", VERDICTS, _verdict, {JOURNAL: None})
