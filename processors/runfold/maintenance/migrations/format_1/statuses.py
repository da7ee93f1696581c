"""What format 1 had announced. Nothing else of its statuses is kept."""

from collections.abc import Iterator, Mapping
from itertools import chain
from typing import Any

from msgspec import msgpack

from runfold.maintenance.migrations.format_1 import records
from runfold.maintenance.migrations.format_1.texts import clean_name
from runfold.stages.datasets import keys as freshness_keys
from runfold.stages.datasets.status import DATASET_STATUS
from runfold.stages.jobs import keys as job_keys
from runfold.stages.jobs.status import JOB_STATUS, Snapshot
from runfold.stages.journals import keys as journal_keys
from runfold.stages.journals.replay import VERDICTS
from runfold.stages.names.aliases import ALIASES
from runfold.stages.runs import keys as run_keys
from runfold.stages.runs.status import RUN_STATUS
from runfold.storage.redis.announced import Announced
from runfold.storage.redis.reads import reader
from runfold.storage.redis.upgrades import Turn

_RUNS, _JOBS, _DATASETS, _VERDICTS = "t:run-status", "t:job-status", "t:dataset-status", "t:verdict"
_DIRTY_SETS = "dirty", "claimed"
KEYS = _RUNS, _JOBS, _DATASETS, _VERDICTS, *_DIRTY_SETS

_PAGE = 500
_OUTCOMES = {"COMPLETED": "succeeded", "FAILED": "failed", "ABORTED": "aborted", "RUNNING": "running", "NEW": "new"}
"""A round that read a run just before it ended left a snapshot that had not."""


def alarms(turn: Turn) -> Iterator[Announced]:
    for page in turn.scan("HSCAN", turn.former_key(_RUNS), _PAGE):
        silent = {key.decode(): True for key, run in page.items() if msgpack.decode(run, type=records.RunStatus).silent}
        yield Announced(RUN_STATUS, run_keys.DIRTY_RUN, "silent", silent)
    for page in turn.scan("HSCAN", turn.former_key(_DATASETS), _PAGE):
        statuses = {key.decode(): msgpack.decode(status, type=records.DatasetStatus) for key, status in page.items()}
        levels = {name: status.level for name, status in statuses.items() if status.watched}
        yield Announced(DATASET_STATUS, freshness_keys.DIRTY_DATASET, "level", _by_canonical_name(turn, levels))


def overtaken(turn: Turn) -> Iterator[Announced]:
    """A worker that stops between folding an event and deriving from it has yet to announce these."""
    for page in chain.from_iterable(turn.scan("SSCAN", turn.former_key(name), _PAGE) for name in _DIRTY_SETS):
        yield Announced(JOB_STATUS, job_keys.DIRTY_JOB, "snapshot", _snapshots(turn, page))
        datasets = _dirtied(turn, page, b"d", _DATASETS, records.DatasetStatus)
        failing = {clean_name(name): status.failing if status else () for name, status in datasets.items()}
        yield Announced(DATASET_STATUS, freshness_keys.DIRTY_DATASET, "failing", failing)
        yield Announced(VERDICTS, journal_keys.DIRTY_JOURNAL, None, _dirtied(turn, page, b"n", _VERDICTS, str))


def _snapshots(turn: Turn, page: list[bytes]) -> dict[str, Snapshot | None]:
    """Only those that have moved on, since a new outcome for the same run is no news."""
    statuses = _dirtied(turn, page, b"j", _JOBS, records.JobStatus)
    told = {clean_name(job): status and status.snapshot for job, status in statuses.items()}
    read = reader(turn.staged)
    return {
        job: old and Snapshot(old.run_id, old.state, _OUTCOMES[old.state], old.ended_at)
        for job, status in read.run(read.many(JOB_STATUS, told)).items()
        if (new := status.snapshot) and ((old := told[job]) and (old.run_id, old.state)) != (new.run_id, new.state)
    }


def _dirtied(turn: Turn, page: list[bytes], letter: bytes, table: str, kind: type[Any]) -> dict[str, Any]:
    """The record behind each dirty key of one kind, or None."""
    keys = [dirty_key[1:] for dirty_key in page if dirty_key.startswith(letter)]
    found = turn.staged.command("HMGET", turn.former_key(table), *keys) if keys else ()
    return {key.decode(): one and msgpack.decode(one, type=kind) for key, one in zip(keys, found, strict=True)}


def _by_canonical_name(turn: Turn, values: Mapping[str, Any]) -> dict[str, Any]:
    read, cleaned = reader(turn.staged), {clean_name(name): value for name, value in values.items()}
    aliases = read.run(read.many(ALIASES, cleaned))
    return {aliases[name].canonical if name in aliases else name: value for name, value in cleaned.items()}
