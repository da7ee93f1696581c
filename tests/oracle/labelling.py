"""Stories for policies that select by label, and for those that learn a rhythm."""

import json
from datetime import timedelta

from tests.oracle.script import link, name, untied

TAGS = [
    {"key": "gold", "value": "true"},
    {"key": "gold", "value": "true", "field": "id"},
    {"key": "tier", "value": "1"},
    {"key": "tier", "value": "2"},
    {"key": "chores", "value": "chores"},
]


def tagging(script):
    """Tags on the jobs and datasets of a finished history, which come, change and go."""
    script.events = json.loads(json.dumps(script.events))  # Stories share their objects.
    for event in untied(script.events):
        datasets = [
            each for each in (event.get("dataset"), *event.get("inputs", []), *event.get("outputs", [])) if each
        ]
        # One dataset of an event at most: two may be aliases, and the winner would be unspecified.
        for subject in filter(None, [event.get("job"), *script.some(datasets, 1)]):
            if script.chance(0.15):
                facet = {"_deleted": True} if script.chance(0.1) else {"tags": script.some(TAGS, 2)}
                subject["facets"] = (subject.get("facets") or {}) | {"tags": facet}


def rhythm(script):
    """A table that has been written for days or weeks, perhaps on weekdays only, with misses and mapped tasks."""
    table, job = name(f"{script.prefix}-lake", "habit"), name(f"{script.prefix}-jobs", "habit")
    last_weekday, end = script.choice([4, 4, 6]), script.now - timedelta(script.randint(0, 2))
    for days in range(script.choice([3, 8, 22])):
        start = end - timedelta(days, minutes=script.randint(0, 90))
        if start.weekday() <= last_weekday and script.chance(0.9):
            parent = {"parent": link(script.run_id(), job | {"name": "habits"})} if script.chance(0.2) else {}
            for number in range(2 if parent else 1):
                at = start + timedelta(minutes=20 * number, microseconds=7)
                script.run_event("COMPLETE", script.run_id(), job, parent, outputs=[table], at=at)
