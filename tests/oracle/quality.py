"""The results of a dataset's tests."""

import re
from typing import NamedTuple

from tests.oracle.events import DELETED, dig, named

FACETS = ("dataQualityAssertions", "greatExpectations_assertions")


def assertions_in(mention):
    for test in dig(mention.facets, "run_tests", "tests") or []:
        result = {"name": test["name"], "success": {"pass": True, "fail": False}.get(test["status"]), "at": mention.at}
        yield (
            result
            | {"column": None, "severity": test.get("severity")}
            | {key: test.get(key) if test["status"] == "fail" else None for key in ("expected", "actual")}
            | {"job": named(mention.job), "named": True, "wanted": test.get("expected")}
        )
    for assertion in [each for facet in FACETS for each in dig(mention.facets, facet, "assertions") or []]:
        no_result = mention.aborted or (mention.sends_actual and assertion.get("actual") is None)
        success = None if mention.by_dbt and not assertion["success"] and no_result else assertion["success"]
        figures = {key: assertion.get(key) if success is False else None for key in ("expected", "actual")}
        yield {
            "name": assertion.get("name") or assertion.get("assertion") or assertion["expectationType"],
            "job": named(mention.job),
            "column": assertion.get("column"),
            "severity": assertion.get("severity"),
            "success": success,
            **{key: text and text[:200] for key, text in figures.items()},
            "at": mention.at,
            "named": bool(assertion.get("name")),
            "wanted": assertion.get("expected"),
        }


class Test(NamedTuple):
    result: dict
    report: object
    """The mention that last reported it, with a result or without."""
    run_id: str | None
    """The run that gave the result."""
    failing_since: object
    source: object
    """The mention that gave the result."""
    wanted: object
    """The value that the test expected, whether or not it failed."""


def is_serious(result):
    return result["success"] is False and (result.get("severity") or "").lower() not in ("warn", "warning")


def reported(mentions):
    tests = {}
    for mention in mentions:
        for result in assertions_in(mention):
            column = "" if result.pop("named") else result["column"] or ""
            wanted = result.pop("wanted")
            before = tests.get(key := (result["name"], "dbt" if mention.by_dbt else mention.job, column))
            if result["success"] is None and before and before.result["success"] is not None:
                tests[key] = before._replace(report=mention)
            else:
                since = (before and before.failing_since) or (mention.at if is_serious(result) else None)
                since = since if result["success"] is False else None
                tests[key] = Test(result, mention, mention.run_id, since, mention, wanted)
        if any(mention.facets.get(facet) is DELETED for facet in FACETS):
            tests = {}
    return list(tests.values())


def first_reports(world, dataset):
    """Job -> when it first reported an assertion."""
    tested = [mention for mention in world.mentions_of[dataset] if mention.job and any(assertions_in(mention))]
    return {mention.job: mention.at for mention in reversed(tested)}


def is_same_task(job, other):
    return job[1].split(".")[-1] == other[1].split(".")[-1]


def is_known_to_differ(world, *tests):
    from tests.oracle.writes import sql_of

    queries = [re.sub(r"20\d\d-\d\d-\d\d(T[\d:]+)?|--.*", "", sql_of(world, test.source)).split() for test in tests]
    values = [test.wanted for test in tests]
    return any(first and second and first != second for first, second in (queries, values))


def takes_over(world, dataset, new, old):
    """Another job has since run the same test."""
    later, earlier = new.result, old.result
    if not (later["job"] and earlier["job"]) or later["success"] is None or later["at"] <= earlier["at"]:
        return False
    job, former = tuple(later["job"].values()), tuple(earlier["job"].values())
    is_successor = first_reports(world, dataset)[job] > earlier["at"] and is_same_task(job, former)
    is_successor = is_successor and not is_known_to_differ(world, old, new)
    is_alike = (later["name"], later["column"]) == (earlier["name"], earlier["column"])
    return is_alike and (new.report.by_dbt or old.report.by_dbt or is_successor)


def current_tests(world, dataset):
    builds = [
        run.end
        for run in world.runs.values()
        if dataset in run.outputs and any(event.in_build for event in run.events)
        if run.completed and run.parent and run.parent.ended_at
    ]
    tests = reported(world.mentions_of[dataset])
    tests = [test for test in tests if not any(takes_over(world, dataset, other, test) for other in tests)]
    return [test for test in tests if not (test.report.by_dbt and any(at > test.report.at for at in builds))]


def failing_together(world, dataset, test):
    """The tables that still have this result of a `test` facet, which says nothing of which input is wrong."""
    from tests.oracle.datasets import is_dropped, is_retired

    def has_it(name):
        tests = [one for one in current_tests(world, name) if "run_tests" in one.source.facets]
        return any((one.run_id, one.result) == (test.run_id, test.result) for one in tests)

    run = world.runs.get(test.run_id) if "run_tests" in test.source.facets else None
    others = [name for name in (run.inputs if run else ()) if not (is_dropped(world, name) or is_retired(world, name))]
    return sorted({dataset, *filter(has_it, others)})


def quality(world, dataset):
    results = [test.result for test in current_tests(world, dataset)]
    return sorted(results, key=lambda each: (each["name"], list((each["job"] or {}).values()), each["column"] or ""))
