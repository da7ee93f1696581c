"""Times as producers write them."""

import re
from datetime import UTC, datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

from runfold.times import DAY, EPOCH, MICROSECOND, SECOND, micros

CLOCK_TOLERANCE = 300 * SECOND
"""An event's timestamp is trusted if it is no more than this far after the time that the event was received."""
FURTHEST_AHEAD = DAY

_RFC_3339 = re.compile(
    r"(\d{4}-\d\d-\d\d[T ]\d\d:\d\d)(:\d\d(?:[.,]\d+)?)?(Z|[+-]\d\d(?::?\d\d)?)?(?:\[([\w/+:-]{1,64})\])?",
    re.IGNORECASE | re.ASCII,
)
_DATE = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)
_FIRST_MILLISECONDS = 10**11  # As seconds, that would be the year 5138.
_EARLIEST = micros(datetime.min.replace(tzinfo=UTC)) + 2 * DAY
_LATEST = micros(datetime.max.replace(tzinfo=UTC)) - 2 * DAY


def parse_time(value: object) -> int:
    """Parse a time into microseconds since 1970, truncating any finer part. Raise `ValueError` if it is invalid."""
    if isinstance(value, str):
        try:
            at = (datetime.fromisoformat(value) - EPOCH) // MICROSECOND
        except (ValueError, TypeError):
            at = _parse_other_spellings(value)
    elif isinstance(value, int | float) and not isinstance(value, bool):
        at = int(Decimal(repr(value)) * (SECOND if abs(value) < _FIRST_MILLISECONDS else 1_000))
    else:
        raise ValueError("neither text nor a number")
    if not _EARLIEST <= at <= _LATEST:
        raise ValueError("out of range")
    return at


def parse_time_or_date(value: object) -> int:
    """Parse a time as `parse_time` does, but also accept a date alone, which means midnight UTC."""
    return parse_time(f"{value}T00:00:00Z" if isinstance(value, str) and _DATE.fullmatch(value) else value)


def _parse_other_spellings(text: str) -> int:
    match = _RFC_3339.fullmatch(text.strip())
    if match is None:
        raise ValueError("not RFC 3339")
    minute, seconds, offset, zone = match.groups("")
    if seconds.startswith(":60"):  # A leap second.
        seconds = ":59.999999"
    moment = datetime.fromisoformat((minute + seconds + offset).upper())
    if zone and not offset:
        try:
            moment = moment.replace(tzinfo=ZoneInfo(zone))
        except (KeyError, OSError) as error:
            raise ValueError("unknown time zone") from error
    return micros(moment)
