"""The day that a partition's id names. It stands in for the period of a run that sends none, as Spark's do not."""

import re
from contextlib import suppress
from datetime import UTC, datetime

from runfold.events.memo import remembered
from runfold.stages.runs.facts import RunFact
from runfold.times import DAY, micros

_SPELLINGS = (
    re.compile(r"(?:^|[=/])(20\d\d)-?(\d\d)-?(\d\d)(?:\d\d)?(?!\d)", re.ASCII),
    re.compile(r"\byear=(20\d\d)/month=(\d\d?)/day=(\d\d?)(?!\d)", re.ASCII),
)


@remembered
def latest_day(partitions: tuple[str, ...]) -> int | None:
    """Return midnight UTC of the latest day that these ids name, or None if there are none or one names no day."""
    days = list(map(_day_of, partitions))
    return None if None in days else max(filter(None, days), default=None)


def _day_of(partition: str) -> int | None:
    for found in filter(None, (spelling.search(partition) for spelling in _SPELLINGS)):
        with suppress(ValueError):
            return micros(datetime(int(found[1]), int(found[2]), int(found[3]), tzinfo=UTC))
    return None


def day_written(run: RunFact) -> int | None:
    """Return the latest day among a run's output partitions, but no later than the day on which the run began."""
    uses = run.current(run.outputs).values()
    days = [day for use in uses if (ids := use.named_partitions) and (day := latest_day(ids))]
    return min(max(days), run.first_seen_at - run.first_seen_at % DAY) if days else None
