"""Publishing as a careless network would: shuffled, with duplicates. Nothing is lost."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from random import Random

from runfold.demo.sandbox import Sandbox
from runfold.intake import open_intake
from runfold.pipeline.batch import Incoming
from runfold.pipeline.fold import fold
from runfold.store import offsets

_DUPLICATES = 0.1
_SHUFFLED_BYTES = 32 << 20
_BATCH_BYTES = 600_000
_UNREAD_BYTES = 2_400_000
"""The in-process broker silently keeps only a partition's last 5 MB, and a key can be nearly as long as its event."""
_RECORD_OVERHEAD = 100


def disordered(events: Iterable[Incoming], random: Random) -> Iterator[Incoming]:
    """Shuffled a stretch at a time, so that a file of any size fits in memory."""
    for stretch in _batches(events, _SHUFFLED_BYTES):
        stretch += [event for event in stretch if random.random() < _DUPLICATES]
        random.shuffle(stretch)
        yield from stretch


def deliver(sandbox: Sandbox, events: Iterable[Incoming], meanwhile: Callable[[], None]) -> None:
    """Return once the workers have folded them all. `meanwhile` is called to pass a moment, and may raise."""
    store, cluster = sandbox.store, sandbox.cluster
    topic = cluster.ensure(store.settings.events_topic)
    unread: deque[tuple[int, dict[int, int]]] = deque()

    def wait_until_unread_is_under(most: int) -> None:
        while unread and sum(size for size, _ in unread) >= most:
            stored = offsets.stored(store, topic.id)
            if all(stored[partition] >= end for partition, end in unread[0][1].items()):
                unread.popleft()
            else:
                meanwhile()

    with open_intake(store.settings, store) as intake:
        for batch in _batches(events, _BATCH_BYTES):
            size = sum(map(_size, batch))
            if size > _BATCH_BYTES:
                # One large event. Kafka's default limit would refuse it, and the in-process broker lose it.
                fold(store, batch)
                continue
            wait_until_unread_is_under(_UNREAD_BYTES - size)
            intake.submit(batch)
            unread.append((size, cluster.ends(topic)))
            meanwhile()
    wait_until_unread_is_under(0)


def _size(event: Incoming) -> int:
    return len(event.payload or b"") + _RECORD_OVERHEAD


def _batches(events: Iterable[Incoming], most_bytes: int) -> Iterator[list[Incoming]]:
    batch: list[Incoming] = []
    size = 0
    for event in events:
        if batch and size + _size(event) > most_bytes:
            yield batch
            batch, size = [], 0
        batch.append(event)
        size += _size(event)
    if batch:
        yield batch
