"""What an alert says: what happened, why, and where the log is. All of it is plain text."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice
from urllib.parse import quote

from runfold.errors import NotFound
from runfold.features.freshness.lateness import CALM_LEVELS
from runfold.features.runs.outcomes import FAILURES
from runfold.names import digest
from runfold.operations.queries import Queries
from runfold.views import Change, ChangeValue, Dataset, Outcome, Run, Task

_LONGEST_TITLE = 200
_LONGEST_LINE = 2_100
_LONGEST_TASK_ERROR = 300
_TASKS_SHOWN = 5
_CAUSES_SHOWN = 5
_WARNINGS_SHOWN = 3
_BREAKS_AND_CONTROLS = re.compile(r"[\s\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]+")


@dataclass(frozen=True)
class Alert:
    id: str
    """The same each time this alert is sent."""
    type: str
    at: datetime
    title: str
    body: str
    trouble: bool
    change: Change | None = None
    run: Run | None = None


def is_trouble(change: Change) -> bool:
    to = change.to
    match change.type:
        case "run.state" | "run.outcome" | "workflow.snapshot":
            return _shown(to).lower() in (*FAILURES, "retrying")
        case "job.failure":
            return to is not None
        case "run.silent":
            return to is True
        case "dataset.late":
            return to not in CALM_LEVELS
        case "dataset.quality":
            return not set(_items(to)) <= set(_items(change.from_))
        case "journal.verdict":
            return to == "diverged"
    return False


def describe(queries: Queries, change: Change, run: Run | None) -> Alert:
    subject, told = change.subject, _as_told(change, run)
    name = subject.execution if subject.name is None else f"{subject.name} ({subject.namespace})"
    title = _line(f"{_headline(told)}: {name}", _LONGEST_TITLE)
    lines: list[str] = []
    # What the change speaks of may since have expired or been renamed.
    with suppress(NotFound):
        lines += _causes(queries, told, run)
    if run is not None:
        lines += _log_link(run)
        lines.append(f"Run: {run.id}" + (f", attempt {run.attempt}" if run.attempt else ""))
        lines += [f"Period: {_clock(run.period)}"] if run.period else []
        lines += [f"Warning: {warning}" for warning in run.warnings[:_WARNINGS_SHOWN]]
    lines.append(f"Was: {_shown(change.from_)}. Now: {_shown(told.to)}. At: {_clock(change.at)}")
    body = "\n".join(_line(line, _LONGEST_LINE) for line in lines)
    return Alert(change.id, change.type, change.at, title, body, is_trouble(told), change, run)


def _as_told(change: Change, run: Run | None) -> Change:
    """A run that completed with a failed task must not read as good news."""
    if change.type == "run.state" and change.to == "COMPLETED" and run is not None and run.outcome in FAILURES:
        return change.model_copy(update={"to": run.outcome})
    return change


def gap_alert(cursor: str, cause: str) -> Alert:
    body = f"{cause}. Alerts may have been missed or may repeat: look at the views for what is wrong now."
    return Alert(f"gap-{digest(cursor)}", "alerts.gap", datetime.now(UTC), "Runfold may have missed alerts", body, True)


def _headline(change: Change) -> str:
    to = _shown(change.to)
    words = to.lower().replace("_", " ")
    match change.type:
        case "run.state" | "run.outcome":
            return f"Run {words}"
        case "workflow.snapshot":
            return f"Workflow {words}" if change.to else "Workflow has no ended run"
        case "job.failure":
            return "Job has an open failure" if change.to else "Job has no open failure"
        case "run.silent":
            return "Run silent" if change.to else "Run no longer silent"
        case "job.version":
            return "Job changed"
        case "dataset.changes":
            return "Dataset out of date" if change.to else "Dataset no longer behind"
        case "dataset.quality":
            return "Quality checks failing" if change.to else "Quality checks passing"
        case "dataset.late":
            return f"Dataset late ({to})" if is_trouble(change) else f"Dataset lateness is {to}"
        case "journal.verdict":
            return f"Replay {to}"


def _causes(queries: Queries, change: Change, run: Run | None) -> Iterator[str]:
    subject = change.subject
    if change.type == "dataset.changes":
        yield from _behind(queries.dataset(subject.namespace or "", subject.name or "", limit=1), _items(change.to))
    elif not is_trouble(change):
        return
    elif change.type == "run.silent" and run is not None:
        yield f"Its last event was at {_clock(run.updated_at)}"
    elif run is not None:
        yield from _failure(queries, run)
    elif change.type == "dataset.quality":
        yield f"Failing: {_shown(change.to)}"
        yield from _figures(queries.dataset(subject.namespace or "", subject.name or "", limit=1))
    elif change.type == "dataset.late":
        dataset = queries.dataset(subject.namespace or "", subject.name or "", limit=1)
        if dataset.late is not None and dataset.late.level == change.to and dataset.late.message:
            yield dataset.late.message
        if dataset.last_write is not None:
            writer = dataset.last_write.job
            yield f"Last written at {_clock(dataset.last_write.at)}" + (f" by {writer.name}" if writer else "")
    elif subject.execution is not None and (divergence := queries.journal(subject.execution).divergence):
        yield divergence.message


def _behind(dataset: Dataset, changes: list[str]) -> Iterator[str]:
    causes = [cause for change in dataset.changes if change in changes for cause in dataset.causes.get(change, [])]
    for cause in causes[:_CAUSES_SHOWN]:
        job, when = (cause.job or cause).name, f" at {_clock(cause.at)}" if cause.at else ""
        if cause.input is None:
            yield f"Cause: {job} has new code, reported{when}" if when else f"Cause: {job} has new code"
        else:
            reader = f", and {job} has not read it since" if cause.job else ""
            yield f"Cause: {cause.input.name} was written{when}{reader}"


def _figures(dataset: Dataset) -> Iterator[str]:
    for result in [one for one in dataset.quality if one.success is False][:_CAUSES_SHOWN]:
        parts = {"expected": result.expected, "actual": result.actual, "reported by": result.job and result.job.name}
        if said := ", ".join(f"{label} {text}" for label, text in parts.items() if text):
            yield f"Check {result.name}: {said}"


def _failure(queries: Queries, run: Run) -> Iterator[str]:
    tasks = list(islice(_failed_tasks(queries, run.id), _TASKS_SHOWN + 1))
    if run.outcome == "failed" and run.ended_at is None:
        yield "It never reported an end, but the run above it is over or says that it failed."
    if run.error or (run.ended_at and not tasks):
        yield f"Error: {_cut(run.error or 'none was reported', _LONGEST_LINE - 100)}"
    for task in tasks[:_TASKS_SHOWN]:
        yield f"Failed task: {task.job.name}" + (f": {_cut(task.error, _LONGEST_TASK_ERROR)}" if task.error else "")
        yield from _log_link(task)
    if len(tasks) > _TASKS_SHOWN:
        yield "More tasks failed."
    if run.outcome == "retrying":
        yield "It will be retried."


def _failed_tasks(queries: Queries, run_id: str) -> Iterator[Task]:
    return (task for task in queries.each(queries.tasks, run_id, limit=1_000) if task.outcome == "failed")


def _log_link(run: Run) -> list[str]:
    if run.log_url is None or not run.log_url.lower().startswith(("http://", "https://")):
        return []
    return ["Log: " + quote(run.log_url, safe="%/:?#&=+,;[]")]


def _items(value: ChangeValue) -> list[str]:
    return value if isinstance(value, list) else []


def _shown(value: ChangeValue) -> str:
    if isinstance(value, bool):
        return "silent" if value else "not silent"
    if isinstance(value, Outcome):
        return value.outcome or value.state
    return (", ".join(value) if isinstance(value, list) else value) or "none"


def _clock(at: datetime) -> str:
    return f"{at:%Y-%m-%d %H:%M:%S} UTC"


def _cut(text: str, longest: int) -> str:
    return text if len(text) <= longest else text[: longest - 1] + "…"


def _line(text: str, longest: int) -> str:
    """One line, so that a name or an error can forge neither a header nor a line of the alert."""
    return _cut(_BREAKS_AND_CONTROLS.sub(" ", text).strip(), longest)
