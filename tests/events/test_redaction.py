"""An event that crashed redaction would hold up the archiver for good."""

import json
import random

import pytest

from runfold.errors import InvalidEvent
from runfold.events.redaction import redacted
from runfold.features.event_facts import facts_of
from runfold.pipeline import wall_clock
from tests.oracle import history
from tests.support.folding import run_event

SCRAPS = [b"\xff", b"@", b"\\u0040", b"\\ud800", b"\\udc00", b"\\u0000", b"\\n", b"token", b"\xc3\xa9", b"NaN"]


def facts_or_none(payload, now):
    try:
        return facts_of(payload, now)
    except InvalidEvent:
        return None


@pytest.mark.parametrize("seed", range(3))
def test_a_damaged_event_that_is_accepted_gives_the_same_facts(seed):
    rng, now, accepted = random.Random(seed), wall_clock.now(), 0
    for event in history(seed) * 5:
        payload = bytearray(json.dumps(event).encode())
        for _ in range(3):
            at = payload.find(b'": "', rng.randrange(len(payload))) + rng.choice([0, 4, 4, 4])
            payload[at:at] = rng.choice(SCRAPS)
        if facts := facts_or_none(bytes(payload), now):
            accepted += 1
            clean = redacted(bytes(payload))
            assert (facts_of(clean, now), redacted(clean)) == (facts, clean)
    assert accepted > 20


def test_a_secret_goes_at_any_depth_that_is_accepted():
    event, now = json.dumps(run_event("run", "START", 0, facets={"deep": "HERE"})).encode(), wall_clock.now()
    for depth in [*range(40), *range(700, 1_000, 3)]:
        payload = event.replace(b'"HERE"', b'{"a":' * depth + b'"db://ann:hunter2@db"' + b"}" * depth)
        if facts := facts_or_none(payload, now):
            assert b"hunter2" not in redacted(payload)
            assert facts_of(redacted(payload), now) == facts
