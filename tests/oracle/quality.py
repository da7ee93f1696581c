"""The results of a dataset's tests."""

from tests.oracle.events import DELETED, dig, named

FACETS = ("dataQualityAssertions", "greatExpectations_assertions")


def assertions_in(mention):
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
        }


def reported(mentions):
    """Each test's result, with the mention that last reported the test."""
    results = {}
    for mention in mentions:
        for result in assertions_in(mention):
            column = "" if result.pop("named") else result["column"] or ""
            key = (result["name"], "dbt" if mention.by_dbt else mention.job, column)
            if result["success"] is None and key in results and results[key][0]["success"] is not None:
                result = results[key][0]
            results[key] = (result, mention)
        if any(mention.facets.get(facet) is DELETED for facet in FACETS):
            results = {}
    return list(results.values())


def quality(world, dataset):
    builds = [
        run.end
        for run in world.runs.values()
        if dataset in run.outputs and any(event.in_build for event in run.events)
        if run.completed and run.parent and run.parent.ended_at
    ]
    results = [
        result
        for result, report in reported(world.mentions_of[dataset])
        if not (report.by_dbt and any(at > report.at for at in builds))
    ]
    return sorted(results, key=lambda each: (each["name"], list((each["job"] or {}).values()), each["column"] or ""))
