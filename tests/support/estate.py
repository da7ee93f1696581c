"""Events for small estates of jobs and tables. Times are minutes after `MIDNIGHT`."""

from tests.support.folding import named, run_event


def ran(job, at, reads=(), writes=(), end="COMPLETE", **more):
    """One event, of a run whose id is `job@at`."""
    return run_event(f"{job}@{at}", end, at, job, reads, writes, **more)


def chain(at=0):
    """load -> raw -> clean -> orders -> report -> revenue."""
    return [
        ran("load", at, [], ["raw"], job_facets=owned_by("ingest")),
        ran("clean", at + 1, ["raw"], ["orders"]),
        ran("report", at + 2, ["orders"], [named("revenue", facets=owned_by("finance"))]),
    ]


def owned_by(owner):
    return {"ownership": {"owners": [{"name": owner}]}}


def saying(name, change):
    return {"facets": {"lifecycleStateChange": {"lifecycleStateChange": change}}} | named(name)


def view(name):
    return named(name, facets={"datasetType": {"datasetType": "VIEW"}})


def part(name, partition, side="output"):
    condition = {"type": "partition", "partitions": [{"identifier": partition}]}
    return named(name, **{f"{side}Facets": {"subset": {f"{side}Condition": condition}}})


def asserted(name, at, success, severity="error"):
    results = {"assertions": [{"name": "unique_id", "success": success, "severity": severity}]}
    return ran("test", at, [named(name, facets={"dataQualityAssertions": results})])


def due_hourly(*names, more=""):
    return "".join(f'[[dataset]]\nname = "{name}"\nmax_age = "1h"\n{more}\n' for name in names)


def built(name, at, exposures=(), project="shop", release="1.52.0"):
    """A dbt model's COMPLETE, as openlineage-dbt sends it."""
    declared = [
        {"unique_id": f"exposure.{project}.{one}", "name": one, "type": "dashboard", "url": f"https://u:pw@bi/{one}"}
        for one in exposures
    ]
    event = ran(
        f"{project}.{name}",
        at,
        writes=[named(name, facets={"dbt_exposures": {"exposures": declared}} if declared else {})],
        facets={"dbt_run": {"invocation_id": "i", "project_name": project}},
        job_facets={"jobType": {"processingType": "BATCH", "integration": "DBT", "jobType": "MODEL"}},
    )
    return event | {"producer": f"https://github.com/OpenLineage/OpenLineage/tree/{release}/integration/dbt"}


def dbt_test(job, at, reads, end="FAIL", **facets):
    """As openlineage-dbt sends it without structured logs."""
    job_type = {"jobType": {"processingType": "BATCH", "integration": "DBT", "jobType": "TEST"}}
    event = ran(job, at, reads, end=end, facets=facets, job_facets=job_type)
    return event | {"producer": "https://github.com/OpenLineage/OpenLineage/tree/1.54.0/integration/dbt"}


def with_result(name, success, actual=None):
    result = {"name": "balances", "success": success, "actual": actual}
    return named(name, facets={"dataQualityAssertions": {"assertions": [result]}})
