"""Which failures are still open."""

import re
from datetime import UTC

from tests.oracle.redoing import is_redone
from tests.oracle.writes import day_of, partitions_of

FAILURES = ("failed", "partly_failed")
DATED = r"(?<!\d)20\d\d[-_/]?(0[1-9]|1[0-2])"


def has_failed(run):
    return (run.outcome in FAILURES or run.is_being_rerun) and not run.hidden


def span(runs):
    ordered = sorted((run.troubled_since, run.id) for run in runs)
    return {"run_id": ordered[-1][1], "since": ordered[0][0]} if ordered else None


def open_failure(runs):
    return span(run for run in runs if has_failed(run) and is_open(run))


def own_failure(runs):
    return span(own_failures(runs))


def own_failures(runs):
    """The open failures that their job answers for."""
    return [
        run for run in runs if has_failed(run) and leader_of(run) in (None, run) and (is_own(run) or followers(run))
    ]


def is_own(run):
    return is_open_itself(run) and not menders(run) and not whole_of(run) and not is_passed_down(run)


def as_sent(run, side):
    return {mention.name for event in run.events for mention in event.mentions if mention.side == side}


def fellows(run):
    """The runs that one failure ended with this one: a Dagster run's assets, or a stopped application's queries."""

    def ended_by(one):
        if one.dagster_id:
            return one.outputs and one.state == "FAILED" and one.dagster_id
        return one.is_query and not (one.ended_at or one.hidden) and one.is_task and one.parent_id

    if not (cause := ended_by(run)):
        return []
    found = [one for one in run.world.runs.values() if ended_by(one) == cause and one.own_outcome == "failed"]
    unmade = {name for one in found for name in as_sent(one, "outputs")}

    def waits_for_another(one):
        return bool(unmade & (as_sent(one, "inputs") - as_sent(one, "outputs")))

    found.sort(key=lambda one: (waits_for_another(one), one.first_seen_at, one.job, one.id))
    return found if len(found) > 1 else []


def leader_of(run):
    return None if whole_of(run) else next((one for one in fellows(run) if run.world.jobs[one.job].current), None)


def followers(run):
    """The fellows that it leads, whose failures are open. There are none if it is mended and all failed again."""
    others = [one for one in fellows(run) if one is not run and has_failed(one)]
    found = [one for one in others if leader_of(one) is run and is_open_itself(one)]
    return [] if all(map(has_failed_again, found)) and not (found and is_own(run)) else found


def has_failed_again(run):
    assets = [one for one in run.world.runs_of[run.job] if one.dagster_id and one.outputs and one.state == "FAILED"]
    failed = [one for one in assets if one.own_outcome == "failed" and not one.completed]
    return any(comes_after(one, run) and (one.period or not run.period) for one in failed)


def is_part(run):
    return run.is_spark or run.is_statement


def whole_of(run):
    above = next((each for each in run.workflow_line[1:] if not is_part(each)), None)
    if not is_part(run) or not above or above.hidden or above.job == run.job:
        return None
    is_failed_task = above.task_id is not None and above.state == "FAILED" and not above.completed
    return above if is_failed_task or (run.is_statement and above.events and not above.streaming) else None


def culprits(run):
    """The runs of other jobs below it that made it fail. There are none if it has a reason of its own too."""
    if run.fails_a_test or run.lost_a_silent_task:
        return []
    near = [task for task in run.tasks if set(task.line[1:3]) & set(run.twins)] if not run.completed else []
    begun = [task for task in near if not run.ended_at or task.first_seen_at <= run.ended_at]

    def stood_failed(task):
        tries = [each.attempt or 0 for each in begun if (each.job, each.map_index) == (task.job, task.map_index)]
        has_failed = task.state == "FAILED" or run.facet("airflowState", "tasksState", task.task_id) == "failed"
        return has_failed and not task.completed and not task.skipped and (task.attempt or 0) == max(tries)

    found = [task for task in run.tasks if task.failed] + [task for task in begun if stood_failed(task)]
    return [task for task in found if task.job != run.job]


def is_passed_down(run):
    return any(whole_of(task) is not run for task in culprits(run))


def failed_by_tasks(run):
    return is_passed_down(run) or (bool(culprits(run)) and not run.outputs)


def was_redone(run):
    return has_failed(run) and not menders(run) and not failed_by_tasks(run) and is_redone(run, is_success, comes_after)


def is_unmended(run):
    if menders(run):
        return False
    if failed_by_tasks(run):
        return "upstream_failed" in (run.facet("airflowState", "tasksState") or {}).values()
    return not was_redone(run)


def is_open(run):
    return is_open_itself(run) or bool(followers(run))


def is_open_itself(run):
    waits_for_tasks = menders(run) or failed_by_tasks(run)
    return is_unmended(run) or bool(waits_for_tasks and any(holds_open(task, run) for task in run.tasks))


def holds_open(task, run):
    below = task.line[: min(task.line.index(twin) for twin in run.twins if twin in task.line)]
    is_retired = any(run.world.jobs[each.job].retired for each in below)
    return (task.failed or task.is_being_rerun) and is_unmended(task) and not is_retired


def is_success(run):
    return succeeded(run) or run.outcome == "overridden" or flows(run)


def own_menders(failure):
    is_shared = failure.caller and failure.caller.is_shared_cluster
    if is_shared and failure.is_query and failure.outputs and not failure.streaming:
        return []
    return later_runs(failure, filter(is_success, failure.world.runs_of[failure.job]))


def later_runs(failure, runs):
    micro_batch = any(event.names_stream for event in failure.events)
    return [run for run in runs if comes_after(run, failure) and (micro_batch or run not in failure.siblings)]


def menders(failure):
    runs_of, whole = failure.world.runs_of, whole_of(failure)
    if whole and (found := later_runs(failure, filter(is_success, runs_of[whole.job]))):
        return found
    if own := own_menders(failure):
        is_left = is_left_undone(failure, own) and not failed_by_tasks(failure)
        return [] if is_left and not is_redone(failure, is_success, comes_after) else own
    is_shared = failure.caller and failure.caller.is_shared_cluster
    names = [mention.name[1] for mentions in failure.outputs.values() for mention in mentions]
    is_named_for_good = failure.is_query and any(not re.search(r"\d{4}", name) for name in names)
    if not failure.caller or failure.integration == "DBT" or is_shared or is_named_for_good:
        return []
    above = runs_of[failure.caller.job]
    return later_runs(failure, [run for run in above if succeeded(run) and not passed_over(failure, run)])


def targets(run):
    """The outputs that its job's name does not settle: a Trino statement's, and those that only a query's SQL gives."""
    inferred = {name for name, mentions in run.outputs.items() if any("inferred" in each.facets for each in mentions)}
    return run.outputs.keys() - inferred if run.trino_id else inferred if run.is_query else set()


def is_left_undone(failure, successes):
    """Its job has written one of its outputs before, and has since written only other tables or other shares of it."""
    if failure.completed or any(not run.claims_at or not (run.inputs or run.outputs) for run in successes):
        return False

    def share(run, output):
        return run.inputs.keys() - {output}

    def is_left(output):
        writers = [run for run in failure.world.runs_of[failure.job] if run.claims_at and output in run.outputs]
        earlier = sorted((run for run in writers if run.claims_at <= failure.troubled_since), key=by_claim)
        alike = [run for run in earlier if share(failure, output) <= share(run, output)]
        in_turn = earlier[earlier.index(alike[-2:][0]) :] if alike else []
        others = [share(run, output) for run in in_turn if run not in alike]
        others = [one for one in others if not one <= share(failure, output)]
        is_written = any(share(run, output) not in others for run in successes if output in run.outputs)
        return (earlier or output in targets(failure)) and not is_written

    return any(is_left(name) for name in failure.outputs if not re.search(DATED, name[1]))


def by_claim(run):
    return run.claims_at, run.id


def failed_outputs(failures):
    """What these open failures of a job concern: only their own outputs, once the job has gone on to other work."""
    is_general = any(not own_menders(run) or menders(run) or failed_by_tasks(run) for run in failures)
    return {name for run in failures for name in meant_to_write(run)}, is_general


def meant_to_write(run):
    """Its outputs or, for a mapped task's run that names none, what its index last wrote in 30 runs of the workflow."""
    if run.outputs or run.map_index is None or not run.caller:
        return run.outputs
    earlier = [one for one in run.world.runs_of[run.caller.job] if one.first_seen_at <= run.caller.first_seen_at]
    alike = [one for one in run.world.runs_of[run.job] if one.map_index == run.map_index and one.attempt is not None]
    for parent in sorted(earlier, key=lambda one: (one.first_seen_at, one.id), reverse=True)[:30]:
        if written := {name for one in alike if one.caller is parent and one.completed for name in one.outputs}:
            return written
    return set()


def succeeded(run):
    return run.outcome == "succeeded" or (run.outcome == "retried" and run.completed and not run.lost_a_task)


def passed_over(task, run):
    return run.facet("airflowState", "tasksState", task.task_id) in ("skipped", "upstream_failed")


def flows(run):
    return bool(run.flowed_at) and run.outcome in ("running", "silent")


def comes_after(run, failure):
    if run.first_seen_at <= failure.first_seen_at:
        return False
    if failure.long_lived and (run.updated_at if run.long_lived else run.first_seen_at) < failure.updated_at:
        return False
    if failure.period and (in_backfill(failure) or failure.world.labels.job_policy(failure.job, "every_period")):
        return run.period == failure.period
    if run.period and failure.period:
        return min(run.period, run.first_seen_at) >= min(failure.period, failure.first_seen_at)
    has_ended = run.completed or run.own_outcome == "failed"
    days = day_written(run), day_written(failure)
    return not (has_ended and all(days)) or days[0] >= days[1]


def day_written(run):
    """The latest day among the partitions of a run with no period, up to the day on which it began."""
    mentions = [mention for own in run.outputs.values() for mention in own]
    by_name = ([one for one in mentions if one.name == name] for name in {one.name for one in mentions})
    days = [] if run.period else list(filter(None, (day_of(partitions_of(own)) for own in by_name)))
    return days and min(max(days), run.first_seen_at.astimezone(UTC).replace(hour=0, minute=0, second=0, microsecond=0))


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
