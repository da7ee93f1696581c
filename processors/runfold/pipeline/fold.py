"""Folding one batch of events into the store."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from runfold.pipeline import wall_clock
from runfold.pipeline.batch import Accepted, Batch, Delivered, rejected
from runfold.storage.redis.commits import Receipt
from runfold.storage.redis.committing import RuleCrashed, blaming_the_events, commit_facts
from runfold.storage.redis.rejects import Rejected, keep
from runfold.storage.redis.store import Store


@dataclass
class Folded:
    rejects: list[Rejected] = field(default_factory=list)
    conflicts: int = 0
    """Facts that another writer changed first, and that were merged again."""


Archive = Callable[[list[Accepted]], object]


def fold(
    store: Store, events: Sequence[Delivered], receipt: Receipt | None = None, archive: Archive | None = None
) -> Folded:
    """Once this returns, each event is in the store, as facts or as a reject. After an error, fold them all again.

    `archive` is given the valid events before the store is.
    """
    folded = Folded()
    _fold_around_crashes(store, events, receipt, archive, folded)
    keep(store, folded.rejects, receipt)
    return folded


def _fold_around_crashes(
    store: Store, events: Sequence[Delivered], receipt: Receipt | None, archive: Archive | None, folded: Folded
) -> None:
    """Halve a batch that crashes a rule until the event is found, so that it cannot hold up the rest."""
    batch, now = Batch(store.policies()), wall_clock.now()
    accepted: list[Accepted] = []
    try:
        with blaming_the_events():
            invalid = batch.add_all(events, now, accepted if archive else None)
        if archive and accepted:
            archive(accepted)
        folded.conflicts += commit_facts(store, batch.facts, receipt)
        folded.rejects += invalid
    except RuleCrashed as crash:
        if len(events) == 1:
            folded.rejects.append(rejected(events[0], crash.args[0], now))
            return
        for half in (events[: len(events) // 2], events[len(events) // 2 :]):
            _fold_around_crashes(store, half, receipt, archive, folded)
