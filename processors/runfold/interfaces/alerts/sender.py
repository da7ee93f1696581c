"""Following the feed for one rule and one destination."""

import logging
from contextlib import suppress

from runfold.errors import CursorGone
from runfold.interfaces.alerts.config import Rule
from runfold.interfaces.alerts.courier import Courier
from runfold.interfaces.alerts.messages import gap_alert
from runfold.interfaces.alerts.selection import alert_for
from runfold.services.control import starting_position
from runfold.services.queries import Queries
from runfold.storage.redis import feed, subscribers
from runfold.storage.redis.store import Store

log = logging.getLogger(__name__)

_POLL_SECONDS = 1
_PAGE = 1_000


class ChangeSender:
    """Sends alerts in the feed's order. Its position passes a change once the destination takes or refuses it."""

    def __init__(self, store: Store, name: str, rule: Rule, courier: Courier) -> None:
        self._store, self._name, self._rule, self._courier = store, name, rule, courier
        self._cursor = starting_position(store, name)

    def step(self) -> None:
        try:
            self._send_page()
        except CursorGone:
            self._bridge_gap()
        self._courier.rest()

    def _send_page(self) -> None:
        page = Queries(self._store).changes(after=self._cursor, limit=_PAGE, wait=_POLL_SECONDS)
        for change in page.items:
            if (alert := alert_for(self._store, self._rule, change)) is not None:
                self._courier.deliver(alert)
                self._advance(change.cursor)
        if page.next != self._cursor:
            self._advance(page.next)

    def _advance(self, cursor: str) -> None:
        self._cursor = cursor
        # If Redis went back in time meanwhile, the position that went back with it must not be overwritten.
        feed.read(self._store, cursor, 1)
        subscribers.remember(self._store, self._name, cursor)

    def _bridge_gap(self) -> None:
        """Say that the feed broke off, then go on from the earliest place that is known to be unsent."""
        oldest = feed.read(self._store, None, 0).next
        if feed.is_lost(self._cursor):
            cause, resume = "Redis lost the record of which alerts were sent", feed.head(self._store)
        elif feed.sequence_of(self._cursor) < feed.sequence_of(oldest):
            cause, resume = "The feed was trimmed past unsent changes (see RUNFOLD_FEED_LENGTH)", oldest
        else:
            cause, resume = "Redis lost the end of the feed", self._surviving_position()
        log.error("%s may have missed alerts. %s. Going on from %s", self._name, cause, resume)
        self._courier.deliver(gap_alert(self._cursor, cause))
        with suppress(CursorGone):  # Gone again already: the next page finds that out.
            self._advance(resume)

    def _surviving_position(self) -> str:
        stored = subscribers.position(self._store, self._name)
        try:
            feed.read(self._store, stored, 1)
        except CursorGone:
            return feed.head(self._store)
        return stored
