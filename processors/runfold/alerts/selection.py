"""Which changes a rule alerts on."""

from contextlib import suppress

from runfold.alerts.config import Rule
from runfold.alerts.messages import Alert, describe, is_trouble
from runfold.errors import NotFound
from runfold.queries import Queries
from runfold.rules.family import load_run
from runfold.store.reads import reader
from runfold.store.store import Store
from runfold.views.changes import Change, Outcome


def alert_for(store: Store, rule: Rule, change: Change) -> Alert | None:
    """The alert for a change that passed the rule's filters, unless it is noise."""
    # A snapshot fails along with its run, which has an alert of its own.
    if not (rule.type or rule.state) and (change.type == "workflow.snapshot" or not is_trouble(change)):
        return None
    if change.subject.run_id is not None and _is_hidden(store, change.subject.run_id):
        return None
    queries, run = Queries(store), None
    run_id = change.to.run_id if isinstance(change.to, Outcome) else change.subject.run_id
    if run_id is not None:
        with suppress(NotFound):
            run = queries.run(run_id)
    if run is not None and run.will_retry and is_trouble(change) and not rule.include_retries:
        return None
    return describe(queries, change, run)


def _is_hidden(store: Store, run_id: str) -> bool:
    read = reader(store)
    run = read.run(load_run(read, run_id))
    return run is not None and run.hidden
