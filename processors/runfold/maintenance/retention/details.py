"""Deleting the facts that belong to an expired run: its inventory, its failed tests, and a stream's earlier uses.

They have an index of their own, so they are found even after a crash, or if a late event adds more.
"""

from typing import Any

from runfold.engine.tables import FactTable
from runfold.names import SEPARATOR, split
from runfold.stages.incidents.failed_tests import FAILED_TESTS
from runfold.stages.inventories.facts import PARTS
from runfold.stages.runs import keys as run_keys
from runfold.stages.runs.streams import EARLIER_USES
from runfold.stages.runs.table import RUNS
from runfold.storage.records import decoder
from runfold.storage.redis.commits import Commit
from runfold.storage.redis.reads import fetch_stored, reader
from runfold.storage.redis.store import Store

_PAGE = 500

BELONG_TO_A_RUN: tuple[FactTable[Any], ...] = (PARTS, EARLIER_USES, FAILED_TESTS)
"""The tables whose facts are deleted with their run, from the views and the archive. Keys start with the run's id."""
_TABLES = {table.name: table for table in BELONG_TO_A_RUN}


def delete_details(store: Store, start: str) -> str | None:
    """Delete the facts of expired runs in one page of the index. Return where to go on, or None at the end."""
    read = reader(store)
    entries = read.run(read.members(run_keys.DETAILS, start=start, limit=_PAGE + 1))
    page = [(split(entry)[1], *entry.split(SEPARATOR, 1)) for entry in entries[:_PAGE]]
    runs = read.run(read.many(RUNS, {run_id for run_id, _, _ in page}))
    for run_id, table, key in page:
        if run_id in runs and runs[run_id].expired:  # A run that is missing may be in the next commit of its batch.
            _delete(store, _TABLES[table], key)
    return entries[_PAGE] if len(entries) > _PAGE else None


def _delete(store: Store, table: FactTable[Any], key: str) -> None:
    """Delete one fact in its own commit, since it may be large. After a conflict, the next pass deletes it."""
    [[content]], _ = fetch_stored(store, {table: [key]})
    if content is not None:
        commit, fact = Commit(), decoder(table)(content)
        commit.write(table, key, fact, None, content)
        commit.dirty_keys.update(table.dirty_keys(key, None, fact))
        commit.send(store)
