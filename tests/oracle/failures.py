"""Which failures are still open."""

FAILURES = ("failed", "partly_failed")


def open_failure(runs):
    unmended = sorted((run.first_seen_at, run.id) for run in runs if run.outcome in FAILURES and is_open(run))
    return {"run_id": unmended[-1][1], "since": unmended[0][0]} if unmended else None


def is_open(run):
    return not run.hidden and (not menders(run) or any(holds_open(task, run) for task in run.tasks))


def holds_open(task, run):
    below = task.line[: min(task.line.index(twin) for twin in run.twins if twin in task.line)]
    return task.failed and not menders(task) and not any(run.world.jobs[each.job].retired for each in below)


def menders(failure):
    runs_of = failure.world.runs_of
    found = [run for run in runs_of[failure.job] if succeeded(run) or run.outcome == "overridden" or flows(run)]
    if failure.caller and failure.integration != "DBT":
        found += [run for run in runs_of[failure.caller.job] if succeeded(run) and not passed_over(failure, run)]
    return [run for run in found if follows(run, failure)]


def succeeded(run):
    return run.outcome == "succeeded" or (run.outcome == "retried" and run.completed and not run.lost_a_task)


def passed_over(task, run):
    return run.facet("airflowState", "tasksState", task.task_id) in ("skipped", "upstream_failed")


def flows(run):
    return run.streaming and "RUNNING" in run.types and run.outcome in ("running", "silent")


def follows(run, failure):
    micro_batch = any(event.names_stream for event in failure.events)
    if run.first_seen_at <= failure.first_seen_at or (run in failure.siblings and not micro_batch):
        return False
    if failure.period and (in_backfill(failure) or failure.world.labels.job_policy(failure.job, "every_period")):
        return run.period == failure.period
    if run.period and failure.period:
        return min(run.period, run.first_seen_at) >= min(failure.period, failure.first_seen_at)
    return True


def in_backfill(run):
    return any(
        each.dag_run("run_type") == "backfill" or (each.dag_run("run_id") or "").startswith("backfill__")
        for each in run.workflow_line
    )


def failed_periods(runs):
    """`runs` are newest first."""
    deciding = {}
    for run in runs:
        if run.period and not run.is_task and run.outcome in ("succeeded", "overridden", *FAILURES):
            deciding.setdefault(run.period, run)
    failed = [period for period, run in deciding.items() if run.outcome in FAILURES]
    return [{"period": period, "run_id": deciding[period].id} for period in sorted(failed, reverse=True)]
