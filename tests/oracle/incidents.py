"""The open incidents: one for each cause."""

import re
from datetime import timedelta
from itertools import takewhile
from typing import NamedTuple

from tests.oracle.compare import Opaque, key_of
from tests.oracle.datasets import is_dropped, is_retired, lateness
from tests.oracle.events import dig, named, named_all
from tests.oracle.failures import (
    DATED,
    comes_after,
    fellows,
    flows,
    in_backfill,
    is_success,
    leader_of,
    own_failure,
    own_failures,
)
from tests.oracle.held_up import delayed, held_up
from tests.oracle.journals import diverged_at
from tests.oracle.lateness import due_after
from tests.oracle.policies import LEVELS, duration
from tests.oracle.quality import current_tests, failing_together, is_serious
from tests.oracle.redoing import is_redone, tables_failed_by

OF_DATASETS = ("at_risk", "late", "quality")


class Cause(NamedTuple):
    kind: str
    subject: tuple | str
    since: object
    run: object = None
    discarded_run_id: str | None = None
    outputs: frozenset = frozenset()


def causes(world):
    found = [cause for name in world.writes if (cause := quality(world, name))]
    for job in world.jobs.values():
        found += filter(None, [failed(job), silent(job), slow(job), missed(job)] if job.current else [])
    found += first_late(world, found)
    return found + [Cause("diverged", execution, at) for execution, at in diverged_at(world.events).items()]


def quality(world, dataset):
    tests = [test for test in current_tests(world, dataset) if is_serious(test.result)]
    if not tests or is_dropped(world, dataset) or is_retired(world, dataset):
        return None
    last = max(tests, key=lambda test: (test.result["at"], test.run_id or ""))
    led = [group for test in tests if (group := failing_together(world, dataset, test))[0] == dataset]
    since, others = min(test.failing_since for test in tests), frozenset().union(*led) - {dataset}
    return Cause("quality", dataset, since, world.runs.get(last.run_id), last.run_id, others) if led else None


def others_under(run):
    """The tasks of other jobs that it may be waiting for, which are not below one that completed."""

    def is_awaited(task):
        return not any(each.completed for each in takewhile(lambda each: each not in run.twins, task.line))

    return [task for task in run.tasks if task.job != run.job and is_awaited(task)]


def failed(job):
    if not (failure := own_failure(job.runs)):
        return None
    run = job.world.runs[failure["run_id"]]
    tables = [
        name for name in tables_failed_by(run) if not (is_dropped(job.world, name) or is_retired(job.world, name))
    ]
    if run.map_index is not None or any(other.completed and other.end > run.first_seen_at for other in job.runs):
        all_fail = all(any(is_serious(one.result) for one in current_tests(job.world, name)) for name in tables)
        tables = tables if all_fail else []
    if tables and not any(map(leader_of, own_failures(job.runs))):
        return None
    return Cause("failed", job.name, failure["since"], run)


def overtaken(run):
    later = [other for other in run.world.runs_of[run.job] if other.first_seen_at > run.first_seen_at]
    ended = [other for other in later if other.ended_at and other not in run.siblings and not other.skipped]
    ended = [other for other in ended if other.completed or other.state == "FAILED" or other.flowed_at]
    written = {name for other in run.world.runs_of[run.job] if other.claims_at for name in other.outputs}
    awaited = {name for name in written & run.outputs.keys() if not re.search(DATED, name[1])}
    is_followed = ended and all(any(name in one.outputs or not one.outputs for one in ended) for name in awaited)
    return run.outcome == "silent" and (is_followed or never_ends(run) or has_successor(run))


def has_successor(run):
    """It is a stream, and one that began about when it stopped is flowing."""
    began_after = max(run.first_seen_at, run.updated_at - timedelta(minutes=10))
    later = [other for other in run.world.runs_of[run.job] if other.first_seen_at > began_after]
    return run.long_lived and any(flows(other) or other.outcome == "overridden" for other in later)


def never_ends(run):
    """It is a Spark application that ran a query, and none of its job's several runs has sent an ending."""
    runs, ran_a_query = run.world.runs_of[run.job], any(event.parent[0] == run.id for event in run.namings)
    is_application = run.is_spark and not (run.is_query or run.is_shared_cluster)
    return is_application and ran_a_query and len(runs) > 1 and not any(one.ended_at for one in runs)


def hangs(run):
    return run.outcome == "silent" and not overtaken(run)


def is_superseded(run):
    return bool(run.outputs or run.world.jobs[run.job].outputs) and is_redone(run, is_success, comes_after)


def is_within_a_silent_query(run):
    """An earlier query of its application hangs too, and names all of its outputs, as a CREATE TABLE AS does."""

    def sent(one):
        return {mention.name for event in one.events for mention in event.mentions if mention.side == "outputs"}

    earlier = [one for one in run.siblings if one.parent_id == run.parent_id and one.first_seen_at < run.first_seen_at]
    around = [one for one in earlier if one.is_query and one.job != run.job and set() < sent(run) <= sent(one)]
    standing = [one for one in around if hangs(one) and run.world.jobs[one.job].current and not is_superseded(one)]
    return run.is_query and any(not one.hidden for one in standing)


def silent(job):
    runs = [run for run in job.runs if hangs(run) and not any(task.outcome == "silent" for task in others_under(run))]
    runs = [run for run in runs if not run.is_statement or run.is_task or run.outputs or len(job.runs) > 1]
    runs = [run for run in runs if not (is_superseded(run) or is_within_a_silent_query(run))]
    oldest = min(runs, key=lambda run: (run.troubled_since, run.id), default=None)
    outputs = frozenset(name for run in runs for name in run.outputs)
    return oldest and Cause("silent", job.name, oldest.troubled_since, oldest, outputs=outputs)


def slow(job):
    if not (allowed := job.world.labels.job_policy(job.name, "max_duration")):
        return None
    running = [run for run in job.runs if run.outcome in ("running", "silent") and not (run.hidden or overtaken(run))]
    first = min(running, key=lambda run: (run.started_at, run.id), default=None)
    deadline = first and first.started_at + duration(allowed)
    return Cause("slow", job.name, deadline, first) if first and deadline <= job.world.now else None


def last_start(runs):
    """A workflow's backfill answers only for the ticks up to its period. No tick before the first run is missed."""
    workflows = [run for run in runs if run.period and not (run.is_task or run.hidden)]
    recent = sorted(runs, key=lambda run: (run.first_seen_at, run.id))[-20:]
    furthest = sorted(workflows, key=lambda run: (run.period, run.first_seen_at, run.id))[-1:]
    times = [
        min(run.period, run.first_seen_at) if run in workflows and in_backfill(run) else run.first_seen_at
        for run in recent + furthest
    ]
    return max(min(run.first_seen_at for run in runs), *times)


def missed(job):
    rule = {key: job.world.labels.job_policy(job.name, key) for key in ("cron", "grace")}
    own, *above = (job.world.labels.job_rule(each, "cron") for each in job.world.labels.line(job.name))
    if not rule["cron"] or any(each is own for each in above):
        return None
    rule["timezone"] = own.get("timezone")
    last = last_start(job.runs) if job.runs else job.job_events[-1].at
    deadline = due_after({key: value for key, value in rule.items() if value}, last) + duration(rule["grace"] or "10m")
    return Cause("missed", job.name, deadline) if deadline <= job.world.now else None


def late_level(world, dataset):
    level = dig(lateness(world, dataset), "level")
    return level if level in LEVELS else None


def unexplained(world, others):
    """Each late dataset that these leave, as the incident that it would be."""
    explained = {name for cause in others for name in covered(world, cause)}
    late = [name for name in world.writes if name not in explained and late_level(world, name)]
    return [Cause("late", name, lateness(world, name)["due_at"]) for name in late]


def first_late(world, others):
    """Takes one that nothing left holds up, or only what it holds up in turn, until all are explained."""
    left, chosen = {cause.subject: cause for cause in unexplained(world, others)}, []
    holds = {name: covered(world, cause) for name, cause in left.items()}
    while left:
        reach = {name: holds[name] & left.keys() for name in left}
        for through in left:
            for name in left:
                reach[name] |= reach[through] if through in reach[name] else set()
        free = [name for name in left if all(other in reach[name] for other in left if name in reach[other])]
        chosen.append(left[first := min(free, key=lambda name: (left[name].since, name))])
        left = {name: cause for name, cause in left.items() if name not in holds[first]}
    return chosen


def covered(world, cause):
    return delayed(world, cause) | ({cause.subject} if cause.kind in OF_DATASETS else set())


def subject_key(kind, subject):
    """The key of the view of what it is about."""
    return key_of("journal" if kind == "diverged" else "dataset" if kind in OF_DATASETS else "job", subject)


def incident_view(world, cause, views):
    held = held_up(world, cause)
    late = {name: level for name in covered(world, cause) if (level := late_level(world, name))}
    subject = {"execution": cause.subject} if cause.kind == "diverged" else named(cause.subject)
    labels = {label: views[subject_key(cause.kind, subject)].get(label, []) for label in ("owners", "tags")}
    if cause.kind == "quality" and cause.run and (cause.run.state == "FAILED" or not labels["owners"]):
        labels["owners"] = list(dict.fromkeys([*labels["owners"], *world.labels.of_job(cause.run.job)["owners"]]))
    for name in sorted(cause.outputs) if cause.kind == "quality" else []:
        owners = views[subject_key("quality", named(name))]["owners"]
        labels["owners"] = list(dict.fromkeys([*labels["owners"], *owners]))
    for fellow in fellows(cause.run) if cause.kind == "failed" else []:
        labels["owners"] = list(dict.fromkeys([*labels["owners"], *world.labels.of_job(fellow.job)["owners"]]))
    return {
        "id": Opaque(("incident", cause.kind, cause.subject, cause.since)),
        "kind": cause.kind,
        "subject": dict.fromkeys(["namespace", "name", "run_id", "execution"]) | subject,
        "since": cause.since,
        "run_id": cause.run.id if cause.run else cause.discarded_run_id,
        **labels,
        "level": max(late.values(), key=LEVELS.index, default=None),
        "holds_up": named_all(held),
        "holds_up_total": len(held),
        "late": named_all(late),
        "late_total": len(late),
        "deadline": None,
        "at_risk": [],
        **dict.fromkeys(("acknowledged_at", "acknowledged_by", "assignee")),
    }
