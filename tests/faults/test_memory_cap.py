"""Input past a limit is refused by a process that has far less memory than the input would take."""

import gzip
import json
import resource
import sys
from functools import partial

import pytest

from tests.interfaces.http.support import http_to
from tests.support.folding import run_event

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_DATA")

MIB = 1 << 20
CAP = 512 * MIB
capped = partial(resource.setrlimit, resource.RLIMIT_DATA, (CAP, CAP))


def event_around(value):
    before, after = json.dumps(run_event("bad", "START", 0, facets={"padding": "HERE"})).encode().split(b'"HERE"')
    return before + value + after


def bomb(start, filling):
    """Ten gibibytes, once unpacked."""
    return gzip.compress(start) + gzip.compress(filling * MIB) * 10_240


# Each with the words that name its cause: from `publish`, and over HTTP.
HOSTILE = {
    "oversized": (lambda: event_around(b'"%b"' % (b"x" * 70 * MIB)), "larger than the limit", "larger than the limit"),
    "deep": (lambda: event_around(b"[" * 4 * MIB + b"]" * 4 * MIB), "too deep", "too deep"),
    "deep objects": (lambda: event_around(b'{"a":' * MIB + b"0" + b"}" * MIB), "too deep", "too deep"),
    "compressed text": (lambda: bomb(b'{"a": "', b"x"), "no event ends within", "larger than the limit"),
    "compressed space": (lambda: bomb(b"[", b" "), "no event ends within", "larger than the limit"),
    "compressed depth": (lambda: bomb(b'{"a":', b"["), "no event ends within", "larger than the limit"),
}


@pytest.mark.parametrize("kind", HOSTILE)
def test_publish_refuses_it(runfold, tmp_path, kind):
    make, cause, _ = HOSTILE[kind]
    (tmp_path / "events").write_bytes(make())
    result = runfold.run("publish", tmp_path / "events", check=False, preexec_fn=capped)
    (tmp_path / "events").unlink()
    assert result.returncode in (1, 2)
    assert cause in result.stderr
    assert "Traceback" not in result.stderr


def test_the_server_refuses_it_and_goes_on(runfold):
    with http_to(runfold.serve(preexec_fn=capped).url) as api:
        for make, _, cause in HOSTILE.values():
            body = make()
            for path in ("/lineage", "/lineage/batch"):
                reply = api.post(path, content=body)
                assert reply.status_code in (400, 413)
                assert cause in reply.json()["detail"]
        assert api.post("/lineage", json=run_event("good", "START", 0)).status_code == 200
        assert [run["id"] for run in api.get("/runs").json()["items"]] == ["good"]
