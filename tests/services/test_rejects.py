import json

from runfold.storage.redis import rejects
from tests.interfaces.http.support import api_of
from tests.support.folding import deliver, run_event

CONF = {"conf": {"db_pass": "hunter2"}, "errorMessage": {"message": "GITHUB_TOKEN=hunter2 was refused"}}
BAD = json.dumps(run_event("run", "NO SUCH TYPE", 0, facets=CONF)).encode()


def test_a_bad_event_that_is_retried_is_one_reject_with_a_count(settings):
    with api_of(settings) as api:
        for body in (BAD, b"{", BAD, BAD):
            assert api.post("/lineage", content=body).status_code == 400
        for path in ("/lineage", "/lineage/batch"):
            assert api.post(path, content=b"12345", headers={"Content-Encoding": "br"}).status_code == 415
        listed = api.get("/rejects").json()["items"]
        assert [(one["size"], one["count"]) for one in listed] == [(5, 2), (len(BAD), 3), (1, 1)]
        assert "Content-Encoding" in listed[0]["reason"]
        assert api.get("/status").json()["rejects"] == 3


def test_redis_holds_a_payload_only_without_its_secrets_and_for_a_week(store):
    deliver(store, BAD, BAD[:-30])
    keys = list(store.client.scan_iter(store.key("reject-payload*")))
    assert len(keys) == 2
    for key in keys:
        assert b"GITHUB_TOKEN=***" in (payload := store.command("GET", key))
        assert b"hunter2" not in payload
        assert 0 < store.command("TTL", key) <= 7 * 24 * 3_600
        store.command("PEXPIREAT", key, 1)
    assert [rejects.payload_of(store, record) for record in rejects.newest(store, 9)] == [None, None]
