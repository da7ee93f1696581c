"""What format 1 had announced. Nothing else of its statuses is kept."""

from collections.abc import Iterator
from typing import Any

from msgspec import msgpack

from runfold.maintenance.migrations.cleaning.facts import clean_name
from runfold.maintenance.migrations.format_1 import records
from runfold.maintenance.migrations.steps import Found, Page
from runfold.maintenance.replay.announced import Heard
from runfold.storage.redis.upgrades import Turn

JOBS, DATASETS, VERDICTS = "t:job-status", "t:dataset-status", "t:verdict"

_OUTCOMES = {"COMPLETED": "succeeded", "FAILED": "failed", "ABORTED": "aborted", "RUNNING": "running", "NEW": "new"}
"""The outcome for each state. A snapshot may be unfinished, if a round read its run just before the run ended."""


def read_run(run_id: str, content: bytes) -> Iterator[Heard]:
    if msgpack.decode(content, type=records.RunStatus).silent:
        yield Heard("run.silent", run_id, True)


def read_dataset(name: str, content: bytes) -> Iterator[Heard]:
    if (status := msgpack.decode(content, type=records.DatasetStatus)).watched and status.level:
        yield Heard("dataset.late", clean_name(name), status.level)


def read_dirty_keys(turn: Turn, page: Page) -> Found:
    """Find what was last announced about the subjects that were waiting to be derived, whose news is still untold."""
    heard = [Heard("journal.verdict", *verdict) for verdict in _dirtied(turn, page, "n", VERDICTS, str)]
    for name, dataset in _dirtied(turn, page, "d", DATASETS, records.DatasetStatus):
        heard.append(Heard("dataset.quality", clean_name(name), dataset.failing if dataset else ()))
    for name, job in _dirtied(turn, page, "j", JOBS, records.JobStatus):
        run = job and job.snapshot
        snapshot = run and {"run_id": run.run_id, "state": run.state, "outcome": _OUTCOMES[run.state]}
        heard.append(Heard("workflow.snapshot", clean_name(name), snapshot))
    return Found([], heard)


def _dirtied(turn: Turn, page: Page, letter: str, table: str, kind: type[Any]) -> list[tuple[str, Any]]:
    """Return the subject of each dirty key of one kind, with its status or None."""
    keys = [dirty_key[1:] for dirty_key in page if dirty_key.startswith(letter)]
    found = turn.staged.command("HMGET", turn.former_key(table), *keys) if keys else ()
    return [(key, one and msgpack.decode(one, type=kind)) for key, one in zip(keys, found, strict=True)]
