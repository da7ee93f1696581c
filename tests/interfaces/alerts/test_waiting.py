import random
from datetime import timedelta

from runfold.interfaces.alerts.incidents.holds import Holds
from runfold.interfaces.alerts.incidents.waiting import Progress, Waiting
from runfold.interfaces.alerts.text import fitted
from runfold.names import digest
from runfold.stages.datasets.status import DatasetStatus
from runfold.times import SECOND

WAIT = 30


def flushes(spans, watermark=lambda now: now, newest_run=lambda now: now, seconds=400):
    """When each batch is sent. `spans` has when each difference comes and goes."""
    waiting, sent, spans = Waiting(timedelta(seconds=WAIT)), {}, dict(spans)
    for now in range(1, seconds):
        progress = Progress(now * SECOND, watermark(now) * SECOND, newest_run(now) * SECOND)
        if due := waiting.ripe_together([key for key, (start, end) in spans.items() if start <= now < end], progress):
            sent[now] = due
            spans = {key: span for key, span in spans.items() if key not in due}
    return sent


def test_whatever_the_lag_each_that_lasts_is_sent_in_bounded_time_and_none_early():
    for seed in range(40):
        chance = random.Random(seed)
        lag, starts = chance.randrange(40), [chance.randrange(1, 200) for _ in range(20)]
        spans = {key: (start, start + chance.choice([WAIT + 2 * lag, 999])) for key, start in enumerate(starts)}
        sent = {key: at for at, keys in flushes(spans, lambda now, lag=lag: now - lag).items() for key in keys}
        assert sent.keys() == {key for key, (start, end) in spans.items() if end - start == 999}
        assert all(WAIT <= at - starts[key] - 2 * lag <= 2 * WAIT for key, at in sent.items())


def test_a_burst_is_sent_together():
    assert flushes({key: (10 + key, 999) for key in range(20)}) == {29 + WAIT: list(range(20))}


def test_the_wait_starts_only_when_a_refill_ends():
    spans = {"an alarm that has yet to ring again": (1, 210), "real": (1, 999)}
    assert flushes(spans, lambda now: now if now >= 200 else 0) == {200 + WAIT: ["real"]}


def test_history_that_is_being_published_is_waited_out():
    spans = {"late in the past": (1, 200), "real": (1, 999)}
    assert flushes(spans, newest_run=lambda now: 3_600 * min(now, 200)) == {200 + WAIT: ["real"]}


def test_a_job_that_keeps_failing_and_mending_cannot_hide_a_late_table():
    late, records, quiet = DatasetStatus(watched=True, delivered_at=1, level="critical"), {}, []
    for minute in range(1, 200):
        holds = Holds(records, minute - 60)
        records = {digest("t"): holds.next_hold("t", late, {"load"} if minute % 20 < 10 else set(), minute)}
        quiet += [minute] if Holds(records, minute - 60).is_recovering("t") else []
    assert quiet == list(range(1, 70))


def test_a_fitted_body_fits_and_keeps_its_short_lines_while_it_can():
    chance = random.Random(1)
    for _ in range(200):
        lines = ["x" * chance.choice([1, 40, 119, 900, 2_100]) for _ in range(chance.randrange(1, 9))]
        body, room = "\n".join(lines), chance.randrange(1, 6_000)
        assert len(short := fitted(body, room)) <= room
        assert short == body or len(body) > room
        if room > 121 * len(lines):
            assert [min(len(line), 120) for line in short.split("\n")] == [min(len(line), 120) for line in lines]
