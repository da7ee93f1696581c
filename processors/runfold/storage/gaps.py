"""Records that a topic deleted before they were read. Redis and the archive each keep their own list."""

from runfold.engine.merging import Stored


class GapRecord(Stored):
    """Offsets from `start` up to `end` expired unread."""

    topic: str
    partition: int
    start: int
    end: int
    at: int
