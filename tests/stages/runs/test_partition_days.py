"""With no period, the day in a partition's id tells a repair of old data from today's work."""

from datetime import UTC, datetime

import pytest

from runfold.services.queries import Queries
from runfold.stages.runs.partition_days import latest_day
from runfold.times import micros
from tests.support.folding import deliver, minute, run_event

LAKE, DAY = "s3://lake", 24 * 60


def load(at, day, end="COMPLETE"):
    output = {"namespace": LAKE, "name": f"orders/dt=2026-03-{day:02}"}
    return run_event(f"load {at}", end, at, "load", ["source"], [output])


def kinds_of_incident(store, at):
    return [one.kind for one in Queries(store, minute(at)).incidents().items]


@pytest.mark.parametrize(
    ("ids", "day"),
    [
        (("dt=2026-03-01", "dt=2026-03-02/hour=07"), 2),
        (("20260303",), 3),
        (("2026030423",), 4),
        (("region=eu/year=2026/month=3/day=05",), 5),
        (("ts=2026-03-06T10:00",), 6),
        (("dt=2026-03-01", "dt=unknown"), None),
        (("dt=2026-13-45",), None),
        (("order=202603011",), None),
    ],
)
def test_the_latest_day_is_known_only_if_each_id_has_a_day(ids, day):
    assert latest_day(ids) == (day and micros(datetime(2026, 3, day, tzinfo=UTC)))


@pytest.mark.parametrize("failure_comes_last", [False, True])
def test_only_a_success_for_the_same_day_or_a_later_one_ends_a_failure(store, failure_comes_last):
    for event in [load(4 * DAY, 5, "FAIL"), load(4 * DAY + 10, 4)][:: -1 if failure_comes_last else 1]:
        deliver(store, event)
    assert kinds_of_incident(store, 5 * DAY) == ["failed"]
    deliver(store, load(4 * DAY + 20, 5))
    assert kinds_of_incident(store, 5 * DAY) == []


def test_a_failure_for_a_day_in_the_future_ends_with_todays_success(store):
    deliver(store, load(4 * DAY, 25, "FAIL"), load(4 * DAY + 10, 5))
    assert kinds_of_incident(store, 5 * DAY) == []


def test_repairing_an_old_partition_does_not_clear_lateness(store):
    store.save_policies('[[dataset]]\nname = "orders"\nmax_age = "26h"')
    deliver(store, load(4 * DAY, 5))
    deliver(store, load(9 * DAY, 1))
    assert kinds_of_incident(store, 9 * DAY + 1) == ["late"]
    deliver(store, load(9 * DAY + 10, 10))
    assert kinds_of_incident(store, 9 * DAY + 11) == []
