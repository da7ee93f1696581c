"""Fold a history, and then live traffic in small batches, deriving after each. It runs on the first release too.

    python -m benchmarks.contenders.small_batches FOLDER BATCH_SIZE

FOLDER holds `policies.toml`, `history.jsonl` and `live.jsonl`. It prints CPU seconds for each live event, as JSON.
"""

import gc
import json
import sys
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from runfold.pipeline import wall_clock
from runfold.pipeline.batch import Incoming
from runfold.pipeline.derive import settle
from runfold.pipeline.fold import fold
from runfold.settings import Settings

_HISTORY_AT_ONCE = 2_000


def _open(stack):
    """The store, and what folds into it."""
    try:
        from runfold.storage.redis.store import Store
        from runfold.storage.sql import events, open_archive
    except ImportError:
        from runfold.store.store import Store

        store = stack.enter_context(Store.open(Settings()))
        return store, partial(fold, store)
    store = stack.enter_context(Store.open(Settings()))
    return store, partial(fold, store, archive=partial(events.add, stack.enter_context(open_archive(store.settings))))


def _batches(path, size):
    events = [Incoming(line, path.name) for line in path.read_bytes().splitlines()]
    return [events[first : first + size] for first in range(0, len(events), size)]


def main(folder, batch_size):
    with ExitStack() as stack:
        store, fold_batch = _open(stack)

        def cpu():
            used = store.client.info("cpu")
            return time.process_time(), used["used_cpu_user"] + used["used_cpu_sys"]

        store.save_policies((folder / "policies.toml").read_text())
        for batch in _batches(folder / "history.jsonl", _HISTORY_AT_ONCE):
            fold_batch(batch)
        settle(store, wall_clock.now())
        live = _batches(folder / "live.jsonl", batch_size)
        gc.freeze()
        gc.set_threshold(200_000, 20, 20)
        before = cpu()
        for batch in live:
            if fold_batch(batch).rejects:
                sys.exit("An event was rejected")
            settle(store, wall_clock.now())
        print(json.dumps([(now - then) / sum(map(len, live)) for now, then in zip(cpu(), before, strict=True)]))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
