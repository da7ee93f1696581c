"""`runfold worker`, with traps at exact steps and, on request, a planted bug.

    python -m tests.faults.launcher FOLDER [BUG]

A file in FOLDER that is named after a step, and holds a signal's number, is a trap. The first worker to reach that step
renames it to `sprung-<pid>` and sends both its processes the signal. While FOLDER holds the file `upgrade-held`, an
upgrade goes on only as far as a trap. While it holds `moves-lapse`, the archive soon forgets how to undo a move.
"""

import multiprocessing
import os
import signal
import sys
import threading
import time
from contextlib import ExitStack, nullcontext, suppress
from hashlib import sha1
from pathlib import Path

from confluent_kafka import KafkaException, TopicPartition

from runfold.interfaces.cli import main
from runfold.kafka.reader import GroupReader
from runfold.maintenance.ageing import passes
from runfold.maintenance.history import writer
from runfold.maintenance.replay import replaying
from runfold.maintenance.retention import archived, expiry
from runfold.pipeline.long_batch import LongBatch
from runfold.stages.runs.table import RUNS
from runfold.storage.redis import moves, offsets
from runfold.storage.redis import store as store_module
from runfold.storage.redis.store import Store
from runfold.storage.sql import database, tiers
from runfold.storage.sql.database import Session
from runfold.storage.sql.tiers import Tiers

LONG_BATCH_FOLDED = "Folded a long batch"
RUN_LEFT, RUN_RETURNED = "Runs moved out:", "Runs moved in:"
STARTED_AFRESH, AFRESH_AT = "Started afresh", "afresh-at"
UPGRADE_HELD, MOVES_LAPSE = "upgrade-held", "moves-lapse"


def step_of(script, arguments):
    thread = threading.current_thread().name
    if script in ("upgrade_drop", "upgrade_finish"):
        return script
    if script == "move":
        return f"move {arguments[1]}"
    if script == "waiting":
        return f"waiting {arguments[0]}"
    if script == "commit" and arguments[1]:
        return "round"
    if script == "commit":
        return {"MainThread": "commit", "Committing_0": "long batch", "Trimming and retention": "expiry"}.get(thread)
    if script == "offsets_advance" and len(arguments) > 3 and thread == "MainThread":
        return "offset"
    return "relay" if script == "relay" and arguments[-1] else None


def step_of_statement(statement, _parameters):
    if statement.startswith("UPDATE aged_tiers SET used_at = ?"):
        return "logging a move"
    return "archive" if statement == "COMMIT" and threading.current_thread().name == "Archiving" else None


def lay_traps(folder):
    worker = os.getpid()

    def spring(name):
        with suppress(FileNotFoundError):
            number = int((folder / name).read_text())
            (folder / name).rename(folder / f"sprung-{worker}")
            for other in [one.pid for one in multiprocessing.active_children()] if os.getpid() == worker else [worker]:
                os.kill(other, number)
            # To this thread, or it could run on a little while another took the signal.
            signal.pthread_kill(threading.get_ident(), number)

    def trapping(function, step_of):
        def trapped(target, *arguments):
            if (step := step_of(arguments[0], arguments[1:])) is None:
                return function(target, *arguments)
            while "upgrade" in step and (folder / UPGRADE_HELD).exists() and not any(folder.glob("before-upgrade*")):
                time.sleep(0.02)
            spring(f"before-{step}")
            reply = function(target, *arguments)
            if reply or not step.startswith("move"):  # A move that was refused has moved nothing.
                spring(f"after-{step}")
            return reply

        return trapped

    Store.call = trapping(Store.call, step_of)
    Session.run = trapping(Session.run, step_of_statement)
    replaying.advance = trapping(replaying.advance, lambda *_: "refill")


def shorten_waits(folder):
    """An epoch lasts a minute, so what takes minutes or hours must come round in seconds, and in many small steps."""
    for module, name, value in (
        (database, "_LOCK_SECONDS", 3),
        (database, "_PATIENCE_SECONDS", 3),
        (expiry, "_STEP_LEASE_MS", 2_000),
        (expiry, "_LONGEST_REST_MS", 1_000),
        (expiry, "_PAGE", 25),
        (archived, "_REST_MS", 2_000),
        (writer, "EVERY_SECONDS", 2),
        (writer, "_LEASE_MS", 2_000),
    ):
        assert hasattr(module, name), name
        setattr(module, name, value)
    tidy, usual = Tiers.tidy, tiers.UNDO_SECONDS

    def tidy_sooner(*arguments, **options):
        tiers.UNDO_SECONDS = 2 if (folder / MOVES_LAPSE).exists() else usual
        return tidy(*arguments, **options)

    Tiers.tidy = tidy_sooner


def keep_nothing_in_redis():
    """A short history is mostly among its jobs' newest runs, which would stay, and few records would ever move."""
    assert hasattr(passes, "kept_keys")
    passes.kept_keys = lambda store, cutoff: set()


def log_long_batches():
    finish = LongBatch.finish

    def logged(long_batch):
        folded = finish(long_batch)
        print(LONG_BATCH_FOLDED, flush=True)
        return folded

    LongBatch.finish = logged


def log_moves():
    move = moves._move

    def logged(lease, tier, records, shared=(), filter_bytes=0):
        if has_moved := move(lease, tier, records, shared, filter_bytes):
            runs = sum(record.table == RUNS.name for record in records)
            print(f"{RUN_LEFT if filter_bytes else RUN_RETURNED} {runs}", flush=True)
        return has_moved

    moves._move = logged


def log_fresh_starts():
    """All is announced again after one, so the script also notes where the feed stood."""
    call, switch = Store.call, "redis.call('HSET', meta, 'generation', ARGV[2])"
    note = f"redis.call('HSET', meta, '{AFRESH_AT}', redis.call('HGET', meta, 'feed_head') or '0-0') return 1"
    edit_script("start_afresh", switch, f"{switch} {note}")

    def logged(store, script, *arguments):
        if (reply := call(store, script, *arguments)) and script == "start_afresh":
            print(STARTED_AFRESH, flush=True)
        return reply

    Store.call = logged


def edit_script(edited, old, new):
    script = store_module._script
    assert old in script(edited)[1]
    source = script(edited)[1].replace(old, new)
    store_module._script = lambda name: (sha1(source.encode()).hexdigest(), source) if name == edited else script(name)


def commit_offsets_first():
    take = GroupReader.take

    def take_and_commit(reader, *arguments, **options):
        taken = take(reader, *arguments, **options)
        if taken.spans:
            offsets.advance(reader._store, offsets.open_receipt(reader._store), reader.topic.id, taken.spans)
            ends = [TopicPartition(reader.topic.name, number, end) for number, (_, end) in taken.spans.items()]
            with suppress(KafkaException):
                reader._consumer.commit(offsets=ends, asynchronous=False)
        return taken

    GroupReader.take = take_and_commit


def skip_compare_and_set():
    call = Store.call
    edit_script("commit", "if stored and (stored[place]", "if false and (stored[place]")

    def slowly(store, name, *arguments):
        if step_of(name, arguments) == "commit":
            time.sleep(0.05)  # So that workers overlap on any machine.
        return call(store, name, *arguments)

    Store.call = slowly


def leave_redis_first():
    """The transaction of a move commits only after its script has run."""
    writing, move, mover = Tiers.writing, moves._move, threading.local()

    def left_open(tiers):
        transaction = getattr(mover, "transaction", None)
        return nullcontext(transaction.enter_context(writing(tiers))) if transaction else writing(tiers)

    def committing_last(*arguments):
        try:
            with ExitStack() as mover.transaction:
                return move(*arguments)
        finally:
            mover.transaction = None

    Tiers.writing, moves._move = left_open, committing_last


BUGS = {
    "offsets-first": commit_offsets_first,
    "no-compare-and-set": skip_compare_and_set,
    "leave-redis-first": leave_redis_first,
}

if __name__ == "__main__":
    lay_traps(folder := Path(sys.argv[1]))
    shorten_waits(folder)
    keep_nothing_in_redis()
    log_long_batches()
    log_moves()
    log_fresh_starts()
    for bug in sys.argv[2:]:
        BUGS[bug]()
    sys.argv[1:] = ["worker"]
    main()
