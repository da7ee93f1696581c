import json
import random

import pytest

from runfold.errors import InvalidEvent
from runfold.events.decoding import MAX_EVENT_BYTES, as_strict_json
from runfold.events.identifiers import normal_run_id
from runfold.events.timestamps import parse_time
from runfold.pipeline import wall_clock
from runfold.pipeline.derive import backlog
from runfold.services.queries import Queries
from runfold.stages.event_facts import facts_of
from runfold.times import moment
from tests.oracle import POLICIES, history
from tests.support.folding import deliver, named, run_event


def reason(payload):
    with pytest.raises(InvalidEvent) as refusal:
        facts_of(
            payload if payload is None or isinstance(payload, bytes) else json.dumps(payload).encode(), wall_clock.now()
        )
    return str(refusal.value)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("2026-07-01T10:00:00.123456999Z", "10:00:00.123456"),
        ("2026-07-01t10:00:00z", "10:00:00"),
        ("2026-07-01 10:00:00", "10:00:00"),
        ("2026-07-01T12:00:00+0200", "10:00:00"),
        ("2026-07-01T11:00:00.5+01:00[Europe/London]", "10:00:00.500000"),
        ("2026-07-01T11:00[Europe/London]", "10:00:00"),
        ("2026-07-01T23:59:60Z", "23:59:59.999999"),
        (1782900000, "10:00:00"),
        (1782900000.0000017, "10:00:00.000001"),
        (1782900000123, "10:00:00.123000"),
    ],
)
def test_times_as_producers_write_them(written, meant):
    assert moment(parse_time(written)).isoformat() == f"2026-07-01T{meant}+00:00"


@pytest.mark.parametrize("written", ["01/02/2026 10:00", "2026-07-01", "2026-02-30T10:00:00Z", "", 1e300, True, {}])
def test_what_is_not_a_time_is_refused(written):
    assert "eventTime" in reason(run_event("r", "START", 0) | {"eventTime": written})


def test_only_a_uuid_is_lower_cased():
    uuid, lookalike = "0193689A-9751-7A91-A2A0-A51101A3970C", "X" * 36
    assert [normal_run_id(uuid), normal_run_id(lookalike)] == [uuid.lower(), lookalike]


def test_nan_and_surrogates_are_mended_outside_strings_alone():
    odd = {"a": [float("nan"), -1, float("-inf")], "NaN": 'say "NaN" \\ud800', "b": "\udc80🙂\ud83d"}
    assert json.loads(as_strict_json(json.dumps(odd).encode())) == odd | {"a": [None, -1, None], "b": "\ufffd🙂\ufffd"}


@pytest.mark.parametrize(
    ("payload", "naming"),
    [
        (None, "tombstone"),
        (b"", "empty"),
        (b'{"eventTime": "2026-03', "not JSON"),
        (b"[]", "Expected `object`"),
        (b'{"eventTime": "caf\xe9"}', "UTF-8"),
        (b'{"x":' + b"[" * 100_000, "nested too deep"),
        (b" " * (MAX_EVENT_BYTES + 1), "32 MiB"),
        ({"eventTime": "2026-03-01T00:00:00Z"}, "run, job or dataset"),
        (run_event("r", "START", 0) | {"job": None}, "job"),
        (run_event(None, "START", 0), "runId"),
        (run_event("r", "hunter2", 0), "START, RUNNING, COMPLETE, ABORT, FAIL and OTHER"),
        (run_event("r", "START", 0, inputs=["n" * 4_097]), "4,096"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_reject_names_its_cause_and_not_its_payload(payload, naming):
    assert naming in reason(payload)
    assert "hunter2" not in reason(payload)


def test_a_broken_facet_costs_only_itself(store):
    facets = {"errorMessage": {"message": "disk full"}, "nominalTime": {"nominalStartTime": "soon"}, "custom": 7}
    output = named("t", facets={"schema": []}, outputFacets={"outputStatistics": {"rowCount": 3}})
    assert deliver(store, run_event("r", "FAIL", 0, outputs=[output], facets=facets, job_facets=[])) == []
    run = Queries(store).run("r")
    assert (run.error, run.nominal_start, run.outputs[0].row_count) == ("disk full", None, 3)
    assert [name for name in ("nominalTime", "schema", "job's", "custom") if name in str(run.warnings)] == [
        "nominalTime",
        "schema",
        "job's",
    ]


ODD_VALUES = [
    *(None, True, 0, -1, 1.5, 2**53, 2**63, -(2**63), 10**30, 1e308, float("nan"), float("inf")),
    *("", "x", "\x00", "\x01\x01", "\ud800", "\U0010ffff", "n" * 5_000, "0001-01-03T00:00:00Z", "9999-12-28T00:00:00Z"),
    *([], {}, [[]], [None], {"name": None}, {"_deleted": True}, json.loads("[" * 300 + "]" * 300)),
]


def mutated(event, rng):
    """With a few values replaced or removed; sometimes with its bytes damaged too."""
    event = json.loads(json.dumps(event))
    for _ in range(rng.randint(1, 3)):
        places, pending = [], [event]
        while pending and len(places) < 200:
            holder = pending.pop(0)
            for key in holder if isinstance(holder, dict) else range(len(holder)):
                places.append((holder, key))
                pending += [holder[key]] if isinstance(holder[key], dict | list) else []
        holder, key = rng.choice(places)
        if rng.random() < 0.15 and len(places) > 3:
            del holder[key]
        else:
            holder[key] = json.loads(json.dumps(rng.choice(ODD_VALUES)))
    payload = bytearray(json.dumps(event).encode())
    if rng.random() < 0.15:
        start = rng.randrange(len(payload))
        payload[start : start + rng.randint(0, 3)] = rng.randbytes(rng.randint(0, 3))
    return bytes(payload)


def test_a_mutated_event_gives_facts_or_a_reject_and_breaks_no_view(store):
    rng = random.Random(0)
    events = [event for number in range(20) for event in history(number)]
    payloads = [mutated(event, rng) for event in events * 3]
    store.save_policies(POLICIES)
    reasons = [
        reason for start in range(0, len(payloads), 500) for reason in deliver(store, *payloads[start : start + 500])
    ]
    assert 0.1 < len(reasons) / len(payloads) < 0.9
    assert [reason for reason in reasons if "crashed" in reason] == []
    assert backlog(store) == (0, 0)
    assert len([json.loads(line) for line in Queries(store).export()]) > 500
