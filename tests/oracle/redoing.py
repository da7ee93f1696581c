"""Whether a failure's work has been done in some other way than by its job's next run."""

from datetime import timedelta

from tests.oracle.quality import assertions_in, current_tests, first_reports, is_serious
from tests.oracle.writes import SPARK_UPKEEP, changes_rows, partitions_of, statements


def tables_failed_by(run):
    mentions = [one for event in run.events for one in event.mentions if any(map(is_serious, assertions_in(one)))]
    return {run.world.canonical[one.name] for one in mentions}


def tables_tested(run, inputs, outputs):
    is_test = run.fails_a_test or run.facet("jobType", "jobType") == "TEST"
    is_test = is_test or (run.facet("airflow", "task", "operator_class") or "").endswith("CheckOperator")
    if outputs and not is_test:
        return set()
    tested = {name for name in inputs if run.job in first_reports(run.world, name)}
    return tested or (set(inputs) if is_test else set())


def includes(done, wanted):
    return not done or bool(wanted and done >= wanted)


def reads_the_same(done, wanted, output):
    names = wanted.keys() - {output}
    return names == done.keys() - {output} and all(includes(done[name], wanted[name]) for name in names)


def parts(mentions):
    return {name: partitions_of(each) for name, each in mentions.items()}


def has_run_before(world, job, at):
    return any(run.first_seen_at < at for run in world.runs_of[job])


def takes_turns(run, failed):
    own = failed.world.runs_of[failed.job]
    good = [one for one in own if one.completed and one.end <= failed.first_seen_at and not one.streaming]
    if not (good := [one for one in good if (one.inputs or one.outputs) and not one.hidden]):
        return False
    began = max(good, key=lambda one: (one.end, one.id)).first_seen_at
    until = min([failed.first_seen_at, *(one.first_seen_at for one in own if one.first_seen_at > began)])
    return any(began <= one.first_seen_at <= until for one in failed.world.runs_of[run.job])


def is_another_loader(run, failed):
    if failed.long_lived:
        at = (failed.ended_at or failed.updated_at) - timedelta(minutes=10)
        return run.job != failed.job and (not run.streaming or has_run_before(run.world, run.job, at))
    is_same_work = "DBT" in (run.integration, failed.integration) or (run.is_statement and not failed.is_statement)
    return run.job != failed.job and not is_same_work and takes_turns(run, failed)


def is_named_alike(run, failed):
    if run.trino_id or failed.trino_id:
        return False
    size = 2 if run.is_query or failed.is_query else 1
    return run.job[1].split(".")[-size:] == failed.job[1].split(".")[-size:]


def is_upkeep_sql(run):
    said = statements(run.facet("sql", "query") or "")
    return bool(said) and not any(map(changes_rows, said))


def is_redone(failed, is_success, comes_after, stopped_job=None):
    """With `stopped_job`, ask only about the work of that task, which the failed run never finished."""
    world, job, ended_at = failed.world, failed.world.jobs[failed.job], failed.ended_at or failed.updated_at
    inputs = parts(failed.inputs) or whole(job.inputs)
    outputs = parts(failed.outputs) or whole(job.outputs)
    sql = failed.facet("sql", "query")
    was_upkeep = (failed.is_query and SPARK_UPKEEP.search(failed.job[1])) or is_upkeep_sql(failed)
    may_have_reruns = failed.is_query and failed.is_task

    def is_written_again(inputs, outputs):
        return all(any(is_done_by(one, name, inputs, outputs) for one in world.claims[name]) for name in outputs)

    def is_done_by(claim, output, inputs, outputs):
        run = claim.run
        if (
            not run
            or not is_success(run)
            or not comes_after(run, failed)
            or not includes(claim.partitions, outputs[output])
        ):
            return False
        if not (was_upkeep or claim.kind == "write" or (claim.kind == "wrapper" and run.namings)):
            return False
        if is_upkeep_sql(run) and not was_upkeep:
            return False
        sources = {name: inputs[name] for name in failed.sources_of(output, inputs) if name in inputs}
        if not (reads_the_same(parts(run.inputs), inputs, output) or reads_the_same(claim.sources, sources, output)):
            return False
        if inputs.keys() <= {output}:
            is_alike = is_named_alike(run, failed) or (sql and run.facet("sql", "query") == sql)
            if not is_alike or (run.job != failed.job and has_run_before(world, run.job, failed.first_seen_at)):
                return False
        if (failed.long_lived or not inputs.keys() <= {output}) and is_another_loader(run, failed):
            return False
        if run.workflow_line[-1] not in failed.workflow_line[-1].twins:
            return may_have_reruns or run.job != failed.job
        return may_have_reruns and run in failed.siblings and run.first_seen_at >= ended_at

    def is_tested_again(table):
        results = [test.result for test in current_tests(world, table)]
        own = [each for each in results if each["job"] and tuple(each["job"].values()) == failed.job]
        if own and failed.map_index is not None:
            return False
        if any(is_serious(each) or (not failing and each["at"] <= ended_at) for each in own):
            return False
        return len(first_reports(world, table)) > 1 and any(one["at"] > ended_at and one["success"] for one in results)

    if stopped_job:
        return is_written_again(whole(stopped_job.inputs), whole(stopped_job.outputs))
    if not is_written_again(inputs, outputs):
        return False
    failing = tables_failed_by(failed)
    if tested := failing or tables_tested(failed, inputs, outputs):
        return all(map(is_tested_again, tested))
    if outputs or was_in_passing(failed):
        return True
    stopped = (
        [world.jobs.get(name) for name in never_started(failed.parent)] if failed.parent and failed.task_id else []
    )
    works = [(whole(one.inputs), whole(one.outputs)) for one in stopped if one and one.outputs]
    return bool(works) and all(is_written_again(*work) for work in works)


def whole(datasets):
    return dict.fromkeys(datasets, frozenset())


def never_started(run):
    states = run.facet("airflowState", "tasksState") or {}
    return [(run.job[0], f"{run.job[1]}.{task_id}") for task_id, state in states.items() if state == "upstream_failed"]


def was_in_passing(failed):
    world = failed.world
    if not failed.is_task:
        is_first = not has_run_before(world, failed.job, failed.first_seen_at)
        return bool(failed.trino_id) or (failed.is_statement and is_first)
    if not failed.is_query or not failed.ended_at:
        return False
    queries = [event.at for event in world.events if event.parent and event.parent[0] == failed.parent_id]
    successes = [run for run in world.runs_of[failed.job] if run.completed]
    last = max(successes, key=lambda run: (run.end, run.id), default=None)
    is_outlived = failed.parent and any(at > failed.ended_at + timedelta(minutes=10) for at in queries)
    is_outlived = is_outlived or (failed.parent and failed.parent.is_shared_cluster)
    return bool(is_outlived or (last and last.first_seen_at >= failed.ended_at))
