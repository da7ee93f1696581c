"""Every query, under its name as a method of `Client`, `AsyncClient` and `Queries`."""

from typing import Any

from runfold.queries import changes as feed_queries
from runfold.queries import datasets as dataset_queries
from runfold.queries import inventories, journals, operations
from runfold.queries import jobs as job_queries
from runfold.queries import lineage as lineage_queries
from runfold.queries import runs as run_queries
from runfold.queries import search as search_queries
from runfold.queries import workflows as workflow_queries
from runfold.queries.declaring import Query


class Views:
    """A line here also gives a query its HTTP route."""

    run = run_queries.one_run
    runs = run_queries.run_list
    tasks = workflow_queries.task_list
    workflow = workflow_queries.one_workflow
    workflows = workflow_queries.workflow_list
    failed_periods = workflow_queries.failed_period_list
    job = job_queries.one_job
    jobs = job_queries.job_list
    dataset = dataset_queries.one_dataset
    datasets = dataset_queries.dataset_list
    partitions = dataset_queries.partition_list
    lineage = lineage_queries.lineage_view
    plan = lineage_queries.one_plan
    inventory = inventories.one_inventory
    records = inventories.record_list
    differences = inventories.difference_list
    journal = journals.one_journal
    rejects = operations.reject_list
    status = operations.status
    overview = search_queries.overview
    search = search_queries.search


class Feed:
    """Their routes are listed with the stream's, since some wait or write."""

    changes = feed_queries.change_list
    head = feed_queries.head
    position = feed_queries.position
    remember = feed_queries.remember
    forget = feed_queries.forget


def queries_of(group: type) -> dict[str, Query[..., Any]]:
    return {name: one for name, one in vars(group).items() if isinstance(one, Query)}


BY_NAME = queries_of(Views) | queries_of(Feed) | {"export": operations.export}
