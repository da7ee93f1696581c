"""Ways to make a test's own Redis refuse writes while it still answers reads, and to make a wait look long."""

from contextlib import contextmanager, suppress

from redis import ResponseError

from runfold.storage.redis import marks
from tests.support.waiting import eventually


@contextmanager
def paused(redis):
    with redis.client() as client:
        client.execute_command("CLIENT", "PAUSE", 120_000, "WRITE")
        try:
            yield
        finally:
            client.execute_command("CLIENT", "UNPAUSE")


@contextmanager
def short_of_replicas(redis):
    with redis.client() as client:
        client.config_set("min-replicas-to-write", 1)
        try:
            yield
        finally:
            client.config_set("min-replicas-to-write", 0)


@contextmanager
def failing_to_save(redis):
    """A folder stands where the snapshot would go. Any earlier snapshot is put back afterwards."""
    snapshot, aside = redis.folder / "dump.rdb", redis.folder / "dump.aside"
    with suppress(FileNotFoundError):
        snapshot.rename(aside)
    snapshot.mkdir()
    with redis.client() as client:
        try:
            client.config_set("save", "3600 1000000000")
            eventually(client.bgsave, ignoring=(ResponseError,))
            eventually(lambda: client.info("persistence")["rdb_last_bgsave_status"] == "err")
            yield
        finally:
            client.config_set("save", "")
            snapshot.rmdir()
            with suppress(FileNotFoundError):
                aside.rename(snapshot)


REFUSALS = {
    "paused": (paused, "CLIENT PAUSE"),
    "disk": (failing_to_save, "cannot write to its disk"),
    "replicas": (short_of_replicas, "too few replicas"),
}
"""Each cause, with what brings it about and the words that name it."""


def backdate(store, kind, seconds):
    for name in marks.ages(store, kind):
        store.client.zincrby(marks.key_of(store, kind), -seconds, name)
