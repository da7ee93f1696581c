"""Column lineage on the outputs of a finished history. It comes, changes and goes."""

import json

from tests.oracle.script import name, untied

STEPS = [{"type": "DIRECT", "subtype": "IDENTITY"}, {"type": "INDIRECT", "subtype": "JOIN"}]


def tracing(script):
    def inputs(event):
        sources = script.some([*event.get("inputs", []), name(script.prefix, "part-0")], 2)
        return [
            name(each["namespace"], each["name"])
            | {"field": script.choice("abAB"), "transformations": script.some(STEPS, 2)}
            for each in sources
        ]

    def facet(event):
        fields = {column: {"inputFields": inputs(event)} for column in script.sample("abC", script.randint(1, 2))}
        return {"_deleted": True} if script.chance(0.08) else {"fields": fields, "dataset": inputs(event)[:1]}

    script.events = json.loads(json.dumps(script.events))  # Stories share their objects.
    for event in untied(script.events):
        # One output of an event at most: two may be one dataset, and the winner would be unspecified.
        for output in script.some(event.get("outputs") or [], 1):
            if script.chance(0.6):
                output["facets"] = (output.get("facets") or {}) | {"columnLineage": facet(event)}
