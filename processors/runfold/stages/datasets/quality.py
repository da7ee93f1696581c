"""Deciding which assertion results still apply to a dataset."""

from collections.abc import Collection, Sequence

from msgspec.structs import replace

from runfold.config.policies import Policies
from runfold.engine.reading import Reader, together
from runfold.engine.signals import Summary
from runfold.names import SEPARATOR, short_digest, split
from runfold.stages.datasets import keys as freshness_keys
from runfold.stages.datasets.many_names import names_with
from runfold.stages.datasets.status import DATASET_STATUS, DatasetStatus
from runfold.stages.names.dataset_facts import Assertion, DatasetFact, merge_assertions
from runfold.stages.runs import keys as run_keys
from runfold.stages.runs.family import load_run
from runfold.stages.runs.labels import job_is_ignored
from runfold.stages.runs.signals import PROGRESS

Results = dict[str, tuple[int, Assertion]]


def _trusted_testers(status: DatasetStatus) -> tuple[str, ...]:
    """List the testers whose results count even if they are ignored: all of an ignored dataset's, or its writers."""
    if status.ignored or not status.testers:
        return status.testers
    return tuple(job for job in status.testers if any(write.job == job for write in status.standing))


_TRUSTED_TESTERS = Summary("dataset-trusted-testers", DATASET_STATUS, _trusted_testers, absent=())
IGNORED_TESTERS = Summary("dataset-ignored-testers", DATASET_STATUS, lambda status: status.ignored_testers, absent=())


async def ignored_testers(read: Reader, policies: Policies, dataset: str, testers: Sequence[str]) -> tuple[str, ...]:
    """List the testers whose results do not count for a dataset, because a policy ignores them."""
    if not (policies.ignore and testers):
        return ()
    found = zip(testers, await together(job_is_ignored(read, policies, job) for job in testers), strict=True)
    if not (ignored := [job for job, is_ignored in found if is_ignored]):
        return ()
    trusted = await _TRUSTED_TESTERS.get(read, dataset) or ()
    return tuple(job for job in ignored if job not in trusted)


def has_tests_that_lapse(fact: DatasetFact) -> bool:
    return fact.assertions is not None and any(result.lapses for _, result in fact.assertions.values())


async def last_tested_build(read: Reader, dataset: str) -> int | None:
    """Find when the dataset was last made by a build that has ended, and has therefore reported all of its tests."""
    times = []
    for name in await names_with(read, dataset, freshness_keys.NAMES_WITH_BUILDS):
        async for at, run_id in read.descending(run_keys.BUILDS + name):
            run = await load_run(read, run_id)
            if (build := await load_run(read, run.task_of if run else None)) is not None and build.ended_at is not None:
                times.append(at)
                break
            if run is not None and run.task_of is not None:
                PROGRESS.watch(read, run.task_of)
    return max(times, default=None)


def key_of_test(key: str, result: Assertion) -> str:
    """Take the job out of a result's stored key, if the result lapses. All jobs that report it run one test."""
    return key.removesuffix(SEPARATOR + short_digest(result.job or "")) if result.lapses else key


def joined_result(key: str, result: Assertion, policies: Policies) -> tuple[str, Assertion]:
    """Give the key of the test that a stored result is for, and the result under its job's joined name."""
    key = key_of_test(key, result)
    if result.job and (job := policies.job_joins.name_for(result.job)) != result.job:
        result = replace(result, job=job)
        if not result.lapses:
            key = key.rpartition(SEPARATOR)[0] + SEPARATOR + short_digest(job)
    return key, result


def _by_test(results: Results, policies: Policies, ignored: Collection[str]) -> Results:
    """Keep the latest result of each test, leaving out the results of the `ignored` jobs."""
    joined: Results = {}
    for sent_as, (at, sent) in results.items():
        key, result = joined_result(sent_as, sent, policies)
        if result.job not in ignored:
            joined[key] = merge_assertions(joined[key], (at, result)) if key in joined else (at, result)
    return joined


def last_skips(fact: DatasetFact, policies: Policies, ignored: Collection[str]) -> dict[str, int]:
    """Say when each test was last reported as not having run, leaving out the reports of the `ignored` jobs."""
    skips, results = dict[str, int](), fact.assertions or {}
    for key, at in (fact.not_run or {}).items():
        test, result = joined_result(key, results[key][1], policies) if key in results else (key, None)
        if result is None or result.job not in ignored:
            skips[test] = max(at, skips.get(test, at))
    return skips


def first_reports(fact: DatasetFact, policies: Policies) -> dict[str, int]:
    """Say when each job that has tested a dataset first did so."""
    firsts: dict[str, int] = {}
    if fact.assertions:
        # A store that was upgraded knows only the latest results.
        latest = ((result.job, at) for at, result in fact.assertions.values())
        for sent_as, at in (*(fact.testers or {}).items(), *latest):
            if sent_as:
                job = policies.job_joins.name_for(sent_as)
                firsts[job] = min(at, firsts.get(job, at))
    return firsts


def _taken_over(results: Results, firsts: dict[str, int]) -> set[str]:
    """Find the keys of the results whose test has since been run by another job.

    Two jobs may give different tests one name. So they are taken to run the same test only if a producer names each
    test uniquely, or if the second job looks like the first under a new name. It then began testing after the first
    stopped, is the same task of another workflow, and is not known to run other SQL or to expect another value.
    """
    alike: dict[tuple[str, str | None], list[tuple[int, Assertion]]] = {}
    for at, result in results.values():
        if result.job and result.failed is not None:
            alike.setdefault((result.name, result.column), []).append((at, result))

    def is_same_test(at: int, old: Assertion, new: Assertion) -> bool:
        if not (old.job and new.job):
            return False
        if old.lapses or new.lapses:
            return True
        differs = any(a and b and a != b for a, b in zip(old.definition, new.definition, strict=False))
        return firsts[new.job] > at and is_same_task(old.job, new.job) and not differs

    return {
        key
        for key, (at, old) in results.items()
        if any(later > at and is_same_test(at, old, new) for later, new in alike.get((old.name, old.column), ()))
    }


def is_same_task(job: str, other: str) -> bool:
    """Tell whether two jobs' names differ only in their namespace and their workflow, as after a rename."""
    first, second = (split(one)[1].rpartition(".")[2] for one in (job, other))
    return first == second


def current_results(fact: DatasetFact, status: DatasetStatus, policies: Policies) -> list[tuple[int, Assertion]]:
    return list(current_results_by_key(fact, status.built_at, policies, status.ignored_testers).values())


def current_results_by_key(
    fact: DatasetFact, built_at: int | None, policies: Policies, ignored: Collection[str]
) -> Results:
    results = _by_test(fact.assertions or {}, policies, ignored)
    not_run, deleted = last_skips(fact, policies, ignored), fact.assertions_deleted
    taken_over = _taken_over(results, firsts) if len(firsts := first_reports(fact, policies)) > 1 else set()
    # A result from format 1 has no job, so any later result with the same name replaces it.
    latest: dict[tuple[str, ...], int] = {}
    for at, result in results.values():
        if result.job is not None and result.failed is not None:
            for name in ((result.name,), (result.name, result.column or "")):
                latest[name] = max(at, latest.get(name, at))

    def stands(key: str, at: int, result: Assertion) -> bool:
        name = (result.name, result.column or "") if SEPARATOR in key else (result.name,)
        if (deleted is not None and at <= deleted[0]) or (result.job is None and latest.get(name, at) > at):
            return False
        return not result.lapses or built_at is None or max(at, not_run.get(key, at)) >= built_at

    ordered = sorted((result.name, result.job or "", result.column or "", key) for key, (_, result) in results.items())
    return {key: results[key] for *_, key in ordered if key not in taken_over and stands(key, *results[key])}


def failing_names(
    fact: DatasetFact, built_at: int | None, policies: Policies, ignored: Collection[str]
) -> tuple[str, ...]:
    if not fact.assertions:
        return ()
    results = current_results_by_key(fact, built_at, policies, ignored).values()
    return tuple(sorted({result.name for _, result in results if result.failed}))
