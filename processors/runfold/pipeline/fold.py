"""Folding events into the store: read the facts that a batch touches, merge, and compare-and-set."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from runfold.errors import InvalidEvent
from runfold.pipeline import wall_clock
from runfold.pipeline.batch import Batch, Incoming, rejected
from runfold.rules.tables import FactTable
from runfold.store.commits import Commit, Receipt
from runfold.store.reads import decoder, fetch_stored
from runfold.store.rejects import Rejected, keep
from runfold.store.store import Store

_LARGEST_COMMIT = 8_000
"""Redis serves nobody else during a script. This keeps one to a few milliseconds."""

Pending = list[tuple[Any, str, bytes | None]]
"""(table, key, the fact as last seen in the store)."""


class _RuleCrashed(Exception):
    """Caused by some event of the batch."""


@dataclass
class Folded:
    rejects: list[Rejected] = field(default_factory=list)
    conflicts: int = 0
    """Facts that another writer changed first, and that were merged again."""


def fold(store: Store, events: Sequence[Incoming], receipt: Receipt | None = None) -> Folded:
    """Once this returns, each event is in the store, as facts or as a reject. After an error, fold them all again."""
    folded = Folded()
    _fold_around_crashes(store, events, receipt, folded)
    if not store.generation:  # A rebuild meets only rejects that were kept before.
        keep(store, folded.rejects)
    return folded


def _fold_around_crashes(store: Store, events: Sequence[Incoming], receipt: Receipt | None, folded: Folded) -> None:
    """Halve a batch that crashes a rule until the event is found, so that it cannot hold up the rest."""
    batch = Batch(wall_clock.now())
    try:
        invalid = _add_all(batch, events)
        folded.conflicts += commit_batch(store, batch, receipt)
        folded.rejects += invalid
    except _RuleCrashed as crash:
        if len(events) == 1:
            folded.rejects.append(rejected(events[0], crash.args[0], batch.now))
            return
        for half in (events[: len(events) // 2], events[len(events) // 2 :]):
            _fold_around_crashes(store, half, receipt, folded)


def _add_all(batch: Batch, events: Sequence[Incoming]) -> list[Rejected]:
    invalid = []
    for event in events:
        try:
            batch.add(event.payload)
        except InvalidEvent as error:
            invalid.append(rejected(event, error, batch.now))
        except MemoryError:
            raise
        except Exception as error:
            raise _RuleCrashed(error) from error
    return invalid


def commit_batch(store: Store, batch: Batch, receipt: Receipt | None = None) -> int:
    """Merge a batch's facts into the store. Return the number of conflicts."""
    wanted: dict[Any, list[str]] = {table: list(facts) for table, facts in batch.facts.items()}
    found, _ = fetch_stored(store, wanted) if wanted else ([], None)
    pending: Pending = [
        (table, key, stored)
        for (table, keys), page in zip(wanted.items(), found, strict=True)
        for key, stored in zip(keys, page, strict=True)
    ]
    conflicts = 0
    while pending:
        # Every rule has run before the first write, so an event that crashes one is not partly applied.
        commits = _prepare(batch, pending)
        pending = [conflict for commit in commits for conflict in commit.send(store, receipt)]
        conflicts += len(pending)
    return conflicts


def _prepare(batch: Batch, pending: Pending) -> list[Commit]:
    commits = [Commit()]
    try:
        for table, key, stored in pending:
            if commits[-1].size > _LARGEST_COMMIT:
                commits.append(Commit())
            _merge_into(commits[-1], table, key, stored, batch.facts[table][key])
    except MemoryError:
        raise
    except Exception as error:
        raise _RuleCrashed(error) from error
    return [commit for commit in commits if commit.size]


def _merge_into(commit: Commit, table: FactTable[Any], key: str, stored: bytes | None, fact: Any) -> None:
    old = None
    if stored:
        old = decoder(table)(stored)
        fact = table.merge(old, fact)
        if fact == old:
            return
    commit.write(table, key, old, fact, stored or b"")
    commit.marks.update(table.marks(key, old, fact))
    if (change := table.change(key, old, fact)) is not None:
        commit.announce(change)
