"""The alerts' part of the status."""

from collections.abc import Iterator

from runfold.pipeline import wall_clock
from runfold.queries.deployment.models import Delivery
from runfold.storage.redis import subscribers, troubles
from runfold.storage.redis.store import Store
from runfold.times import DAY, moment

_REFUSAL_IS_NEWS_FOR = DAY


def deliveries(store: Store) -> list[Delivery]:
    return [Delivery.model_validate_json(text) for text in subscribers.deliveries(store).values()]


def delivery_problems(one: Delivery) -> Iterator[str]:
    if one.failing_since is not None:
        yield f"Alerts of {one.name} wait: its destination has failed since {one.failing_since:%F %T} UTC. {one.cause}"
    if one.refusals and (last := one.refusals[0]).at > moment(wall_clock.now() - _REFUSAL_IS_NEWS_FOR):
        yield f"An alert of {one.name} was refused and given up at {last.at:%F %T} UTC: {last.title!r}. {last.cause}"


def alert_problems(store: Store, found: list[Delivery]) -> Iterator[str]:
    for one in found:
        yield from delivery_problems(one)
    yield from filter(None, [troubles.trouble(store, "alerts")])
