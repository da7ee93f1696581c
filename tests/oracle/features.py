"""What generated histories must contain between them, so that the generator cannot go hollow."""

from tests.oracle.events import DELETED, dig
from tests.oracle.runs import TYPES


def of(views, kind):
    return [view for key, view in views.items() if key[0] == kind]


def features(world, views):
    """Feature -> whether this history has it."""
    return run_features(world) | job_features(world) | dataset_features(world, views) | other_features(views)


def run_features(world):
    runs, events = world.runs.values(), world.events
    found = {f"{kind} events": any(kind in run.types for run in runs) for kind in TYPES}
    for field in ("conflict", "silent", "skipped", "will_retry", "error", "run_as", "nominal_end"):
        found[f"run.{field}"] = any(run.view[field] for run in runs)
    return found | {
        "withdrawn success": any({"COMPLETE", "FAIL"} <= run.types and run.outputs for run in runs),
        "facet of the wrong shape": any(event.ignored for event in events),
        "no start": any(run.ended_at and not run.started_at for run in runs),
        "negative duration": any(run.ended_at and run.started_at and run.ended_at < run.started_at for run in runs),
        "re-parenting": any(len({event.parent[0] for event in run.events if event.parent}) > 1 for run in runs),
        "root through a silent parent": any(run.parent_id and not run.events for run in runs),
        "parent cycle": any(run.line[-1].parent is run for run in runs),
        "unknown job name": any(event.job and event.job[1] == "unknown" for event in events),
        "retry": any(run.retried for run in runs),
        "mapped task": any(run.map_index for run in runs),
        "cleared DAG run": any(len(run.twins) > 1 for run in runs),
        "triggered DAG": any(run.is_dag and run.parent_id for run in runs),
        "SQL run with a child": any(run.hidden and run.children for run in runs),
        "streaming write": any(run.streaming and run.wrote_at and run.outputs for run in runs),
        "snapshot drops a dataset": any(
            mention.side == "inputs" and world.canonical[mention.name] not in run.inputs
            for run in runs
            for event in run.events
            for mention in event.mentions
        ),
    }


def job_features(world):
    jobs = world.jobs.values()
    return {
        "job event as evidence": any(job.evidence and not job.evidence[-1].run for job in jobs),
        "edges from another run": any(job.evidence and job.inputs != job.evidence[-1].inputs for job in jobs),
        "rename": any(job.renamed_to for job in jobs),
        "several versions": any(len(job.view()["versions"]) > 1 for job in jobs),
        "deleted job facet": any(event.facets.get("ownership") is DELETED for event in world.events),
    }


def dataset_features(world, views):
    datasets, writes = of(views, "dataset"), [write for each in world.writes.values() for write in each]
    reasons = {
        reason for plan in of(views, "plan") for step in plan["steps"].steps.values() for reason in step["reasons"]
    }
    changes = ("code_changed", "upstream_behind", "upstream_code_changed", "upstream_data_changed")
    return {
        **{f"plan: {each}": each in reasons for each in (*changes, "partial", "never_written", "upstream_planned")},
        **{
            f"late: {level}": any(dig(each, "late", "level") == level for each in datasets)
            for level in ("ok", "info", "warning", "critical", "unknown")
        },
        **{
            f"assertion: {success}": any(
                result["success"] is success for each in datasets for result in each["quality"]
            )
            for success in (True, False, None)
        },
        "symlink chain": any(len(each["aliases"]) > 2 for each in datasets),
        "withdrawn symlink": any(mention.facets.get("symlinks") is DELETED for mention in world.mentions),
        "dropped dataset": any(each["dropped"] for each in datasets),
        "changed partition": any(partition["changes"] for each in datasets for partition in each["partitions"]),
        "dataset event as a write": any(not write.run for write in writes),
        "view looked through": any(write.data_time() != write.at for write in writes),
        "dataset cycle": any(write in other.just_upstream for write in writes for other in write.just_upstream),
    }


def other_features(views):
    inventories, journals = of(views, "inventory"), of(views, "journal")
    return {
        "not started": any(dig(each, "snapshot", "not_started") for each in of(views, "workflow")),
        "empty inventory": any(each["status"] == "empty" for each in inventories),
        **{
            f"inventory: {change}": any(dig(each, "diff", change) for each in inventories)
            for change in ("added", "removed", "changed")
        },
        **{
            f"journal: {verdict}": any(each["verdict"] == verdict for each in journals)
            for verdict in ("consistent", "incomplete", "diverged")
        },
    }
