"""`runfold worker`, with traps at exact steps and, on request, a planted bug.

    python -m tests.faults.launcher FOLDER [BUG]

A file in FOLDER that is named after a step, and holds a signal's number, is a trap. The first worker to reach that step
renames it to `sprung-<pid>` and sends itself the signal. While FOLDER holds the file `upgrade-held`, an
upgrade goes on only as far as a trap.
"""

import os
import signal
import sys
import threading
import time
from contextlib import suppress
from hashlib import sha1
from pathlib import Path

from confluent_kafka import KafkaException, TopicPartition

from runfold.interfaces.cli import main
from runfold.kafka.reader import GroupReader
from runfold.operations import refill
from runfold.pipeline.long_batch import LongBatch
from runfold.storage.archive import database
from runfold.storage.archive.database import Session
from runfold.storage.redis import offsets
from runfold.storage.redis import store as store_module
from runfold.storage.redis.store import Store
from runfold.storage.retention import archived, expiry

LONG_BATCH_FOLDED = "Folded a long batch"
UPGRADE_HELD = "upgrade-held"


def step_of(script, arguments):
    thread = threading.current_thread().name
    if script in ("upgrade_drop", "upgrade_finish"):
        return script
    if script == "commit" and arguments[1]:
        return "round"
    if script == "commit":
        return {"MainThread": "commit", "Committing_0": "long batch", "Trimming and retention": "expiry"}.get(thread)
    if script == "offsets_advance" and len(arguments) > 3 and thread == "MainThread":
        return "offset"
    return "relay" if script == "relay" and arguments[-1] else None


def step_of_statement(statement, _parameters):
    return "archive" if statement == "COMMIT" and threading.current_thread().name == "Archiving" else None


def lay_traps(folder):
    def spring(name):
        with suppress(FileNotFoundError):
            number = int((folder / name).read_text())
            (folder / name).rename(folder / f"sprung-{os.getpid()}")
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
            spring(f"after-{step}")
            return reply

        return trapped

    Store.call = trapping(Store.call, step_of)
    Session.run = trapping(Session.run, step_of_statement)
    refill._advance = trapping(refill._advance, lambda *_: "refill")


def shorten_waits():
    """An epoch lasts a minute, so what takes minutes or hours must come round in seconds, and in many small steps."""
    for module, name, value in (
        (database, "_LOCK_SECONDS", 3),
        (expiry, "_STEP_LEASE_MS", 2_000),
        (expiry, "_LONGEST_REST_MS", 1_000),
        (expiry, "_PAGE", 25),
        (archived, "_REST_MS", 2_000),
    ):
        assert hasattr(module, name), name
        setattr(module, name, value)


def log_long_batches():
    finish = LongBatch.finish

    def logged(long_batch):
        folded = finish(long_batch)
        print(LONG_BATCH_FOLDED, flush=True)
        return folded

    LongBatch.finish = logged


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
    script, call, comparison = store_module._script, Store.call, "if stored and stored ~="
    assert comparison in script("commit")[1]

    def without_comparison(name):
        source = script(name)[1].replace(comparison, "if false and stored ~=")
        return sha1(source.encode()).hexdigest(), source

    def slowly(store, name, *arguments):
        if step_of(name, arguments) == "commit":
            time.sleep(0.05)  # So that workers overlap on any machine.
        return call(store, name, *arguments)

    store_module._script, Store.call = without_comparison, slowly


BUGS = {"offsets-first": commit_offsets_first, "no-compare-and-set": skip_compare_and_set}

if __name__ == "__main__":
    lay_traps(Path(sys.argv[1]))
    shorten_waits()
    log_long_batches()
    for bug in sys.argv[2:]:
        BUGS[bug]()
    sys.argv[1:] = ["worker"]
    main()
