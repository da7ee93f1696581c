"""Playing one epoch: its faults strike under traffic, and then all comes to rest."""

import time
from collections import Counter
from contextlib import ExitStack

from tests.faults.faults import FAULTS, NEEDS_A_BACKLOG
from tests.faults.launcher import LONG_BATCH_FOLDED
from tests.faults.plans import BACKLOG_EVENTS
from tests.faults.stage import WORKERS, Anomaly, Stage
from tests.faults.verifier import Evidence

_LARGEST_TRICKLE_LAG = 5_000


def play(epoch, histories, settings, kafka, redis, report=lambda line: None):
    """Return the evidence for the verifier, the faults that took effect by kind, and the number of long batches."""
    landed = Counter()
    with ExitStack() as stack:
        stage = Stage(stack, settings, kafka, redis, histories, epoch.seed, epoch.bug)
        stage.until("all have joined", lambda: len(stage.members()) == WORKERS)
        backlogs = sum(strike.in_backlog for strike in epoch.strikes)
        share = (stage.reserve - backlogs * BACKLOG_EVENTS) // (len(epoch.strikes) + 1)
        for strike in epoch.strikes:
            began = time.monotonic()
            stage.reserve -= share
            _prepare(stage, strike)
            took_effect = bool(FAULTS[strike.fault][0](stage))
            landed[strike.fault] += took_effect
            notes = ", in a backlog" * strike.in_backlog + ", to no effect" * (not took_effect)
            report(f"{strike.fault}{notes} ({time.monotonic() - began:.1f} s)")
        stage.traffic.send(len(stage.traffic.unsent))
        stage.settle()
        stage.dismiss(*stage.workers)
        logs = stage.logs()
        if "Traceback" in logs:
            raise Anomaly("worker crashed", logs[logs.index("Traceback") :][:3000])
        published = set(stage.traffic.sent)
        kept = [[payload for payload in history if payload in published] for history in histories]
        return Evidence(settings, kept, min(stage.feed_cuts, default=None)), landed, logs.count(LONG_BATCH_FOLDED)


def _prepare(stage, strike):
    """The last fault need not be over: it is enough that some worker folds again."""
    stage.make_progress()
    stage.until("the lag falls", lambda: stage.lag() < _LARGEST_TRICKLE_LAG)
    if not strike.in_backlog:
        stage.get_busy()
        return
    stage.reserve -= BACKLOG_EVENTS
    with stage.frozen():
        stage.traffic.send(BACKLOG_EVENTS, hot_partition=stage.random.randrange(stage.topic.partitions))
        stage.traffic.flush()
    if strike.fault != NEEDS_A_BACKLOG:
        stage.hold(stage.random.uniform(0, 0.4))
        stage.get_busy()
