"""Holding the SQL views against the answers of the queries."""

from collections import Counter
from datetime import datetime

from runfold.services.queries import Queries

_TIMES = "started_at", "ended_at", "duration_ms", "period"
_RUN_FIELDS = "id", "state", "outcome", *_TIMES, "run_as", "parent_id", "attempt", "error"


def select(database, statement):
    """Rows are alike from both databases: SQLite's times are parsed."""
    with database.reading() as session:
        return [tuple(map(_parsed, row)) for row in session.run(statement)]


def _parsed(value):
    return datetime.fromisoformat(value) if isinstance(value, str) and value.endswith("+00:00") else value


def _as_rows(rows):
    return Counter(tuple(one.replace("\0", "\ufffd") if isinstance(one, str) else one for one in row) for row in rows)


def view_problems(store, database):
    """Each row that a view has and the queries do not give, or the other way round."""
    queries = Queries(store)
    runs, top_level = (list(queries.each(queries.runs, top_level=flag, limit=10_000)) for flag in (False, True))
    ended = sorted((run for run in top_level if run.ended_at), key=lambda run: (run.ended_at, run.id))
    latest = {(run.job.namespace, run.job.name): run for run in ended}.values()
    expected = {
        f"SELECT namespace, name, {', '.join(_RUN_FIELDS)} FROM {view}": [
            (run.job.namespace, run.job.name, *(getattr(run, field) for field in _RUN_FIELDS)) for run in listed
        ]
        for view, listed in {"runs": runs, "workflow_runs": top_level, "latest_workflow_runs": latest}.items()
    }
    datasets = {
        (one.namespace, one.name) for flag in (False, True) for one in queries.each(queries.datasets, retired=flag)
    }
    expected["SELECT * FROM writes"] = [
        (*dataset, one.at, one.run_id, one.job and one.job.namespace, one.job and one.job.name, one.rows, one.bytes)
        for dataset in datasets
        for one in queries.history("dataset", *dataset, limit=10_000).items
    ]
    expected["SELECT id, kind, since FROM incidents WHERE resolved_at IS NULL"] = [
        (one.id, one.kind, one.since) for one in queries.each(queries.incidents, announced=True)
    ]
    problems = []
    for statement, rows in expected.items():
        found, wanted, view = _as_rows(select(database, statement)), _as_rows(rows), statement.split("FROM ")[1]
        problems += [f"{view} lacks {row}" for row in wanted - found] + [f"{view} has {row}" for row in found - wanted]
    return problems
