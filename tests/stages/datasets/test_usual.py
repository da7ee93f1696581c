"""`max_age = "usual"`: the rule on plain times, and then through a store."""

import random
from bisect import bisect_right
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest

from runfold.engine.reading import Reader
from runfold.pipeline import wall_clock
from runfold.pipeline.derive import settle
from runfold.services.queries import Queries
from runfold.stages.datasets.rhythm import Delivery, learn
from runfold.storage.redis import feed
from runfold.times import micros, moment
from tests.maintenance.retention.test_retention import expire_all
from tests.support.folding import NAMESPACE, deliver, named, run_event, under

MONDAY = datetime(2026, 1, 5, tzinfo=UTC)
WEEKDAYS, EVERY_DAY = range(5), range(7)
HOUR = timedelta(hours=1)
USUAL = '[[dataset]]\nmax_age = "usual"\n'


def on(day, hour=0):
    return MONDAY + timedelta(day, hours=hour)


def schedule(days, weekdays=EVERY_DAY, hours=(6,)):
    return [on(day, hour) for day in range(days) if day % 7 in weekdays for hour in hours]


def due(times, zone=None, workflow_run=lambda time: None, asked=None):
    ordered = sorted(map(micros, times))

    async def latest(at):
        if asked is not None:
            asked.append(at)
        count = bisect_right(ordered, at)
        return Delivery(ordered[count - 1], workflow_run(moment(ordered[count - 1]))) if count else None

    deadline = Reader(None).run(learn(latest, ordered[-1], zone)).due_after(ordered[-1])
    return deadline and moment(deadline)


RHYTHMS = {
    "daily": (EVERY_DAY, [6], 90, 11),
    "weekdays": (WEEKDAYS, [6], 90, 11),
    "three days a week": ([0, 2, 4], [6], 90, 17),
    "weekly": ([3], [6], 90, 47),
    "morning and noon": (EVERY_DAY, [6, 12], 20, 2.5),
    "hourly": (EVERY_DAY, range(24), 4, 0.5),
    "office hours": (WEEKDAYS, range(9, 18), 4, 0.5),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("weekdays", "hours", "jitter", "notice"), RHYTHMS.values(), ids=RHYTHMS)
def test_a_rhythm_is_never_late_and_a_missed_write_soon_is(weekdays, hours, jitter, notice, seed):
    rng = random.Random(seed)
    times = [time + timedelta(minutes=rng.uniform(0, jitter)) for time in schedule(43, weekdays, hours)]
    for count, (last, following) in enumerate(pairwise(times), 1):
        if last > on(28):
            assert following < due(times[:count]) < following + notice * HOUR, last


def test_a_weekday_table_rests_on_sunday_and_a_daily_one_does_not():
    assert due(schedule(19, WEEKDAYS)) == on(21, 12)
    assert due(schedule(18, WEEKDAYS)) == on(18, 12)
    assert due(schedule(20)) == on(20, 12)
    assert due([*schedule(33, WEEKDAYS), on(26, 15)]) == on(35, 12), "one Saturday's rerun changes nothing"


@pytest.mark.parametrize(("hours", "patience"), [([6], 30), (range(24), 1.25)])
@pytest.mark.parametrize("length", [1, 2, 3, 6, 9, 20, 60])
def test_one_outage_teaches_no_patience(hours, patience, length):
    times = [time for time in schedule(10 + length + 30, hours=hours) if not on(10) <= time < on(10 + length)]
    for count in range(10 * len(hours) + 1, len(times), 1 if len(hours) == 1 else 23):
        assert due(times[:count]) == times[count - 1] + patience * HOUR


@pytest.mark.parametrize("minutes", [1, 40, 150])
def test_a_burst_is_no_rhythm(minutes):
    def bursts(days):
        return [start + timedelta(minutes=minute) for start in schedule(days) for minute in range(minutes)]

    assert [due(bursts(days)) for days in (1, 2)] == [None, None]
    assert on(6, 6) < due(bursts(6)) < on(6, 17)


def test_the_tasks_of_one_workflow_run_are_one_delivery_however_long_they_take():
    times = [start + timedelta(minutes=minute) for start in schedule(5, hours=[0]) for minute in range(600)]
    assert on(5) < due(times, workflow_run=datetime.date) < on(5, 17)


def test_too_few_deliveries_give_no_deadline():
    assert [due(schedule(days)) for days in (1, 2, 3, 4)] == [None, None, None, on(4, 12)]


def test_a_time_zone_keeps_a_pause_in_place_when_the_clocks_move():
    paris = ZoneInfo("Europe/Paris")
    times = [time.replace(tzinfo=paris) for time in schedule(85, WEEKDAYS, range(9, 18))]
    assert due(times, paris) == on(85, 9.25).replace(tzinfo=paris)
    assert due(times) == times[-1] + 1.25 * HOUR


def test_a_table_that_is_written_every_minute_is_only_sampled():
    asked = []
    times = schedule(33, WEEKDAYS, [minute / 60 for minute in range(24 * 60)])
    assert due(times, asked=asked) == on(35) + timedelta(minutes=10)
    assert len(asked) < 150


def loads(times, table="t", **more):
    return [
        run_event(f"{table}{time}", "COMPLETE", time, f"load {table}", outputs=[named(table, **more)]) for time in times
    ]


def late(store, table, at):
    return Queries(store).dataset(NAMESPACE, table, at=at).late


def test_the_view_says_what_was_learnt_as_of_any_time_and_in_any_order(store):
    store.save_policies(USUAL)
    events = loads(schedule(19, WEEKDAYS), "weekdays") + loads(schedule(19), "daily")
    random.Random(0).shuffle(events)
    for share in range(4):
        deliver(store, *events[share::4])
    sunday = on(20, 9)
    weekdays = late(store, "weekdays", sunday)
    assert (weekdays.level, weekdays.due_at, late(store, "daily", sunday).level) == ("ok", on(21, 12), "critical")
    assert weekdays.usual.model_dump() == {"deliveries": 15, "gap_ms": 86_400_000, "pause_ms": 3 * 86_400_000}
    young = late(store, "daily", on(2, 7))
    assert (young.level, young.due_at, young.usual.deliveries, young.usual.gap_ms) == ("unknown", None, 3, None)
    settle(store, wall_clock.now())
    assert sum('"to":"critical"' in str(text) for _, text in feed.read(store, None, 10_000).changes) == 2


def test_only_deliveries_teach_and_mapped_tasks_count_once(store):
    store.save_policies(USUAL + "min_rows = 1")
    empty = {"outputFacets": {"outputStatistics": {"rowCount": 0}}}
    mapped = [
        run_event(f"{day}/{hour}", "COMPLETE", on(day, hour), "task", outputs=["t"], facets=under(f"dag{day}", "dag"))
        for day in range(5)
        for hour in range(8)
    ]
    deliver(store, *mapped, *loads(schedule(5, hours=[12, 16, 20]), **empty))
    assert late(store, "t", on(5)).usual.model_dump() == {"deliveries": 5, "gap_ms": 86_400_000, "pause_ms": None}


@pytest.mark.parametrize("watched", ["t", "view"])
def test_retention_keeps_the_writes_that_teach(store, watched):
    store.save_policies(f'{USUAL}name = "{watched}"')
    view = named("view", facets={"datasetType": {"datasetType": "VIEW"}})
    deliver(store, *loads(schedule(75, WEEKDAYS)), run_event("define", "COMPLETE", on(0), "define", ["t"], [view]))
    before = late(store, watched, on(76))
    expire_all(store)
    assert before.usual.pause_ms and late(store, watched, on(76)) == before
    assert len(Queries(store).runs(namespace=NAMESPACE, name="load t").items) == 37
