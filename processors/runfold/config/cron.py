"""Cron schedules."""

from collections.abc import Iterator
from datetime import UTC
from functools import lru_cache
from typing import Annotated
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from pydantic import AfterValidator

from runfold.times import EPOCH, SECOND, micros, moment

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@quarterly": "0 0 1 */3 *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


def _in_fields(cron: str) -> str:
    cron = _NICKNAMES.get(cron.strip().lower(), cron)
    if "@" in cron:
        raise ValueError(f'expected a schedule such as "0 6 * * *", or one of {", ".join(_NICKNAMES)}')
    try:
        next(CronSim(cron, EPOCH))
    except (CronSimError, StopIteration) as error:
        raise ValueError(f'expected a schedule such as "0 6 * * *" ({str(error) or "it never ticks"})') from error
    return cron


Cron = Annotated[str, AfterValidator(_in_fields)]


def _ticks(cron: str, zone: ZoneInfo | None, start: int, reverse: bool = False) -> Iterator[int]:
    return map(micros, CronSim(cron, moment(start).astimezone(zone or UTC), reverse))


def tick_after(cron: str, zone: ZoneInfo | None, at: int) -> int:
    # Finding a tick is slow, and with five fields it is the same for every time in one minute.
    return _tick_after(cron, zone, at - at % (60 * SECOND if len(cron.split()) == 5 else SECOND))


@lru_cache(maxsize=4_096)
def _tick_after(cron: str, zone: ZoneInfo | None, at: int) -> int:
    # In the hour that autumn repeats, the next tick by the wall clock may already be past.
    return next(tick for tick in _ticks(cron, zone, at) if tick > at)


def tick_after_nearest(cron: str, zone: ZoneInfo | None, at: int) -> int:
    """The one after the tick that is nearest in time. Halfway between two, the later is the nearest."""
    following = tick_after(cron, zone, at)
    previous = next(tick for tick in _ticks(cron, zone, following, reverse=True) if tick < following)
    return following if following - at > at - previous else tick_after(cron, zone, following)
