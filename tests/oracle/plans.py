"""Plans. A step is (job, dataset, partition), and a need is the (dataset, partition) that a step reads."""

from collections import defaultdict

from tests.oracle.compare import Steps
from tests.oracle.datasets import is_dropped, is_retired, lateness, truncated_at
from tests.oracle.events import dig, named
from tests.oracle.failures import (
    comes_after,
    failed_outputs,
    followers,
    has_failed,
    is_open,
    is_own,
    is_success,
    leader_of,
    own_failures,
    whole_of,
)
from tests.oracle.freshness import partition_ids, read_by, shown_by, upstream
from tests.oracle.held_up import never_started, outputs, own_starts
from tests.oracle.quality import current_tests, failing_together, is_same_task, is_serious
from tests.oracle.redoing import is_redone
from tests.oracle.runs import newest
from tests.oracle.writes import partitions_of

OF_JOBS = ("failed", "silent", "missed")
CHANGE_NOTHING = {*OF_JOBS, "failing", "late", "not_run", "upstream_planned"}
MAY_BE_NARROWED = {"failed", "late", "never_written", "upstream_planned"}


def present(world, job):
    return world.jobs[job].present_name if job in world.jobs else job


def written_steps(world, dataset, partition):
    """The step, reasons, needs and time of each standing write."""
    for id_ in [None, *partition_ids(world, dataset)] if partition is None else [partition]:
        holding = world.holding(dataset, id_)
        for write in holding.standing:
            if id_ is None and not write.whole:
                continue
            read = [each for name in holding.kept_sources(write) for each in read_by(write, name)]
            others = upstream(world, dataset, read)
            reasons = {
                "code_changed": write.code_changed,
                "partial": write.partial,
                "upstream_behind": any(each.data_causes for each in others),
                "upstream_code_changed": any(each.code_causes for each in others),
                "upstream_data_changed": holding.moved(write),
            }
            step = (present(world, write.job), dataset, id_ if id_ in write.partitions else None)
            needs = {(each.dataset, each.partition) for each in read}
            yield step, {each for each in reasons if reasons[each]}, needs, [write.at]


def stopped_runs(world, job):
    """The runs that never started a job, with the incidents that stopped each."""
    found = defaultdict(list)
    for cause in world.causes:
        if cause.run and (cause.kind in OF_JOBS or (cause.kind == "quality" and cause.run.state == "FAILED")):
            for run in cause.run.workflow_line:
                if job in never_started(run):
                    found[run].append(cause)
    return found


def blocking_steps(world, job):
    for run, causes in stopped_runs(world, job).items():
        for cause in causes:
            is_check = cause.kind == "quality"
            dataset = (
                cause.subject if is_check else min(own_starts(world, cause)[0] or outputs(world, never_started(run)))
            )
            needs = {(name, None) for name in current_sources(world.jobs[cause.run.job], dataset)}
            yield (cause.run.job, dataset, None), {"failing" if is_check else cause.kind}, needs, []


def run_as(world, job):
    """A statement is run by running what sends it."""
    run = newest(world.runs_of.get(job, []))
    return whole.job if run and (whole := whole_of(run)) else job


def has_work_to_redo(job, dataset):
    """A leader that has been mended stays open only for its fellows."""
    failures = [run for run in job.runs if has_failed(run) and is_open(run) and (is_own(run) or not followers(run))]
    names, is_general = failed_outputs(failures)
    return is_general or dataset in names


def is_shared(world, cause):
    leads = cause.kind == "failed" and any(map(leader_of, own_failures(world.jobs[cause.subject].runs)))
    return leads and bool(own_starts(world, cause)[0])


def troubles(world, dataset):
    """(job, reason) for each step that is about the dataset as a whole. A check adds the first of its tables."""
    holding = world.holding(dataset)
    producers = [job for job in world.jobs.values() if job.current and dataset in job.outputs]
    loaders = [world.jobs[present(world, write.job)] for write in holding.standing if write.job]
    found = [(job.name, "failed") for job in producers + loaders if job.current and has_work_to_redo(job, dataset)]
    for cause, written in world.job_causes:
        if dataset in written and not is_shared(world, cause):
            found.append((cause.subject, cause.kind))
    if not (is_dropped(world, dataset) or is_retired(world, dataset)):
        for test in [test for test in current_tests(world, dataset) if is_serious(test.result)]:
            job, first = test.result["job"], failing_together(world, dataset, test)[0]
            found.append((present(world, job and tuple(job.values())), "failing", first))
    writer = holding.last and present(world, holding.last.job)
    for job in producers:
        is_renamed = writer and writer != job.name and is_same_task(job.name, writer)
        is_undone = job.not_run and not is_renamed and not is_redone(job.not_run, is_success, comes_after, job)
        found += [(job.name, "not_run")] if stopped_runs(world, job.name) or is_undone else []
    if holding.last:
        if dig(lateness(world, dataset), "level") not in (None, "ok", "unknown"):
            found.append((writer, "late"))
        if truncated_at(world, dataset):
            found.append((writer, "truncated"))
    elif producers and not is_dropped(world, dataset):
        found.append(
            (min(producers, key=lambda job: (not has_work_to_redo(job, dataset), job.name)).name, "never_written")
        )
    return found


def current_sources(job, dataset):
    return job.sources.get(dataset, job.inputs) - {dataset}


def step_under_view(world, dataset):
    tables = {each.dataset for each in shown_by(world.holding(dataset))} - {dataset}
    write = max((world.holding(name).last for name in tables), key=lambda each: (each.at, each.dataset), default=None)
    if not write:
        return []
    job = present(world, write.job)
    inputs = () if write.whole else current_sources(world.jobs[job], write.dataset)
    return [((job, write.dataset, None), {"late"}, {(name, None) for name in inputs}, [])]


def steps_for(world, need):
    """A need of ("blockers", job) is for what stopped the runs that never started that job."""
    dataset, _ = need
    if dataset == "blockers":
        return list(blocking_steps(world, need[1]))
    found = list(written_steps(world, *need))
    given = {step for step, *_ in found}
    for job, reason, *listed_for in troubles(world, dataset):
        step = (job, min(listed_for, default=dataset), None)
        inputs = current_sources(world.jobs[job], dataset) if job in world.jobs and step not in given else ()
        blockers = {("blockers", job)} if reason == "not_run" else set()
        found.append((step, {reason}, {(name, None) for name in inputs} | blockers, []))
        if reason == "late":
            found += step_under_view(world, dataset)
    return found


def plan_view(world, dataset):
    reasons, needs, times, met_by = defaultdict(set), defaultdict(set), defaultdict(list), {}
    waiting = {(dataset, None)}
    while waiting:
        need = waiting.pop()
        found = steps_for(world, need)
        met_by[need] = {step for step, *_ in found}
        for step, its_reasons, its_needs, its_times in found:
            reasons[step] |= its_reasons
            needs[step] |= its_needs
            times[step] += its_times
            waiting |= its_needs - met_by.keys()
    after = {step: {other for need in needs[step] for other in met_by[need]} for step in reasons}

    # These two reasons are only on offer until something calls for them.
    emptied, not_run = ({step for step in after if each in reasons[step]} for each in ("truncated", "not_run"))
    reasons = {step: reasons[step] - {"truncated", "not_run"} for step in after}

    def is_needed(step):
        readers = [other for other in after if step in after[other]]
        read_empty = any(at > truncated_at(world, step[1]) for other in readers for at in times[other])
        return step[1] == dataset or read_empty or any(reasons[other] for other in readers)

    def follow():
        while True:
            if needed := [step for step in emptied if "truncated" not in reasons[step] and is_needed(step)]:
                reasons.update(
                    {step: reasons[step] - {"upstream_planned", "not_run"} | {"truncated"} for step in needed}
                )
            elif dependent := [step for step in after if not reasons[step] and any(map(reasons.get, after[step]))]:
                reasons.update({step: {"upstream_planned"} for step in dependent})
            else:
                return

    follow()
    reasons.update({step: {"not_run"} for step in not_run if not reasons[step]})
    follow()

    reads = defaultdict(set)
    for step in after:
        for need in needs[step] if step[2] is not None else ():
            if any(reasons[each] for each in met_by[need]):
                reads[step[:2]].add(need[1] == step[2])

    # Partitions that only wait for a missing run become one step for their job and dataset.
    rewritten = [step for step in after if reasons[step] - CHANGE_NOTHING]
    whole = {
        step: (*step[:2], None)
        for step in after
        if step[2] is not None and reasons[step] and not any(step == x or reaches(after, step, x) for x in rewritten)
    }
    unmerged, after = after, defaultdict(set)
    for step, earlier in unmerged.items():
        after[whole.get(step, step)] |= {whole.get(each, each) for each in earlier}
    reasons |= {step: reasons.get(step) or {"upstream_planned"} for step in whole.values()}

    def missing(step, through=()):
        """The partitions of failed runs, if the step is needed for nothing else."""
        if step in through or step[2] is not None or times[step] or reasons[step] - MAY_BE_NARROWED:
            return set()
        earlier = [each for each in after[step] if reasons[each]]
        if earlier and reads[step[:2]] != {True}:
            return set()
        parts = [missing(each, (*through, step)) for each in earlier]
        if "failed" in reasons[step]:
            failed = [run for run in world.jobs[step[0]].runs if has_failed(run) and is_open(run)]
            parts += [partitions_of(run.datasets("outputs").get(step[1], [])) for run in failed] or [set()]
        found = set().union(*parts) if all(parts) else set()
        ends_lateness = any((*step[:2], id_) not in unmerged for id_ in found)
        return found if ends_lateness or "late" not in reasons[step] else set()

    # The steps of statements become those of their tasks, and a step has one for each partition that is missing.
    tasks = {
        step: [(run_as(world, step[0]), step[1], id_) for id_ in missing(step) or [step[2]]]
        for step in after
        if reasons[step]
    }
    unmerged, after, given, reasons = after, defaultdict(set), reasons, defaultdict(set)
    for step, earlier in unmerged.items():
        for task in tasks.get(step, [step]):
            after[task] |= {one for each in earlier for one in tasks.get(each, [each])}
            reasons[task] |= given[step]

    steps = {
        step: {"job": named(step[0]), "dataset": named(step[1]), "partition": step[2], "reasons": sorted(reasons[step])}
        for step in after
        if reasons[step]
    }
    order = [(each, step) for step in steps for each in after[step] if each in steps and not reaches(after, each, step)]
    return {"dataset": named(dataset), "steps": Steps(steps, order)}


def reaches(after, start, goal):
    seen, queue = set(), [start]
    while queue:
        fresh = after[queue.pop()] - seen
        seen |= fresh
        queue += fresh
    return goal in seen
