"""What an incident holds up."""

from tests.oracle.datasets import is_retired
from tests.oracle.failures import failed_outputs, followers, holds_open, is_own, own_failures, whole_of
from tests.oracle.redoing import never_started, tables_tested
from tests.oracle.runs import by_ending


def held_up(world, cause):
    """Bad rows reach a table however lately it was written."""
    return delayed(world, cause, past_writes=cause.kind == "quality")


def delayed(world, cause, past_writes=False):
    if cause.kind == "diverged":
        return set()
    own = {cause.subject} if cause.kind in ("late", "quality") else set()
    reached, jobs = own | starts(world, cause), [job for job in world.jobs.values() if job.current]
    while True:
        following = {name for job in jobs for name in job.outputs if job.sources[name] & reached} - reached
        if not (following := {name for name in following if past_writes or waits(world, name, cause.since)}):
            return {name for name in reached - own if not is_retired(world, name)}
        reached |= following


def waits(world, dataset, since):
    holding = world.holding(dataset)
    return holding.is_view or all(write.at <= since for write in holding.deliveries)


def outputs(world, jobs):
    current = [world.jobs[name] for name in jobs if name in world.jobs and world.jobs[name].current]
    return {name for job in current for name in job.outputs}


def usual_tasks(job):
    ended = by_ending(job.runs)
    model = [run for run in ended if run.completed and not run.skipped] or ended
    return [task.job for task in model[-1].tasks] if model else []


def own_starts(world, cause):
    """What it always holds up, but for the tasks that never started; and what it holds up for want of a write."""
    run = cause.run
    job, line = run.job if run else cause.subject, run.workflow_line if run else []
    always = outputs(world, [job]) | cause.outputs
    if cause.kind == "failed":
        failures = own_failures(world.jobs[job].runs)
        always, is_general = failed_outputs([each for each in failures if is_own(each)])
        always |= outputs(world, [job] * is_general + [one.job for each in failures for one in followers(each)])
        always |= tables_tested(run, world.jobs[job].inputs, world.jobs[job].outputs)
        always |= outputs(world, [part.job for part in run.tasks if holds_open(part, run) and whole_of(part) is run])
    unfinished = outputs(world, [each.job for each in line[1:] if not each.completed])
    tasks = set() if cause.kind == "quality" else outputs(world, usual_tasks(world.jobs[job]))
    began = min((each.first_seen_at for each in line), default=cause.since)
    return always, {name for name in unfinished | tasks if waits(world, name, began)}


def starts(world, cause):
    run = cause.run
    if cause.kind == "late" or (cause.kind == "quality" and not (run and run.state == "FAILED")):
        return set(cause.outputs)
    unstarted = [task for each in (run.workflow_line if run else []) for task in never_started(each)]
    return set().union(*own_starts(world, cause), outputs(world, unstarted))
