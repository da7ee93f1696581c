"""A small estate in which nothing is as well as its last event suggests, for the commands and the page."""


def _named(name, **facets):
    return {"namespace": "db", "name": name, "facets": facets}


def _event(minute, kind, run_id, job, reads=(), writes=(), parent=None, **facets):
    if parent:
        facets["parent"] = {"run": {"runId": parent}, "job": {"namespace": "etl", "name": job.partition(".")[0]}}
    return {
        "eventType": kind,
        "eventTime": f"2026-01-05T06:{minute:02}:00Z",
        "run": {"runId": run_id, "facets": facets},
        "job": {"namespace": "etl", "name": job},
        "inputs": [_named(one) if isinstance(one, str) else one for one in reads],
        "outputs": [_named(one) if isinstance(one, str) else one for one in writes],
    }


def _for_day(day):
    return {"nominalTime": {"nominalStartTime": f"2026-01-{day:02}"}}


def _lifecycle(name, change):
    return _named(name, lifecycleStateChange={"lifecycleStateChange": change})


_CHECK = {"assertion": "row_count", "success": False, "expected": "10", "actual": "7"}
_CHECKED = _named("checked") | {"inputFacets": {"dataQualityAssertions": {"assertions": [_CHECK]}}}

TROUBLES = [
    # Day 3 fails, and the success that follows is for day 2.
    _event(1, "COMPLETE", "day1", "daily", writes=["orders"], **_for_day(1)),
    _event(2, "FAIL", "day3", "daily", errorMessage={"message": "no such file"}, **_for_day(3)),
    _event(3, "COMPLETE", "day2", "daily", writes=["orders"], **_for_day(2)),
    # One workflow completes with a failed task. Another is aborted, so only its task has a failure.
    _event(4, "FAIL", "query", "app.query", parent="app", errorMessage={"message": "bad cast"}),
    _event(5, "COMPLETE", "app", "app", extractionError={"totalTasks": 2, "failedTasks": 1, "errors": []}),
    _event(6, "FAIL", "step", "stopped.step", parent="stopped", errorMessage={"message": "out of memory"}),
    _event(7, "ABORT", "stopped", "stopped"),
    _event(8, "COMPLETE", "fill", "fill", reads=["outside"], writes=["emptied", "gone", "checked", "fine"]),
    _event(9, "COMPLETE", "empty", "empty", writes=[_lifecycle("emptied", "TRUNCATE")]),
    _event(10, "COMPLETE", "drop", "drop", writes=[_lifecycle("gone", "DROP")]),
    _event(11, "COMPLETE", "check", "check", reads=[_CHECKED]),
    _event(12, "COMPLETE", "clean", "clean", reads=["raw"], writes=["tidy"]),
    _event(13, "COMPLETE", "load", "load", writes=["raw"]),
    # A job that has moved on from the table that it once wrote.
    _event(14, "COMPLETE", "move1", "mover", reads=["fine"], writes=["old"]),
    _event(15, "COMPLETE", "move2", "mover", reads=["fine"], writes=["new"]),
]
