"""An event that crashed redaction would hold up the archiver for good."""

import json
import random

import pytest

from runfold.errors import InvalidEvent
from runfold.events.redaction import DROPPED_FACETS, redacted, redacted_reject
from runfold.events.secrets import is_secret_name, without_secrets
from runfold.pipeline import wall_clock
from runfold.stages.event_facts import facts_of
from tests.events.test_secrets import CLEANED, jumble
from tests.oracle import history
from tests.support.folding import named, run_event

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


@pytest.mark.parametrize(("given", "kept"), CLEANED)
def test_each_kind_of_secret_goes_wherever_no_view_shows_it(given, kept):
    def event(text, token):
        column = {"name": given, "type": given, "description": text}
        lineage = {"name": {"inputFields": [{"namespace": "db", "name": "raw", "field": text}]}}
        output = named("orders", facets={"schema": {"fields": [column]}, "columnLineage": {"fields": lineage}})
        custom = {text: [text], "headers": {"Authorization": [token]}}
        return run_event("run", "START", 0, outputs=[output], facets={"custom": custom})

    sent, now = json.dumps(event(given, "hunter2")).encode(), wall_clock.now()
    assert json.loads(redacted(sent)) == event(kept, "***")
    assert facts_of(redacted(sent), now) == facts_of(sent, now)


def test_each_secret_goes_though_nothing_else_in_the_event_is_suspect():
    keys = [kind + gap + "Key" for kind in ("account", "access", "api", "private") for gap in ("", ".", "_", "-")]
    names = [*keys, "password", "passwd", "passphrase", "pwd", "secret", "token", "credentials", "jwt"]
    texts = [f"db://host?{name}=hunter2" for name in (*names, "sig", "signature", "pass", "auth")]
    texts += ["IDENTIFIED BY 'hunter2'", "Authorization: Bearer hunter2", "@daily db://ann:hunter2@db"]
    assert all(map(is_secret_name, names)) and "hunter2" not in str([*map(without_secrets, texts)])
    facets = [{name: "hunter2"} for name in (*names, *DROPPED_FACETS)] + [{"note": text} for text in texts]
    kept = [one for one in facets if b"hunter2" in redacted(json.dumps({"run": {"facets": one}}).encode())]
    assert kept == []


def test_settings_go_whatever_their_type_and_columns_and_tasks_of_those_names_stay():
    def event(text, number):
        conf = {"db_pass": text, "passwd": number, "secrets": {"db": {"login": text, "tls": True}}, "max_tokens": 9}
        commands = [["sqoop", "--password", text, "--table", "t"], ["mysql", "-h", "db", "-p", text]]
        airflow = {"dagRun": {"conf": conf | {"commands": commands}}, "tasks": {"refresh_token": {"operator": "Bash"}}}
        lineage = {"password": {"inputFields": [{"namespace": "db", "name": "token=eth", "field": "password"}]}}
        output = named("users", facets={"columnLineage": {"fields": lineage}})
        return run_event("run", "START", 0, outputs=[output], facets={"airflow": airflow})

    sent, now = json.dumps(event("hunter", 1234)).encode(), wall_clock.now()
    assert json.loads(redacted(sent)) == event("***", "***")
    assert facts_of(redacted(sent), now) == facts_of(sent, now)


def test_a_text_is_cleaned_inside_an_event_as_it_is_alone():
    chance = random.Random(4)
    for text in (jumble(chance) for _ in range(3_000)):
        assert json.loads(redacted(json.dumps({"note": text}).encode())) == {"note": without_secrets(text)}


@pytest.mark.parametrize("separators", [(",", ":"), (", ", ": ")])
@pytest.mark.parametrize("job_facets", [None, {"hive_properties": {"a": "b"}}])
def test_facets_that_hold_an_environment_are_dropped(separators, job_facets):
    sent = run_event("run", "START", 0, facets={"spark_properties": {"a": "b"}, "kept": {}}, job_facets=job_facets)
    kept = run_event("run", "START", 0, facets={"kept": {}}, job_facets=job_facets and {})
    assert redacted(json.dumps(sent, separators=separators).encode()) == json.dumps(kept, separators=",:").encode()


def test_a_reject_loses_its_secrets_wherever_it_was_cut():
    custom = {"password": "hunter2", "secrets": {"db": ["hunter2"]}}
    facets = {"custom": custom, "environmentVariables": {"A": "hunter2"}}
    payload = json.dumps(run_event("run", "START", 0, facets=facets)).encode()
    for end in range(len(payload) + 1):
        assert b"hunt" not in redacted_reject(payload[:end])
    assert redacted_reject(payload) == redacted(payload)
