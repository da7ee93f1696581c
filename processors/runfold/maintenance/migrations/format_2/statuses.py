"""What format 2 had announced, in the terms of the feed. Nothing else of its statuses is kept."""

from collections.abc import Iterator

from msgspec import msgpack, structs

from runfold.maintenance.migrations.cleaning.facts import clean_name
from runfold.maintenance.migrations.format_2 import records
from runfold.maintenance.migrations.news import INCIDENT
from runfold.maintenance.replay.announced import Heard
from runfold.names import SEPARATOR, digest
from runfold.times import moment

_OWN_CHANGE = {"c": "code_changed", "d": "upstream_data_changed"}
_INHERITED_CHANGE = {"c": "upstream_code_changed", "d": "upstream_behind"}


def read_run(run_id: str, content: bytes) -> Iterator[Heard]:
    status = msgpack.decode(content, type=records.RunStatus)
    verdict = status.verdict
    outcome = verdict.outcome if verdict and (verdict.outcome == "discarded" or not verdict.hidden) else None
    return _heard(run_id, {"run.silent": status.silent, "run.slow": status.slow, "run.outcome": outcome})


def read_job(job: str, content: bytes) -> Iterator[Heard]:
    status = msgpack.decode(content, type=records.JobStatus)
    snapshot = status.is_workflow and status.snapshot and structs.asdict(status.snapshot)
    failed_run = status.open_failure and status.open_failure.run_id
    return _heard(job, {"job.version": status.version, "workflow.snapshot": snapshot, "job.failure": failed_run})


def read_dataset(name: str, content: bytes) -> Iterator[Heard]:
    if SEPARATOR not in name:  # This key is not a dataset. It holds the sources that a wide run's outputs share.
        return iter(())
    status = msgpack.decode(content, type=records.DatasetStatus)
    changes = {_OWN_CHANGE[flag[0]] for flag in status.raised if flag[1:] == name}
    changes |= {_INHERITED_CHANGE[flag[0]] for flag in status.witnesses if flag[1:] != name}
    announced = {"dataset.changes": sorted(changes), "dataset.quality": status.failing, "dataset.late": status.level}
    return _heard(name, announced | {"dataset.last_schema": status.schema})


def read_verdict(execution: str, content: bytes) -> Iterator[Heard]:
    return _heard(execution, {"journal.verdict": msgpack.decode(content)})


def read_incidents(key: str, content: bytes) -> Iterator[Heard]:
    """Yield what was announced about a subject. The key is a letter, then a job, a dataset or a journal's execution."""
    status = msgpack.decode(content, type=records.SubjectStatus)
    yield from _heard(key[1:], {"job.missed": status.missed})
    for one in status.incidents:
        subject = clean_name(one.subject)
        id_ = digest(SEPARATOR.join([one.kind, subject, str(one.since)]))
        yield Heard(INCIDENT, subject, {"id": id_, "kind": one.kind, "since": moment(one.since), "level": one.level})


def _heard(subject: str, values: dict[str, object]) -> Iterator[Heard]:
    return (Heard(kind, clean_name(subject), value) for kind, value in values.items() if value)
