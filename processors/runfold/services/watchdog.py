"""Timing how long work has waited, which `status` could not tell from one look at the store.

A worker, or the server with no broker, stamps each wait when it first sees it, and drops the stamp when the wait ends.
"""

import math
from typing import TYPE_CHECKING

from runfold.pipeline.background import Background
from runfold.pipeline.derive import backlog
from runfold.storage.redis import losses, marks, offsets
from runfold.storage.redis.store import Store

if TYPE_CHECKING:
    from runfold.kafka.cluster import Cluster

LONGEST_WAIT_SECONDS = 30
"""Work that has waited longer than this is a problem."""
DERIVATION = "derivation"
"""The name of the wait that lasts while any view is still to be derived."""
DERIVER = "deriver"
"""The name of the wait that lasts while workers fold and none derives."""

_LOOK_SECONDS = 2.0


def note_deriver(store: Store) -> float:
    """Note that a worker which derives is alive. Return the seconds until that is due again."""
    marks.stamp(store, "roles", ["derive"])
    return _LOOK_SECONDS


def record_wait(topic_id: str, partition: int, offset: int) -> str:
    """Name the wait of the record that is next to be folded. Any progress in its partition makes it another wait."""
    return f"{topic_id}[{partition}]@{offset}"


class Watchdog(Background):
    def __init__(self, store: Store, cluster: "Cluster | None" = None) -> None:
        super().__init__("Timing the work that waits", self._look)
        self._store, self._cluster = store, cluster

    def _look(self) -> float:
        stamped = marks.ages(self._store, "waits").keys()
        waits = {DERIVATION} if backlog(self._store).dirty_keys else set()
        if self._cluster is None:
            waits |= stamped - {DERIVATION}  # Only a worker can tell whether a record still waits.
        else:
            waits |= self._waiting_records(self._cluster)
            if marks.ages(self._store, "roles").get("derive", math.inf) > 3 * _LOOK_SECONDS:
                waits.add(DERIVER)
        marks.stamp(self._store, "waits", waits - stamped)
        marks.drop(self._store, "waits", stamped - waits)
        return _LOOK_SECONDS

    def _waiting_records(self, cluster: "Cluster") -> set[str]:
        topic = cluster.topic(cluster.settings.events_topic)
        ends, stored = cluster.ends(topic), offsets.stored(self._store, topic.id)
        if any(stored.values()) and not losses.topic_ids(self._store).get(topic.id):
            losses.note_folded(self._store, topic.id)
        return {record_wait(topic.id, number, stored[number]) for number, end in ends.items() if stored[number] < end}
