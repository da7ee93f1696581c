"""Publishing as a careless network would: shuffled, with duplicates. Nothing is lost."""

from collections.abc import Callable, Iterable, Iterator
from random import Random

from runfold.interfaces.demo.pacing import BATCH_BYTES, PacedIntake, batches
from runfold.pipeline.batch import Incoming

_DUPLICATES = 0.1
_SHUFFLED_BYTES = 32 << 20


def disordered(events: Iterable[Incoming], random: Random) -> Iterator[Incoming]:
    """Shuffled a batch at a time, so that a file of any size fits in memory."""
    for batch in batches(events, _SHUFFLED_BYTES):
        batch += [event for event in batch if random.random() < _DUPLICATES]
        random.shuffle(batch)
        yield from batch


def deliver(intake: PacedIntake, events: Iterable[Incoming], meanwhile: Callable[[], None]) -> None:
    """Return once the workers have folded them all. `meanwhile` is called to pass a moment, and may raise."""
    for batch in batches(events, BATCH_BYTES):
        try:
            intake.submit(batch)
        finally:
            meanwhile()  # After Ctrl-C this raises the interruption in place of the intake's refusal.
    while intake.unread_bytes():
        meanwhile()
