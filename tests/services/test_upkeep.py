"""How a server with no broker paces its rounds, and when it may ring alarms."""

from runfold.services import upkeep
from runfold.services.holding import hold
from runfold.services.upkeep import Upkeep, heal
from runfold.storage.redis.store import Store
from runfold.storage.sql import open_archive
from tests.support import eventually
from tests.support.folding import incoming, run_event


class Clock:
    """Time passes only while the upkeep sleeps, and an event arrives each 10 ms until `events_until`."""

    def __init__(self, events_until):
        self.now, self.events_until, self.upkeep = 0, events_until, None

    def monotonic(self):
        return self.now / 1_000

    def sleep(self, seconds):
        for _ in range(max(1, round(1_000 * seconds))):
            self.now += 1
            if self.now % 10 == 0 and self.now <= self.events_until:
                self.upkeep.note_events()


def test_rounds_come_each_half_second_while_events_flow_and_soon_after_they_stop(store, monkeypatch):
    clock, rounds = Clock(events_until=1_200), []
    monkeypatch.setattr(upkeep, "time", clock)
    monkeypatch.setattr(upkeep, "derive", lambda *_: rounds.append(clock.now) or 1)
    clock.upkeep = Upkeep(store, tidies=False)
    for _ in range(4):
        clock.sleep(0.01)
        clock.upkeep._round()
    assert rounds == [10, 510, 1_010, 1_250]


def test_no_alarm_rings_while_events_are_held(settings, monkeypatch):
    watermarks = []
    with Store.open(settings.model_copy(update={"redis_url": None})) as store, open_archive(store.settings) as database:
        heal(store)
        hold(database, incoming([run_event("held", "COMPLETE", 0)]))
        monkeypatch.setattr(upkeep, "derive", lambda _, watermark: watermarks.append(watermark) or 0)
        monkeypatch.setattr(upkeep, "start_refiller", lambda *_: lambda: True)
        with Upkeep(store):
            eventually(lambda: len(watermarks) >= 2)
            assert not any(watermarks)
            heal(store)
            eventually(lambda: watermarks[-1])
