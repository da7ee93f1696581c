"""Which assertion results still speak for a dataset."""

from runfold.engine.reading import Reader
from runfold.features.datasets.facts import Assertion, DatasetFact
from runfold.features.freshness import keys as freshness_keys
from runfold.features.freshness.summaries import names_with
from runfold.features.runs.family import load_run
from runfold.names import SEPARATOR


async def last_tested_build(read: Reader, dataset: str, fact: DatasetFact) -> int | None:
    """When a build that has since ended, and so reported every test, last made the dataset."""
    if not any(result.lapses for _, result in (fact.assertions or {}).values()):
        return None
    times = []
    for name in await names_with(read, dataset, freshness_keys.NAMES_WITH_BUILDS):
        async for at, run_id in read.descending(freshness_keys.BUILDS + name):
            run = await load_run(read, run_id)
            if (build := await load_run(read, run.task_of if run else None)) is not None and build.ended_at is not None:
                times.append(at)
                break
    return max(times, default=None)


def current_results(fact: DatasetFact, built_at: int | None) -> list[tuple[int, Assertion]]:
    results, not_run, deleted = fact.assertions or {}, fact.not_run or {}, fact.assertions_deleted
    # A result from format 1 has no job, so any later one of its name takes its place.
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
    return [results[key] for *_, key in ordered if stands(key, *results[key])]


def failing_names(fact: DatasetFact, built_at: int | None) -> tuple[str, ...]:
    if not fact.assertions:
        return ()
    return tuple(sorted({result.name for _, result in current_results(fact, built_at) if result.failed}))
