"""The dataset view."""

from tests.oracle.events import DELETED, dig, latest, named, named_all, owners
from tests.oracle.freshness import last_write, partitions_of
from tests.oracle.policies import late, policy_for


def partition_ids(world, name):
    return sorted({id_ for mention in world.mentions_of[name] for id_ in partitions_of([mention])})


def dataset_view(world, name):
    names = {raw for raw, canonical in world.canonical.items() if canonical == name}
    mentions, write = world.mentions_of[name], last_write(world, name)
    dropped, policy = bool(write and write.drops), policy_for("dataset", names)
    return named(name) | {
        "aliases": named_all(names - {name}),
        "fields": [
            {"name": field["name"], "type": field.get("type")}
            for field in dig(latest(mentions, "schema"), "fields") or []
        ],
        "owners": owners(mentions),
        "description": dig(latest(mentions, "documentation"), "description"),
        "dropped": dropped,
        "quality": quality(mentions),
        **freshness(write),
        "causes": {
            change: [each | {"type": "job" if change == "code_changed" else "dataset"} for each in named_all(behind)]
            for change, behind in (write.causes if write else {}).items()
        },
        "late": late(policy, write and write.data_time(), world.now) if policy and not dropped else None,
        "partitions": [{"id": id_, **freshness(last_write(world, name, id_))} for id_ in partition_ids(world, name)],
        "partitions_next": None,
    }


def freshness(write):
    return {"last_write": write and write.view(), "changes": sorted(write.causes) if write else []}


def quality(mentions):
    results = {}
    for mention in mentions:
        facet = mention.facets.get("dataQualityAssertions")
        if facet is DELETED:
            results = {}
        for assertion in dig(facet, "assertions") or []:
            name = assertion.get("name") or assertion["assertion"]
            key = (name, "" if assertion.get("name") else assertion.get("column") or "")
            no_result = mention.aborted or assertion.get("actual") is None
            never_ran = mention.by_dbt and not assertion["success"] and no_result
            if not never_ran or dig(results, key, "success") is None:
                results[key] = {
                    "name": name,
                    "column": assertion.get("column"),
                    "severity": assertion.get("severity"),
                    "success": None if never_ran else assertion["success"],
                    "at": mention.at,
                }
    return [results[key] for key in sorted(results)]
