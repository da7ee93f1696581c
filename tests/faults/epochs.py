"""Playing one epoch: its faults strike under traffic, and then all comes to rest."""

import re
import time
from collections import Counter
from contextlib import ExitStack
from functools import partial

from runfold.pipeline import wall_clock
from runfold.services.control import copy_now
from runfold.services.queries import Queries
from runfold.storage.redis.lease import Lease
from runfold.times import micros
from tests.faults.cold_faults import aged_runs
from tests.faults.faults import NEEDS_A_BACKLOG
from tests.faults.launcher import LONG_BATCH_FOLDED, RUN_LEFT, RUN_RETURNED, STARTED_AFRESH, UPGRADE_HELD
from tests.faults.plans import ALL_FAULTS
from tests.faults.stage import WORKERS, Anomaly, Stage
from tests.faults.upgrade_faults import UPGRADE_FAULTS
from tests.faults.verifier import Evidence
from tests.maintenance.migrations.stores import SavedStore
from tests.oracle import POLICIES

_LARGEST_TRICKLE_LAG = 5_000
_LATE_REPEATS = 200


def play(epoch, material, servers, report=lambda line: None):
    """Return the evidence for the verifier, the faults that took effect by kind, and what else the workers did."""
    landed = Counter()
    with ExitStack() as stack:
        stage = Stage(stack, servers, material.histories, epoch.seed, epoch.bug)
        backlogs = sum(strike.in_backlog for strike in epoch.strikes)
        share = (stage.reserve - backlogs * epoch.backlog_events) // (len(epoch.strikes) + 1)

        def deal(strike, prepare):
            began = time.monotonic()
            stage.reserve -= share
            prepare(stage, strike)
            took_effect = bool(ALL_FAULTS[strike.fault](stage))
            landed[strike.fault] += took_effect
            notes = ", in a backlog" * strike.in_backlog + ", to no effect" * (not took_effect)
            report(f"{strike.fault}{notes} ({time.monotonic() - began:.1f} s)")

        early = [strike for strike in epoch.strikes if strike.fault in UPGRADE_FAULTS]
        if epoch.setup.upgrade:
            _begin_on_format_1(stage)
        for _ in range(WORKERS):
            stage.add_worker()
        for strike in early:
            deal(strike, lambda *_: None)
        (stage.folder / UPGRADE_HELD).unlink(missing_ok=True)
        _open_for_business(stage, material.old)
        for strike in epoch.strikes[len(early) :]:
            deal(strike, partial(_prepare, backlog_events=epoch.backlog_events))

        stage.traffic.send(len(stage.traffic.unsent))
        stage.traffic.publish(material.old[-_LATE_REPEATS:])
        stage.settle()
        if epoch.setup.archive:
            stage.until("runs leave Redis", lambda: aged_runs(stage.store), False, otherwise="no run archived")
        _await_the_all_clear(stage)
        from_fast_clocks = [] if epoch.bug else _run_fast_clocks(stage)  # A planted bug may lose these events too.
        stage.dismiss(*stage.workers)
        logs = stage.logs()
        if "Traceback" in logs:
            raise Anomaly("worker crashed", logs[logs.index("Traceback") :][:3000])
        published = set(stage.traffic.sent)
        kept = [[payload for payload in history if payload in published] for history in material.histories]
        cut, lost_tiers = min(stage.feed_cuts, default=None), logs.count(STARTED_AFRESH) - stage.tiers_taken
        histories, received = [*kept, from_fast_clocks], stage.traffic.first_received_ms
        evidence = Evidence(stage.settings, histories, cut, material.old, epoch.setup.upgrade, lost_tiers, received)
        done = {
            "backlogs": backlogs,
            "long batches": logs.count(LONG_BATCH_FOLDED),
            "runs moved to the archive": _sum_after(RUN_LEFT, logs),
            "runs moved back": _sum_after(RUN_RETURNED, logs),
        }
        return evidence, landed, done


def _sum_after(words, logs):
    return sum(map(int, re.findall(words + r" (\d+)", logs)))


def _begin_on_format_1(stage):
    stage.store.command("FLUSHALL")
    SavedStore(1).restore(stage.settings)
    stage.store.command("SAVE")
    (stage.folder / UPGRADE_HELD).touch()


def _open_for_business(stage, old_events):
    stage.until("the store is up to date", lambda: stage.store.required_access() == stage.store.access)
    stage.store.save_policies(POLICIES)
    copy_now(stage.store)  # As `policies apply` does.
    stage.until("all have joined", lambda: len(stage.members()) == WORKERS)
    stage.until("the archive has adopted the store", stage.is_filled)
    if old_events:
        # An expired run ignores later events, so retention waits until these are all in.
        lease = Lease(stage.store, "retention", 30_000)
        stage.until("retention rests", lease.take, trickle=False)
        with lease.held():
            stage.traffic.publish(old_events)
            stage.settle()


def _prepare(stage, strike, backlog_events):
    """The last fault need not be over: it is enough that some worker folds again."""
    stage.make_progress()
    stage.until("the lag falls", lambda: stage.lag() < _LARGEST_TRICKLE_LAG)
    if not strike.in_backlog:
        stage.get_busy()
        return
    stage.reserve -= backlog_events
    with stage.frozen():
        stage.traffic.send(backlog_events, hot_partition=stage.random.randrange(stage.topic.partitions))
        stage.traffic.flush()
    if strike.fault != NEEDS_A_BACKLOG:
        stage.hold(stage.random.uniform(0, 0.4))
        stage.get_busy()


def _run_fast_clocks(stage):
    """Send events from the future, and return them. This is last, since `status` then has a problem for a day."""
    began_ms, queries = wall_clock.now() // 1_000, Queries(stage.store)
    sent = {name: stage.traffic.send_from_a_fast_clock(name, name == "both-ahead") for name in ("ahead", "both-ahead")}
    stage.settle()
    stage.settle()  # For the copies that the workers have published.
    problems = queries.status().problems
    for name, payload in sent.items():
        if not any(f"'{name}'" in line and "minutes ahead" in line for line in problems):
            raise Anomaly("healthy while broken", f"the clock of {name} is fast, but `status` says {problems}")
        ended_ms = micros(queries.run(name).ended_at) // 1_000
        if not began_ms <= ended_ms <= wall_clock.now() // 1_000:
            raise Anomaly("wrong view", f"run {name} did not end when its event was received, but at {ended_ms}")
        stage.traffic.first_received_ms[payload] = ended_ms
    return list(sent.values())


def _await_the_all_clear(stage):
    """The saved store of format 1 has a subscriber, whose position a wipe does lose."""
    true = ["lost the position of subscriber"] + ["expired before they were"] * stage.has_lost_records

    def unfounded():
        return [line for line in Queries(stage.store).status().problems if not any(words in line for words in true)]

    if not stage.wait(lambda: not unfounded(), 30, trickle=False):
        raise Anomaly("false alarm", f"with all at rest, `status` says {unfounded()}")
