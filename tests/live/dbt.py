"""dbt on DuckDB. Its account is run_results.json and manifest.json."""

import json

from tests.live.account import Account, Step

PACKAGES = ("dbt-core==1.11.17", "dbt-duckdb==1.12.0", "openlineage-dbt==1.54.0", "confluent-kafka==2.16.2")
JARS = ()

_OUTCOMES = {"success": "succeeded", "pass": "succeeded", "error": "failed", "skipped": "skipped"}


def run(stage):
    stage.copy_pipeline("dbt")
    if stage.over_kafka:
        (stage.folder / "openlineage.yml").write_text(stage.snippet("dbt", "type: kafka"))
    stage.run("dbt", "dbt-ol build" if stage.over_kafka else stage.snippet("dbt", "dbt-ol"), expected_code=1)
    results, manifest = (
        json.loads((stage.folder / "target" / name).read_text()) for name in ("run_results.json", "manifest.json")
    )
    return _account(results, manifest["nodes"])


def _account(results, nodes):
    def table(unique_id):
        return "{database}.{schema}.{alias}".format(**nodes[unique_id])

    def job(unique_id):
        return "{database}.{schema}.{package_name}.{name}".format(**nodes[unique_id])

    # No step has an error: without structured logs, dbt's events carry none.
    steps, written, assertions = {}, {}, {}
    for result in results["results"]:
        node, outcome = result["unique_id"], _OUTCOMES[result["status"]]
        parents = nodes[node]["depends_on"]["nodes"]
        inputs = [table(parent) for parent in parents]
        if nodes[node]["resource_type"] == "test":
            steps[f"{job(parents[0])}.test"] = Step([outcome], inputs=inputs)
            assertions[inputs[0]] = [None if outcome == "skipped" else outcome == "succeeded"]
        elif outcome != "skipped":
            steps[job(node)] = Step([outcome], inputs=inputs, outputs=[table(node)])
            if outcome == "succeeded":
                written[table(node)] = result["adapter_response"]["rows_affected"]
    return Account(
        workflow=("dbt", "dbt-run-shop"),
        outcome="failed",  # By its exit code.
        external_id=results["metadata"]["invocation_id"],
        steps=steps,
        written=written,
        assertions=assertions,
    )
