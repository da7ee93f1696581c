"""Finding the time up to which the whole group has folded the topic. Alarms ring only up to that time."""

from collections import deque
from typing import NamedTuple

from runfold.kafka.cluster import Cluster, Topic
from runfold.pipeline import wall_clock
from runfold.storage.redis import offsets
from runfold.storage.redis.store import Store

_SAMPLE_SECONDS = 0.5
_SAMPLES_KEPT = 240


class _Sample(NamedTuple):
    at: int
    topic: Topic
    ends: dict[int, int]


class Progress(NamedTuple):
    watermark: int | None
    """All that was in the topic at this time has been folded. None if no recent sample has been reached."""
    lag: int


class Watermark:
    def __init__(self, cluster: Cluster, store: Store) -> None:
        self._cluster, self._store = cluster, store
        self._samples: deque[_Sample] = deque(maxlen=_SAMPLES_KEPT)
        self.sample()

    @property
    def topic(self) -> Topic:
        return self._samples[-1].topic

    def starts(self) -> dict[int, int]:
        return self._cluster.starts(self.topic)

    def sample(self) -> float:
        """Note where every partition ends. Return the seconds until the next sample is due."""
        at = wall_clock.now()  # The time is read first, so that the ends cover all that was published before it.
        topic = self._cluster.topic(self._cluster.settings.events_topic)
        self._samples.append(_Sample(at, topic, self._cluster.ends(topic)))
        return _SAMPLE_SECONDS

    def progress(self) -> Progress:
        """Return the group's watermark and lag.

        They are worked out afresh each time, since the store may lose writes.
        """
        samples = list(self._samples)
        newest = samples[-1]
        stored = offsets.stored(self._store, newest.topic.id)
        reached = (
            sample.at
            for sample in reversed(samples)
            if sample.topic.id == newest.topic.id and all(stored[number] >= end for number, end in sample.ends.items())
        )
        return Progress(next(reached, None), sum(max(0, end - stored[number]) for number, end in newest.ends.items()))
