"""The states that a filter of changes can ask for."""

from typing import get_args

from runfold.queries.feed.models import ChangeFilter
from runfold.queries.freshness.models import DatasetChange
from runfold.queries.journals.models import Verdict
from runfold.queries.runs.models import RunOutcome, RunState

_LATENESS = ("ok", "unknown", "info", "warning", "critical")
_SILENCES = ("true", "false")  # `run.silent` announces these, and no outcome is announced as `silent`.
_OUTCOMES = [one for one in get_args(RunOutcome) if one != "silent" and one.upper() not in get_args(RunState)]
_STATES = (*get_args(RunState), *_OUTCOMES, *_SILENCES, *get_args(Verdict), *get_args(DatasetChange), *_LATENESS)
_TYPES_WITH_OWN_WORDS = {
    "dataset.late",
    "dataset.quality",
    "dataset.schema",
    "job.version",
    "incident.opened",
    "incident.escalated",
}


def unknown_state(wanted: ChangeFilter) -> str | None:
    """Return a message if the filter asks for a state that seems misspelt, and so would never match."""
    unknown = set(map(str.casefold, wanted.state)) - set(map(str.casefold, _STATES))
    if unknown and _TYPES_WITH_OWN_WORDS.isdisjoint(wanted.type):
        return f"each state must be one of {', '.join(_STATES)}; for your own level or assertion, give its type"
    return None
