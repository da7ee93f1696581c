"""Seeded histories: a few overlapping stories about the same handful of jobs and datasets."""

from tests.oracle import producers, stories
from tests.oracle.script import Script

WEIGHTS = {
    stories.pipeline: 5,
    stories.family: 3,
    stories.adoption: 2,
    stories.stream: 2,
    stories.declarations: 3,
    stories.catalog: 2,
    stories.relinking: 1,
    stories.photo_finish: 1,
    stories.crawler: 2,
    stories.replays: 2,
    producers.airflow: 3,
    producers.dbt: 2,
}


def history(seed, *, prefix=None, ties=False, size=6):
    """OpenLineage events from late March 2026, all acceptable, about seven for each of `size` stories.

    Every namespace, run id and execution depends on `prefix`, which defaults to one of the seed's own.
    With `ties`, different events often share an instant, and some mix facets that never go together. The rules then
    pick "the greater stored value", which the oracle cannot know, so such histories serve only to compare one delivery
    order with another.
    """
    script = Script(seed, prefix or f"h{seed}", ties)
    for story in script.choices(list(WEIGHTS), list(WEIGHTS.values()), k=size):
        script.rewind()
        story(script)
    if ties and script.chance(0.5):
        stories.chimeras(script)
    return script.events
