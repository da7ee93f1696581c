"""`runfold worker`, with traps at exact steps and, on request, a planted bug.

    python -m tests.faults.launcher FOLDER [BUG]

A file in FOLDER that is named after a step, and holds a signal's number, is a trap. The first worker to reach that step
renames it to `sprung-<pid>` and sends itself the signal.
"""

import os
import sys
import threading
import time
from contextlib import suppress
from hashlib import sha1
from pathlib import Path

from confluent_kafka import KafkaException, TopicPartition

from runfold.interfaces.cli import main
from runfold.kafka.reader import GroupReader
from runfold.pipeline.long_batch import LongBatch
from runfold.storage.redis import offsets
from runfold.storage.redis import store as store_module
from runfold.storage.redis.store import Store

LONG_BATCH_FOLDED = "Folded a long batch"


def step_of(script, arguments):
    if script == "commit" and arguments[1]:
        return "round"
    if script == "commit":
        return "commit" if threading.current_thread() is threading.main_thread() else "long batch"
    if script == "offsets_advance" and len(arguments) > 3:
        return "offset"
    return "relay" if script == "relay" and arguments[-1] else None


def lay_traps(folder):
    call = Store.call

    def spring(name):
        with suppress(FileNotFoundError):
            number = int((folder / name).read_text())
            (folder / name).rename(folder / f"sprung-{os.getpid()}")
            os.kill(os.getpid(), number)

    def trapped(store, script, *arguments):
        if (step := step_of(script, arguments)) is None:
            return call(store, script, *arguments)
        spring(f"before-{step}")
        reply = call(store, script, *arguments)
        spring(f"after-{step}")
        return reply

    Store.call = trapped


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
    log_long_batches()
    for bug in sys.argv[2:]:
        BUGS[bug]()
    sys.argv[1:] = ["worker"]
    main()
