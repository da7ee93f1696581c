"""Exporting recorded streams, with code that the previous release can run too."""

import json
from datetime import datetime, timedelta
from pathlib import Path

from benchmarks.any_release import Queries, fold_all
from runfold.pipeline.derive import settle
from runfold.settings import Settings
from runfold.storage.redis.store import Store

POLICIES = '[[dataset]]\nmax_age = "1h"'
SOON, LATER = timedelta(minutes=1), timedelta(days=3)


def exports(_lab, redis_url, prefix, folder):
    """Fold each stream into a store of its own. Export it soon after its last event, and again once all is late."""
    found = {}
    for path in sorted(Path(folder).glob("*.jsonl")):
        payloads = path.read_bytes().splitlines()
        last = max(datetime.fromisoformat(json.loads(payload)["eventTime"]) for payload in payloads)
        with Store.open(Settings(redis_url=redis_url, redis_prefix=f"{prefix}-{path.stem}")) as store:
            store.save_policies(POLICIES)
            fold_all(store, payloads)
            settle(store)
            both = (b"".join(Queries(store).export(at=last + wait)) for wait in (SOON, LATER))
            found[path.stem] = [json.loads(line) for export in both for line in export.splitlines()]
    return found
