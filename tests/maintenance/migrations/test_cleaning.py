"""The release of format 2 stores secrets that it does not know, and the upgrade takes them out of everything."""

from datetime import UTC, datetime, timedelta

import pytest
import zstandard

from runfold.maintenance.migrations import upgrade
from runfold.pipeline.derive import settle
from runfold.services.intake import open_intake
from runfold.services.queries import Queries
from runfold.services.rebuild import rebuild
from runfold.storage.redis.connection import connect
from runfold.storage.redis.ledgers import RedisLedger
from runfold.storage.redis.store import Store
from runfold.storage.sql import events, open_archive
from tests.maintenance.migrations.stores import changes_in, contents
from tests.maintenance.migrations.test_format_2 import archived  # noqa: F401
from tests.oracle import AT
from tests.support.folding import deliver, incoming, named, run_event

PUBLISH = """
from runfold.operations.intake import open_intake
from runfold.operations.upkeep import heal
from runfold.storage.redis.ledgers import RedisLedger
heal(store)
with open_intake(store.settings, store) as intake:
    for event in given["events"]:
        intake.submit(incoming([event]))
ring_alarms()
RedisLedger(store, "pager").write({"open": json.dumps({"error": "db_pass: hunter9"}), "revision": "1"}, -1)
"""


def leaking(secret):
    text = f"GITHUB_TOKEN={secret} was refused"
    lineage = {"id": {"inputFields": [{"namespace": "https://api", "name": f"/rows?key={secret}", "field": "id"}]}}
    facets = {
        "documentation": {"description": text},
        "tags": {"tags": [{"key": "db_pass", "value": secret}]},
        "version": {"datasetVersion": text},
        "columnLineage": {"fields": lineage},
        "dataQualityAssertions": {"assertions": [{"assertion": "unique", "success": False, "actual": text}]},
    }
    sql = {
        "sql": {"query": f"INSERT INTO orders SELECT 1 -- password: {secret}"},
        "documentation": {"description": text},
    }
    source = {"namespace": "https://api", "name": f"/rows?key={secret}"}
    failure = {"errorMessage": {"message": text}, "conf": {"passwd": 1234, "secrets": {"db": secret}}}
    return [
        run_event("wrote", "COMPLETE", 0, "load", [source], [named("orders", facets=facets)], job_facets=sql),
        run_event("broke", "FAIL", 1, f"call?key={secret}", facets=failure),
    ]


def archived_payloads(settings):
    with open_archive(settings) as database:
        return sorted(event.payload for _, page in events.pages(database) for event in page)


@pytest.mark.parametrize("archived", ["sqlite", "postgresql"], indirect=True)
def test_an_upgraded_store_equals_a_new_one_and_holds_no_secret(release_2, archived, tmp_path):  # noqa: F811
    sent = [*leaking("hunter1"), leaking("hunter2")[1]]  # The last differs from another only in its secret.
    bad = sent[1] | {"eventType": "NO SUCH TYPE"}
    with connect(archived) as client:
        release_2.run(archived, PUBLISH, events=[*sent, bad, bad])
        cursors = client.xrange(Store(client, archived).key("feed"))
        assert "hunter" in repr(cursors)
        assert sum(b"hunter" in payload for payload in archived_payloads(archived)) == 3

        fresh = {"redis_prefix": f"{archived.redis_prefix}-fresh", "redis_url": archived.redis_url, "archive_url": None}
        with Store.open(archived, upgrade) as store:
            settle(store)
            export = list(Queries(store, AT).export())
            assert "hunter" not in repr([export, changes_in(store), contents(client, store.key("*"))])
            assert [id_ for id_, _ in client.xrange(store.key("feed"))][: len(cursors)] == [id_ for id_, _ in cursors]
            assert RedisLedger(store, "pager").read() == {"open": '{"error":"db_pass: ***"}', "revision": "2"}
            assert [reject.count for reject in Queries(store).rejects().items] == [2]
            [payload_key] = client.scan_iter(store.key("reject-payload*"))
            assert client.ttl(payload_key) > 0
            with open_archive(archived) as database, database.reading() as session:
                dictionaries = session.run("SELECT content FROM dictionaries")
            assert not any(b"hunter" in zstandard.decompress(content) for (content,) in dictionaries)

            kept = archived_payloads(archived)
            assert len(kept) == 2
            assert b"hunter" not in b"".join(kept)
            with open_intake(archived, store) as intake:
                assert not any(intake.submit(incoming(sent)))
            assert archived_payloads(archived) == kept

            with Store.open(archived.model_copy(update=fresh)) as clean:
                deliver(clean, *sent)
                assert export == list(Queries(clean, AT).export())
            rebuild(store, lambda *_: None, processes=1)
            assert list(Queries(store, AT).export()) == export
    files = [path for path in tmp_path.rglob("*") if path.is_file() and "before-upgrade" not in str(path)]
    assert not [path for path in files if b"hunter" in path.read_bytes()]


def test_a_store_that_took_an_event_from_the_future_twice_can_be_rebuilt(release_2, archived):  # noqa: F811
    ahead = datetime.now(UTC) + timedelta(hours=1)
    version = {"eventTime": ahead.isoformat(), "dataset": named("raw", facets={"version": {"datasetVersion": "1"}})}
    release_2.run(archived, PUBLISH, events=[run_event("run", "COMPLETE", ahead, outputs=["orders"]), version] * 2)
    with Store.open(archived, upgrade) as store:
        moved_to = Queries(store).run("run").ended_at
        rebuild(store, lambda *_: None, processes=1)
        assert Queries(store).run("run").ended_at < moved_to
