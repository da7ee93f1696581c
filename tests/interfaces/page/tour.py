"""The demo's day on a server, and an address for every screen of it."""

from datetime import UTC, datetime

import httpx

from runfold.interfaces.demo import day, estate
from runfold.storage.redis.store import Store
from tests.interfaces.page.driving import address, read


def serve_demo(runfold):
    with Store.open(runfold.settings) as store:
        store.save_policies(day.POLICIES)
    server = runfold.serve()
    events = day.events(datetime.now(UTC))
    httpx.post(f"{server.url}/api/v1/lineage/batch", json=events, timeout=120, trust_env=False).raise_for_status()
    return server


def screens(server):
    """By name, an address and some text that shows that it has loaded."""

    def latest_run(name):
        return address(server, "run", id=read(server, "runs", name=name)["items"][0]["id"])

    def dataset(one):
        return address(server, "dataset", namespace=one["namespace"], name=one["name"])

    def workflow(namespace, name):
        return address(server, "workflow", namespace=namespace, name=name)

    return {
        "overview": (address(server), "A task failed"),
        "workflow": (workflow("airflow", "sync_customers"), "Run history"),
        "workflow-failed": (workflow("airflow", "fx_rates"), "Failing since"),
        "workflow-retried": (workflow("airflow", "ingest_orders"), "Tasks"),
        "workflow-inventory": (workflow("airflow", "catalog_crawler"), "Compared with"),
        "workflow-spark": (workflow("spark", "sessionize"), "but 1 task failed"),
        "run-conflict": (latest_run("sessionize.insert_sessions"), "Outranked"),
        "run-journal": (latest_run("fulfil_order"), "Attempt 2 requested ship instead"),
        "run-silent": (latest_run("train_churn_model"), "This run has gone silent"),
        "journal": (address(server, "journal", execution="order-16"), "Consistent"),
        "job": (address(server, "job", namespace="airflow", name="revenue_report.render"), "Versions"),
        "lineage": (dataset(estate.CUSTOMERS), "1 quality check failing"),
        "dataset-changed": (dataset(estate.REVENUE_REPORT), "What to run again"),
        "dataset-late": (dataset(estate.SESSIONS), "The traffic dashboard is behind"),
        "workflows": (address(server, "workflows"), "clickstream"),
        "jobs": (address(server, "jobs"), "Outputs"),
        "runs": (address(server, "runs", show="failed"), "Newest first"),
        "datasets": (address(server, "datasets"), "Rows written"),
        "health": (address(server, "health"), "eventType must be one of"),
        "not-found": (address(server, "nowhere"), "Not found"),
    }
