"""What an alert says: what happened, why, and where the log is. All of it is plain text."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice
from urllib.parse import quote

from runfold.errors import NotFound
from runfold.queries import Queries
from runfold.rules.names import digest
from runfold.views.changes import Change, ChangeValue, Outcome
from runfold.views.jobs import Task
from runfold.views.runs import Run

_LONGEST_TITLE = 200
_LONGEST_LINE = 2_100
_LONGEST_TASK_ERROR = 300
_TASKS_SHOWN = 5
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
        case "run.state" | "workflow.snapshot":
            return _shown(to) == "FAILED"
        case "run.silent":
            return to is True
        case "dataset.late":
            return to not in (None, "ok", "unknown")
        case "dataset.quality":
            return not set(_items(to)) <= set(_items(change.from_))
        case "journal.verdict":
            return to == "diverged"
    return False


def describe(queries: Queries, change: Change, run: Run | None) -> Alert:
    subject = change.subject
    name = subject.execution if subject.name is None else f"{subject.name} ({subject.namespace})"
    title = _line(f"{_headline(change)}: {name}", _LONGEST_TITLE)
    lines: list[str] = []
    # What the change speaks of may since have expired or been renamed.
    with suppress(NotFound):
        lines += _causes(queries, change, run)
    if run is not None:
        lines += _log_link(run)
        lines.append(f"Run: {run.id}" + (f", attempt {run.attempt}" if run.attempt else ""))
    lines.append(f"Was: {_shown(change.from_)}. Now: {_shown(change.to)}. At: {_clock(change.at)}")
    body = "\n".join(_line(line, _LONGEST_LINE) for line in lines)
    return Alert(change.id, change.type, change.at, title, body, is_trouble(change), change, run)


def gap_alert(cursor: str, cause: str) -> Alert:
    body = f"{cause}. Alerts may have been missed or may repeat: look at the views for what is wrong now."
    return Alert(f"gap-{digest(cursor)}", "alerts.gap", datetime.now(UTC), "Runfold may have missed alerts", body, True)


def _headline(change: Change) -> str:
    to = _shown(change.to)
    match change.type:
        case "run.state":
            return f"Run {to.lower()}"
        case "workflow.snapshot":
            return f"Workflow {to.lower()}" if change.to else "Workflow has no ended run"
        case "run.outcome":
            return f"Run {to}"
        case "job.failure":
            return "Job failing" if change.to else "Job mended"
        case "run.silent":
            return "Run silent" if change.to else "Run no longer silent"
        case "job.version":
            return "Job changed"
        case "dataset.changes":
            return "Dataset out of date" if change.to else "Dataset up to date"
        case "dataset.quality":
            return "Quality checks failing" if change.to else "Quality checks passing"
        case "dataset.late":
            return f"Dataset late ({to})" if is_trouble(change) else f"Dataset lateness is {to}"
        case "journal.verdict":
            return f"Replay {to}"


def _causes(queries: Queries, change: Change, run: Run | None) -> Iterator[str]:
    subject = change.subject
    if not is_trouble(change):
        return
    if change.type == "run.silent" and run is not None:
        yield f"Its last event was at {_clock(run.updated_at)}"
    elif run is not None:
        yield from _failure(queries, run)
    elif change.type == "dataset.quality":
        yield f"Failing: {_shown(change.to)}"
    elif change.type == "dataset.late":
        dataset = queries.dataset(subject.namespace or "", subject.name or "", limit=1)
        if dataset.late is not None and dataset.late.level == change.to and dataset.late.message:
            yield dataset.late.message
        if dataset.last_write is not None:
            writer = dataset.last_write.job
            yield f"Last written at {_clock(dataset.last_write.at)}" + (f" by {writer.name}" if writer else "")
    elif subject.execution is not None and (divergence := queries.journal(subject.execution).divergence):
        yield divergence.message


def _failure(queries: Queries, run: Run) -> Iterator[str]:
    tasks = list(islice(_failed_tasks(queries, run.id), _TASKS_SHOWN + 1))
    if run.error or not tasks:
        yield f"Error: {_cut(run.error or 'none was reported', _LONGEST_LINE - 100)}"
    for task in tasks[:_TASKS_SHOWN]:
        yield f"Failed task: {task.job.name}" + (f": {_cut(task.error, _LONGEST_TASK_ERROR)}" if task.error else "")
        yield from _log_link(task)
    if len(tasks) > _TASKS_SHOWN:
        yield "More tasks failed."
    if run.will_retry:
        yield "It will be retried."


def _failed_tasks(queries: Queries, run_id: str) -> Iterator[Task]:
    cursor = None
    while True:
        page = queries.tasks(run_id, 1_000, cursor)
        yield from (task for task in page.items if task.state == "FAILED" and not task.retried)
        if (cursor := page.next) is None:
            return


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
        return value.state
    return (", ".join(value) if isinstance(value, list) else value) or "none"


def _clock(at: datetime) -> str:
    return f"{at:%Y-%m-%d %H:%M:%S} UTC"


def _cut(text: str, longest: int) -> str:
    return text if len(text) <= longest else text[: longest - 1] + "…"


def _line(text: str, longest: int) -> str:
    """One line, so that a name or an error can forge neither a header nor a line of the alert."""
    return _cut(_BREAKS_AND_CONTROLS.sub(" ", text).strip(), longest)
