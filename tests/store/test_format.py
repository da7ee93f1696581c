"""Stores that were saved by released versions still open whole.

Each folder in `saved/` is one format: a Redis snapshot, the events in it, and its export. Never change one. To add the
current format's, run `python -m tests.store.test_format`.
"""

import gzip
import json
import shutil
from pathlib import Path

import pytest

from runfold.queries import Queries
from runfold.settings import Settings
from runfold.store import feed, subscribers
from runfold.store.store import FORMAT, Store
from tests.oracle import AT, POLICIES, history
from tests.support.folding import deliver, run_event
from tests.support.redis_server import RedisServer

SAVED = Path(__file__).parent / "saved"


def lines_of(path):
    return gzip.decompress(path.read_bytes()).splitlines()


def holds(found, saved):
    """A later version may add fields."""
    if isinstance(saved, dict):
        return isinstance(found, dict) and all(key in found and holds(found[key], saved[key]) for key in saved)
    if isinstance(saved, list):
        return isinstance(found, list) and len(found) == len(saved) and all(map(holds, found, saved))
    return found == saved


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_saved_store_opens_whole_and_goes_on(number):
    folder, server = SAVED / f"format-{number}", RedisServer()
    shutil.copy(folder / "dump.rdb", server.folder)
    with server, Store.open(Settings(redis_url=server.url)) as store:
        queries, head = Queries(store, AT), feed.head(store)
        saved = [json.loads(line) for line in lines_of(folder / "export.jsonl.gz")]
        assert {line["type"] for line in saved} >= {"run", "job", "workflow", "dataset", "plan", "inventory", "journal"}
        assert holds([json.loads(line) for line in queries.export()], saved)
        assert [reject.origin for reject in queries.rejects().items] == ["test:1"]
        assert queries.changes(after=subscribers.positions(store)["reader"], limit=10_000).next == head

        assert deliver(store, *lines_of(folder / "events.jsonl.gz")) == []
        assert feed.head(store) == head
        deliver(store, run_event("new", "FAIL", 0))
        assert queries.changes(after=head).items[0].to == "FAILED"


def save_the_current_format():
    folder = SAVED / f"format-{FORMAT}"
    folder.mkdir(parents=True)
    events = [json.dumps(event).encode() for seed in range(3) for event in history(seed, size=12)]
    with RedisServer() as server, Store.open(Settings(redis_url=server.url)) as store:
        store.save_policies(POLICIES)
        deliver(store, b"{", *events[:10])
        subscribers.position(store, "reader")
        deliver(store, *events[10:])
        store.command("SAVE")
        shutil.copy(server.folder / "dump.rdb", folder)
        (folder / "events.jsonl.gz").write_bytes(gzip.compress(b"\n".join(events), mtime=0))
        (folder / "export.jsonl.gz").write_bytes(gzip.compress(b"".join(Queries(store, AT).export()), mtime=0))


if __name__ == "__main__":
    save_the_current_format()
