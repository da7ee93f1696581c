"""Keeping one destination abreast of the incidents that one rule selects."""

import time
from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from runfold.engine.context import Context
from runfold.engine.reading import together
from runfold.interfaces.alerts.alert import Alert
from runfold.interfaces.alerts.config import AlertRules, Route
from runfold.interfaces.alerts.courier import Courier, Receipt
from runfold.interfaces.alerts.incidents.endings import UNEXPLAINED, ending_of, resolution_by_hand
from runfold.interfaces.alerts.incidents.ledger import Ledger
from runfold.interfaces.alerts.incidents.lookout import Lookout, Outlook
from runfold.interfaces.alerts.incidents.messages import Story, describe, digest_of
from runfold.interfaces.alerts.incidents.notices import Audience, Event, Notice, Told, notices
from runfold.interfaces.alerts.incidents.timeline import Timeline
from runfold.interfaces.alerts.incidents.urgency import most_urgent
from runfold.interfaces.alerts.incidents.waiting import Waiting
from runfold.pipeline import wall_clock
from runfold.services.control import starting_position
from runfold.services.queries import Queries
from runfold.stages.incidents.deadlines import Deadlines
from runfold.storage.redis import subscribers
from runfold.storage.redis.reads import reader
from runfold.storage.redis.store import Store
from runfold.times import moment

_KEEP_FIRING_SECONDS = 60
_REFUSED_FOR_SECONDS = 300
"""A refusal may not last: a proxy answers 404 while the receiver behind it restarts."""


class IncidentSender:
    def __init__(
        self, store: Store, route: Route, rules: AlertRules, courier: Courier, lookout: Lookout, timeline: Timeline
    ) -> None:
        self._timeline, self._destination = timeline, route.destination
        self._store, self._name, self._rules, self._courier, self._lookout = store, route.name, rules, courier, lookout
        self._rule, destination = rules.rule[route.rule], rules.destination[route.destination]
        self._is_pager = destination.is_pager
        self._forgets = destination.alertmanager is not None
        """Alertmanager keeps alerts only in memory, so it is told again and again of those that are open."""
        self._kept_firing_at = float("-inf")
        self._audience = Audience(
            self._rule,
            delay=self._rule.delay_for(route.destination),
            takes_acknowledgements=self._is_pager and not self._forgets,
        )
        self._waiting = Waiting[tuple[str, Event]](rules.wait)
        self._unexplained = Waiting[str](rules.recovery)
        """Incidents that vanished with no explanation. They wait, since events that Redis lost may be republished."""
        self._outlook: Outlook | None = None
        self._failures = Counter[str]()
        self._refused_until: dict[tuple[str, str | None], float] = {}
        """When to offer each refused notice again, by its id and level."""
        starting_position(store, route.name)

    @cached_property
    def _ledger(self) -> Ledger[Told]:
        return Ledger(self._store, self._lookout.outside, self._name, Told)

    def step(self) -> None:
        if (outlook := self._lookout.after(self._outlook)) is None:
            return
        self._outlook = outlook
        due = self._due(outlook)
        self._lookout.note_waiting(self._name, bool(self._waiting or self._unexplained))
        self._ledger.update({one.key: None if one.ending else one.told for one in due if one.event == "noted"})
        news = sorted((one for one in due if one.event != "noted"), key=self._turn)
        is_digest = not self._is_pager and len(news) > self._rules.digest_above
        groups = [news] if is_digest else [[one] for one in news]
        if self._courier.is_pausing or not all(self._send(group, outlook) for group in groups):
            return
        if self._keep_firing(outlook):
            if not self._waiting:
                self._courier.rest()
            # The position is saved only so that `status` can show that this route is keeping up.
            if subscribers.position(self._store, self._name) != outlook.cursor:
                subscribers.remember(self._store, self._name, outlook.cursor)

    def _keep_firing(self, outlook: Outlook) -> bool:
        """Repeat the open alerts to a destination that forgets them, if it is time. Return false if that fails."""
        if self._forgets and time.monotonic() - self._kept_firing_at >= _KEEP_FIRING_SECONDS:
            for key, told in self._ledger.records.items():
                current = told.model_copy(update={"incident": outlook.incidents.get(key, told.incident)})
                notice = Notice(key, "still_open", current)
                if told.arrived and self._courier.offer(self._alert([notice], outlook)) is Receipt.FAILED:
                    return False
            self._kept_firing_at = time.monotonic()
        return True

    def _turn(self, notice: Notice) -> tuple[int, bool]:
        """Return the key that sorts notices into the order in which they are sent.

        A notice that keeps failing goes last. Openings go before endings, since an ending may have led to an opening.
        """
        return self._failures[notice.key], notice.ending is not None

    def _due(self, outlook: Outlook) -> list[Notice]:
        told, context = self._ledger.records, Context(reader(self._store), outlook.policies, wall_clock.now())
        gone = [key for key in told if key not in outlook.incidents]
        found = context.read.run(together(ending_of(context, told[key].incident, told[key].at) for key in gone))
        endings = dict(zip(gone, found, strict=True))
        unexplained = {key for key in gone if endings[key] is UNEXPLAINED}
        for key in unexplained.difference(self._unexplained.ripe(unexplained, outlook.progress)):
            del endings[key]
        for key, one in told.items():
            # After a resolution by hand, a new failure is a new incident, however soon it comes. If the same run fails
            # again the id is the same, and an alert that stayed acknowledged in a pager would wake nobody.
            now = outlook.incidents.get(key)
            if now and (now.id != one.incident.id or (one.acknowledged and not now.acknowledged_at)):
                endings[key] = context.read.run(resolution_by_hand(context, one.incident, one.at))
        self._refused_until = {one: until for one, until in self._refused_until.items() if until > time.monotonic()}
        unsent = {
            (one.key, one.event): one
            for one in notices(self._audience, told, outlook, endings)
            if (one.id, one.told.level) not in self._refused_until and not self._is_muted(one, outlook)
        }
        return [unsent[key] for key in self._waiting.ripe_together(unsent, outlook.progress)]

    def _is_muted(self, notice: Notice, outlook: Outlook) -> bool:
        """Say whether a mute holds a notice back. It never holds back what would stop a pager from ringing."""
        if self._is_pager and (notice.ending or notice.event == "acknowledged"):
            return False
        incident = notice.told.incident
        return any(mute.covers(incident.subject, incident.owners) for mute in outlook.mutes)

    def _alert(self, group: Sequence[Notice], outlook: Outlook) -> Alert:
        # A dataset that some job writes stays in Redis, so the alert need not wait for the archive.
        context = Context(reader(self._store.redis_alone), outlook.policies, wall_clock.now())
        deadlines = Deadlines(context.read, context.policies, context.at)

        async def story_of(notice: Notice) -> Story:
            if notice.ending:
                still_late = await deadlines.late(outlook.holds.by_incident.get(notice.key, ()))
                return Story(notice, still_late=sorted(still_late))
            return Story(notice, urgent=await most_urgent(context, outlook, notice.key, self._rule))

        stories = context.read.run(together(map(story_of, group)))
        if len(stories) > 1:
            return digest_of(stories, outlook, self._rules.page_url, self._rule.runbook)
        return describe(Queries(self._store), stories[0], outlook, self._rules.page_url, self._rule.runbook)

    def _send(self, group: Sequence[Notice], outlook: Outlook) -> bool:
        alert, ledger = self._alert(group, outlook), self._ledger
        untried = [one for one in group if one.key not in ledger.records or ledger.records[one.key].postponed]
        ledger.update({one.key: one.told for one in untried})
        if (receipt := self._courier.offer(alert)) is Receipt.FAILED:
            self._failures.update(one.key for one in group)
            return False
        sent = {"arrived": True, "last_sent_at": moment(wall_clock.now())}
        after: dict[str, Told | None] = {}
        for one in group:
            del self._failures[one.key]
            if receipt is Receipt.TAKEN:
                self._timeline.add(one, self._destination)
            # An ending is given up only if the destination never took the opening either.
            if receipt is Receipt.REFUSED and (one.told.arrived or not one.ending):
                self._refused_until[one.id, one.told.level] = time.monotonic() + _REFUSED_FOR_SECONDS
            else:
                after[one.key] = None if one.ending else one.told.model_copy(update=sent)
        ledger.update(after)
        return True
