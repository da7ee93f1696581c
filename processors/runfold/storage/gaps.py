"""Records that a topic deleted before they were read. Redis and the archive each keep their own list."""

from runfold.engine.merging import Stored


class GapRecord(Stored):
    """A range of a partition's offsets, from `start` up to `end`, that expired before being read."""

    topic: str
    partition: int
    start: int
    end: int
    at: int
