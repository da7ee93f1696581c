"""The alerts' part of the status."""

import math
from collections.abc import Iterator

from runfold.pipeline import wall_clock
from runfold.queries.deployment.models import Delivery
from runfold.storage.redis import marks, subscribers, troubles
from runfold.storage.redis.store import Store
from runfold.times import DAY, moment
from runfold.tokens import NOTIFY_PREFIX

_REFUSAL_IS_NEWS_FOR = DAY
_SENDER_IS_GONE_AFTER_SECONDS = 30


def deliveries(store: Store) -> list[Delivery]:
    return [Delivery.model_validate_json(text) for text in subscribers.deliveries(store).values()]


def delivery_problems(one: Delivery) -> Iterator[str]:
    if one.failing_since is not None:
        yield f"Alerts of {one.name} wait: its destination has failed since {one.failing_since:%F %T} UTC. {one.cause}"
    if one.refusals and (last := one.refusals[0]).at > moment(wall_clock.now() - _REFUSAL_IS_NEWS_FOR):
        yield f"An alert of {one.name} was refused at {last.at:%F %T} UTC: {last.title!r}. {last.cause}"


def alert_problems(store: Store, found: list[Delivery], has_heartbeats: bool) -> Iterator[str]:
    """Describe what is wrong with the sending of alerts.

    `has_heartbeats` is false while Redis refuses writes, since a missing heartbeat then says nothing about `notify`.
    """
    if has_heartbeats and (names := _unattended(store)):
        yield (
            f"No `notify` is sending the alerts of {', '.join(names)}: start `runfold notify`, or drop a rule that "
            "you removed with `runfold watch --subscriber NAME --forget`, and close its alerts in your pager by hand"
        )
    for one in found:
        yield from delivery_problems(one)
    for activity in ("alerts", "pinging", "standing-by"):
        yield from filter(None, [troubles.trouble(store, activity)])


def _unattended(store: Store) -> list[str]:
    names = [name for name in subscribers.positions(store) if name.startswith(NOTIFY_PREFIX)]
    ages = marks.ages(store, "senders")
    return [name for name in names if ages.get(name, math.inf) > _SENDER_IS_GONE_AFTER_SECONDS]
