"""An event is accepted up to each stated limit, and refused past it with the limit named."""

import json

import pytest

from runfold.errors import InvalidEvent
from runfold.pipeline import wall_clock
from runfold.stages.event_facts import facts_of
from tests.support.folding import named, run_event


def names(count, **fields):
    return [named(f"t{number}", **fields) for number in range(count)]


def writing(name="t", **facets):
    return {"outputs": [named(name, facets=facets)]}


def partitions(count):
    return {"outputCondition": {"type": "partition", "partitions": [{"identifier": n} for n in range(count)]}}


def edges(count):
    entries = [named(f"out{n}", type="DATASET", inputs=names(1_000, type="DATASET")) for n in range(count // 1_000)]
    return {"job_facets": {"lineage": {"entries": entries}}}


def nested(count):
    return writing(schema={"fields": [{"name": "p" * 4_000, "fields": [{"name": "f"}] * count}]})


def captures(count):
    return {"facets": {"runfold_inventory": {"captures": [{"kind": "k", "snapshotId": 1}] * count}}}


DATASETS, DETAILS, CHARACTERS = "30,000 datasets", "100,000 assertions", "10,000,000 characters"
# The parts of an event of some size, a size that is accepted, one that is not, and the limit.
CASES = {
    "datasets": (lambda n: {"inputs": names(15_000), "outputs": names(n)}, 15_000, 15_001, DATASETS),
    "partitions": (lambda n: writing(subset=partitions(n)), 29_999, 30_000, DATASETS),
    "symlinks": (lambda n: writing(symlinks={"identifiers": names(n)}), 29_999, 30_000, DATASETS),
    "column lineage": (lambda n: writing(columnLineage={"dataset": names(n)}), 29_999, 30_000, DATASETS),
    "lineage edges": (edges, 100_000, 101_000, DETAILS),
    "assertions": (lambda n: writing(dataQualityAssertions={"assertions": [{"name": "a"}] * n}), 10, 100_001, DETAILS),
    "captures": (captures, 10, 100_001, DETAILS),
    "partitions of a long name": (lambda n: writing("t" * 4_000, subset=partitions(n)), 2_400, 2_500, CHARACTERS),
    "outputs of a long job": (lambda n: {"job": "j" * 4_000, "outputs": names(n)}, 2_400, 2_500, CHARACTERS),
    "nested fields": (nested, 2_400, 2_600, CHARACTERS),
    "values": (lambda n: {"facets": {"unread": [0] * n}}, 1_999_900, 2_000_000, "2,000,000 JSON values"),
}


@pytest.mark.parametrize(("parts", "accepted", "refused", "limit"), CASES.values(), ids=CASES)
def test_the_limit_on(parts, accepted, refused, limit):
    def facts(size):
        return facts_of(json.dumps(run_event("r", "COMPLETE", 0, **parts(size))).encode(), wall_clock.now())

    assert facts(accepted)
    with pytest.raises(InvalidEvent, match=limit):
        facts(refused)
