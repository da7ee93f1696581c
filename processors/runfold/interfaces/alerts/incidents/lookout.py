"""Reading what is open, once for all the rules."""

import logging
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import get_args

from runfold.config.policies import Policies
from runfold.config.selectors import Labels
from runfold.engine.context import Context
from runfold.engine.reading import Reader, together
from runfold.errors import CursorGone, Unavailable
from runfold.interfaces.alerts.config import AlertRules, subject_of
from runfold.interfaces.alerts.incidents.holds import Hold, HoldKeeper, Holds
from runfold.interfaces.alerts.incidents.ledger import Ledger, Outside
from runfold.interfaces.alerts.incidents.waiting import Progress
from runfold.interfaces.alerts.unmatched import unknown_levels
from runfold.names import SEPARATOR, digest
from runfold.pipeline import wall_clock
from runfold.pipeline.derive import ask_for_watermark, derived_watermark
from runfold.queries.incidents.queries import incident_view
from runfold.services.control import copy_now
from runfold.services.mutes import mutes_in_force
from runfold.stages.datasets.labels import dataset_labels
from runfold.stages.incidents.current import announced_incidents
from runfold.stages.incidents.holdings import OpenIncident, all_held_up, holders_of
from runfold.stages.incidents.kinds import lasting_kind
from runfold.stages.runs.keys import RUNS_IN_STATE
from runfold.storage.redis import feed, troubles
from runfold.storage.redis.reads import reader
from runfold.storage.redis.store import Store
from runfold.storage.sql.tiers import ArchiveAway
from runfold.times import SECOND
from runfold.views import Incident, Mute, RunState

log = logging.getLogger(__name__)

NAMES_SHOWN = 5

_SHORTEST_REST_SECONDS = 0.05
_LONGEST_REST_SECONDS = 2
_IDLE_SECONDS = 0.5
_STALLED_FOR = 120 * SECOND


@dataclass(frozen=True)
class Outlook:
    progress: Progress
    cursor: str
    policies: Policies
    incidents: Mapping[str, Incident]
    """Keyed by kind and subject alone, because to a person an incident whose `since` moves is the same incident."""
    recovering: set[str]
    """The keys of late datasets that are being given time to catch up."""
    holds: Holds
    mutes: list[Mute]
    holdings: Mapping[str, OpenIncident]
    labels: Mapping[str, Labels]
    """The labels of each dataset that is held up. They are read only if some rule has `include_held_up`."""

    @cached_property
    def labels_held_up(self) -> Mapping[str, set[Labels]]:
        """The labels of the datasets that each incident holds up."""
        keys = {incident: key for key, incident in self.holdings.items()}
        labels: dict[str, set[Labels]] = {key: set() for key in self.holdings}
        for dataset, holders in holders_of(keys, set(self.labels)).items():
            for holder in holders:
                labels[keys[holder]].add(self.labels[dataset])
        return labels


class Lookout:
    def __init__(self, store: Store, rules: AlertRules, stop: threading.Event) -> None:
        self._store, self._rules, self._stop = store, rules, stop
        self.outside = Outside(store)
        self._outlook: Outlook | None = None
        self._changed = threading.Condition()
        self._awaited_by: set[str] = set()
        self._awaited_since: int | None = None
        if not self.outside.exists:
            log.warning("With no broker and no archive set, only Redis and this process know which alerts were sent")

    def after(self, seen: Outlook | None) -> Outlook | None:
        """Wait briefly for an outlook newer than `seen` and return it, or return None if none arrives."""
        with self._changed:
            return self._outlook if self._changed.wait_for(lambda: self._outlook is not seen, _IDLE_SECONDS) else None

    def note_waiting(self, name: str, is_waiting: bool) -> None:
        (self._awaited_by.add if is_waiting else self._awaited_by.discard)(name)

    @cached_property
    def _keeper(self) -> HoldKeeper:
        return HoldKeeper(Ledger(self._store, self.outside, "holds", Hold), self._rules.wait, self._rules.recovery)

    def step(self) -> None:
        store, started_at = self._store, time.monotonic()
        try:
            outlook = self._look()
        except Unavailable as error:
            troubles.note_trouble(store, "alerts", f"Alerts on incidents wait. {error}")
            raise
        with self._changed:
            self._outlook = outlook
            self._changed.notify_all()
        troubles.note_trouble(store, "alerts", ". ".join(self._troubles(outlook)) or None)
        rest = min(max(self._rules.wait.total_seconds() / 10, _SHORTEST_REST_SECONDS), _LONGEST_REST_SECONDS)
        rest = max(rest, min(4 * (time.monotonic() - started_at), 5 * rest))  # Longer when much is open.
        self._stop.wait(rest)
        if self._awaited_by or self._keeper.waiting:
            self._awaited_since = self._awaited_since or outlook.progress.now
            ask_for_watermark(store, 5 + 2 * rest)
        else:
            self._awaited_since = None
            feed.wait(store, outlook.cursor, _IDLE_SECONDS)

    def _look(self) -> Outlook:
        self._heal()
        try:
            return self._look_with(reader(self._store))
        except ArchiveAway:  # Redis holds every announced incident, and can lack only some of what they hold up.
            return self._look_with(reader(self._store.redis_alone))

    def _look_with(self, read: Reader) -> Outlook:
        store = self._store
        cursor, watermark = feed.head(store), derived_watermark(store)
        context = Context(read, store.policies(), wall_clock.now())
        found = {
            digest(lasting_kind(one.kind) + SEPARATOR + one.subject): one
            for one in read.run(announced_incidents(context))
        }
        views = read.run(together(incident_view(context, one, NAMES_SHOWN) for one in found.values()))
        newest = read.run(read.tops(RUNS_IN_STATE + state for state in get_args(RunState)))
        needs_labels = any(rule.include_held_up for rule in self._rules.rule.values())
        held_up = list(all_held_up(found.values())) if needs_labels else []
        labels = read.run(together(dataset_labels(read, context.policies, one) for one in held_up))
        mutes = mutes_in_force(store).items
        for view in views:  # A muted dataset's owner must not hear of it through another's incident.
            view.at_risk = [
                one for one in view.at_risk if not any(mute.covers(subject_of(one), one.owners) for mute in mutes)
            ]
        if (derived_watermark(store) or 0) < (watermark or 0):  # Redis may have gone back meanwhile.
            watermark = None
        progress = Progress(wall_clock.now(), watermark, max((top[0] for top in newest if top), default=0))
        holds = self._keeper.follow(read, found, progress)
        recovering = {key for key, one in found.items() if one.kind == "late" and holds.is_recovering(one.subject)}
        return Outlook(
            progress=progress,
            cursor=cursor,
            policies=context.policies,
            incidents=dict(zip(found, views, strict=True)),
            recovering=recovering,
            holds=holds,
            mutes=mutes,
            holdings=found,
            labels=dict(zip(held_up, labels, strict=True)),
        )

    def _heal(self) -> None:
        """Restore the policies and the mutes from their copy, at the start and whenever Redis has lost data.

        Otherwise the events could be back first, and alerts would be sent without the policies and the mutes.
        """
        with suppress(CursorGone):
            if self._outlook is not None:
                feed.read(self._store, self._outlook.cursor, 1)
                return
        with suppress(Unavailable):
            copy_now(self._store)

    def _troubles(self, outlook: Outlook) -> Iterator[str]:
        now, watermark, _ = outlook.progress
        if self._awaited_since and (behind := now - max(watermark or 0, self._awaited_since)) > _STALLED_FOR:
            yield f"Alerts on incidents have waited {behind // SECOND:,} seconds for the views to catch up"
        if cause := self.outside.outage.cause:
            yield f"The record of which alerts were sent would not outlast a loss of Redis: {cause}"
        yield from unknown_levels(self._rules, outlook.policies)
