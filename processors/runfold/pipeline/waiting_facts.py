"""Merging the facts that were put aside while the archive's database was unreachable."""

from typing import Any

from runfold.stages.registry import FACT_TABLES
from runfold.storage.records import unpacker
from runfold.storage.redis import offsets, waiting
from runfold.storage.redis.committing import WhenArchiveIsAway, commit_facts
from runfold.storage.redis.store import Store


def merge_waiting(store: Store) -> None:
    """Commit the waiting facts, and remove them from the queue. Several processes may do this at once."""
    store = store.even_if_full  # An outage may have filled Redis, and ageing frees memory only after this.
    while items := waiting.some(store):
        facts: dict[Any, dict[str, Any]] = {}
        for name, key, content in map(waiting.unpacked, items):
            table = FACT_TABLES[name]
            merged, fact = facts.setdefault(table, {}), unpacker(table)(content)
            merged[key] = table.merge(merged[key], fact) if key in merged else fact
        receipt = offsets.open_receipt(store)
        try:
            commit_facts(store, facts, receipt, WhenArchiveIsAway.FAIL)
            waiting.drop(store, items, receipt)
        finally:
            offsets.advance(store, receipt, "", {})
