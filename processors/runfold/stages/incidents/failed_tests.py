"""Finding when an assertion began to fail. A dataset's fact has only its latest result, so the rest is kept here.

A pass may arrive late and fall between any two failures, so every failure is stored as a fact of its own.
"""

from collections.abc import Collection
from typing import NamedTuple

from runfold.config.policies import Policies
from runfold.engine.merging import unite
from runfold.engine.reading import Reader, together
from runfold.engine.tables import Entries, FactTable
from runfold.names import SEPARATOR, escape, short_digest, unescape
from runfold.stages.datasets.many_names import status_fact
from runfold.stages.datasets.quality import IGNORED_TESTERS, current_results_by_key, joined_result, key_of_test
from runfold.stages.incidents import keys
from runfold.stages.names.aliases import all_names
from runfold.stages.names.arrival import Arrival
from runfold.stages.names.dataset_facts import (
    DATASET_FACTS,
    PARTITION_TESTS,
    DatasetFact,
    combined_fact,
    is_serious,
    partition_key,
)
from runfold.stages.runs import keys as run_keys
from runfold.stages.runs.table import sortable

# An entry in a dataset's index joins the digest of the assertion's name, the time, the digest of the assertion's key,
# and the run's id.
# An entry in a run's index ends with the dataset instead of the run's id.
_KEY, _RUN = slice(27, 39), slice(39, None)
_OF_PARTITIONS = "/"


class FailureKey(NamedTuple):
    run_id: str
    """The run that reported the failure, or an empty string if no run did."""
    entry: str
    dataset: str


def parse_failure_key(key: str) -> FailureKey:
    run, entry, dataset = key.split(SEPARATOR, 2)
    return FailureKey(unescape(run), entry, dataset)


def _entries(key: str, at: int) -> Entries:
    run_id, entry, dataset = parse_failure_key(key)
    entries = {(keys.FAILED_TESTS + dataset, entry + run_id): 0, (keys.FAILED_TESTS_BY_TIME, key): at}
    if run_id:
        entries[keys.FAILED_TESTS_OF_RUN + run_id, entry + dataset] = 0
        entries[run_keys.DETAILS, FAILED_TESTS.name + SEPARATOR + key] = 0
    return entries


FAILED_TESTS = FactTable("failed-test", int, _entries, merge=min)
"""The time of each failure that is more than a warning.

The key holds the event's own timestamp, which is later than the stored time if the timestamp was in the future.
"""

PASSED_TESTS = FactTable[dict[str, int]](
    "passed-tests",
    dict[str, int],
    merge=lambda a, b: unite(a, b, max),
    recurs=True,
)
"""For each dataset name, the time when each assertion last passed, keyed by the digest of the assertion's key.

A pass on only some partitions has `_OF_PARTITIONS` after its digest.
"""


def _last_passed(passes: Collection[dict[str, int]], digests: Collection[str]) -> int:
    """Give the time of an assertion's last pass, whether on some partitions or on the whole dataset, or else 0."""
    times = (passed.get(one + mark, 0) for passed in passes for one in digests for mark in ("", _OF_PARTITIONS))
    return max(times, default=0)


def _digests_by_test(fact: DatasetFact, policies: Policies, ignored: Collection[str]) -> dict[str, set[str]]:
    """Give the digests of the keys under which each test's results were sent."""
    sent_as: dict[str, set[str]] = {}
    for key, (_, result) in (fact.assertions or {}).items():
        test, joined = joined_result(key, result, policies)
        if joined.job not in ignored:
            sent_as.setdefault(test, set()).add(short_digest(key))
    return sent_as


def read_test_results(arrival: Arrival) -> None:
    if not arrival.meaning.tally.details:  # Each assertion counts as a detail, and most events have none.
        return
    tested = [(name, one) for table, name, one in arrival.facts if table is DATASET_FACTS and one.assertions]
    for dataset, fact in tested:
        results, mark = fact.assertions, _OF_PARTITIONS if fact.partitioned else ""
        if passed := {short_digest(key) + mark: at for key, (at, result) in results.items() if result.failed is False}:
            arrival.facts.append((PASSED_TESTS, dataset, passed))
        for key, (at, result) in results.items():
            if is_serious(result):
                entry = short_digest(result.name) + sortable(at) + short_digest(key)
                arrival.facts.append((FAILED_TESTS, SEPARATOR.join([escape(arrival.run_id), entry, dataset]), at))


async def datasets_failed_by(read: Reader, run_id: str) -> set[str]:
    """List the datasets on which a run reported a failing assertion, by the names that the run gave."""
    return {entry[_RUN] for entry in await read.members(keys.FAILED_TESTS_OF_RUN + run_id)}


async def last_pass(read: Reader, dataset: str, failure: FailureKey) -> int:
    """Give the time when the assertion of this failure last passed, or 0 if it never has."""
    passes = (await read.many(PASSED_TESTS, await all_names(read, dataset))).values()
    fact, ignored = await status_fact(read, dataset), await IGNORED_TESTERS.get(read, dataset) or ()
    results = [(key, result) for key, (_, result) in (fact.assertions or {}).items() if result.job not in ignored]
    tests, own = {short_digest(key): key_of_test(key, result) for key, result in results}, failure.entry[_KEY]
    sent_as = {own, *(one for one, test in tests.items() if test == tests.get(own))}
    return _last_passed(passes, sent_as)


async def failed_by_partition(
    read: Reader, policies: Policies, dataset: str, ignored: Collection[str], partition: str
) -> set[str]:
    """Find the keys of the tests that last failed on a partition, and have not passed on the whole dataset since."""
    names = await all_names(read, dataset)
    found = (await read.many(PARTITION_TESTS, [partition_key(name, partition) for name in names])).values()
    if not any(has_failed for verdicts in found for _, has_failed in verdicts.values()):
        return set()
    fact, passes = await combined_fact(read, names), (await read.many(PASSED_TESTS, names)).values()
    deleted = [(fact.assertions_deleted[0], False)] if fact.assertions_deleted else []

    def is_failed(digests: set[str]) -> bool:
        own = [verdicts[one] for verdicts in found for one in digests if one in verdicts]
        of_whole = [(passed[one], False) for passed in passes for one in digests if one in passed]
        return bool(own) and max([*own, *of_whole, *deleted])[1]

    return {test for test, digests in _digests_by_test(fact, policies, ignored).items() if is_failed(digests)}


async def failing_since(
    read: Reader, policies: Policies, dataset: str, built_at: int | None, after: int = 0
) -> tuple[int, str | None] | None:
    """Say since when a dataset has been failing, and which run reported its latest failure.

    Each failing assertion counts from its first failure after its last pass. Failures up to `after` are left out.
    Return None if that leaves only warnings.
    """
    fact = await status_fact(read, dataset)
    ignored = (await IGNORED_TESTERS.get(read, dataset) if policies.ignore else None) or ()
    results = current_results_by_key(fact, built_at, policies, ignored)
    failing = {key: (at, result) for key, (at, result) in results.items() if is_serious(result) and at > after}
    if not failing:
        return None
    names = await all_names(read, dataset)
    passes = (await read.many(PASSED_TESTS, names)).values()
    sent_as = _digests_by_test(fact, policies, ignored)

    async def first(name: str, key: str, not_before: int) -> tuple[int, str]:
        """Find an assertion's first failure from this time on, under one name, and the run that reported it."""
        latest_at, result = failing[key]
        prefix = short_digest(result.name)
        start, size = prefix + sortable(not_before), 4
        while page := await read.members(keys.FAILED_TESTS + name, prefix, start, size):
            if entry := next((entry for entry in page if entry[_KEY] in sent_as[key]), None):
                run_id = entry[_RUN]
                at = await read.get(FAILED_TESTS, SEPARATOR.join([escape(run_id), entry.removesuffix(run_id), name]))
                return at or latest_at, run_id
            start, size = page[-1] + "\x00", size * 4
        return latest_at, ""

    def cleared_at(key: str) -> int:
        deleted = fact.assertions_deleted[0] if fact.assertions_deleted else 0
        return max(after, deleted, _last_passed(passes, sent_as[key]))

    firsts = await together(first(name, key, cleared_at(key) + 1) for key in failing for name in names)
    latest_at, latest_key = max((at, key) for key, (at, _) in failing.items())
    reports = await together(first(name, latest_key, latest_at) for name in names)
    run_id = max(run_id if at == latest_at else "" for at, run_id in reports)
    return min(at for at, _ in (*firsts, *failing.values())), run_id or None
