"""Keeping the clock's changes coming for a command that follows the feed, which may be the only process running."""

from contextlib import AbstractContextManager, nullcontext

from runfold.ops.upkeep import Upkeep
from runfold.store import relay
from runfold.store.store import Store


def upkeep_unless_workers(store: Store) -> AbstractContextManager[object]:
    """A follower need not be given the workers' settings, so it must not trim their feed by its own."""
    return nullcontext() if store.settings.kafka_bootstrap_servers or relay.has_workers(store) else Upkeep(store)
