"""The truth: what each table holds. Nothing here knows of events."""

from dataclasses import dataclass, field
from datetime import datetime

REGIONS = ("region=eu", "region=us", "region=asia")

Rows = dict[tuple, int]
"""For each way by which a feed's data can reach a table, the version of the feed that came that way."""


@dataclass(eq=False)
class Share:
    """The rows of a table that one loader keeps, or one partition or shard of them."""

    sources: list["Table"]
    """With none, it is loaded from a feed outside the warehouse."""
    partition: str | None = None
    rows: Rows = field(default_factory=dict)
    version: int = 0
    """The last version of the feed that was loaded."""
    read_at: datetime | None = None
    is_failed_shard: bool = False

    def gather(self, rows_of, version) -> Rows:
        if not self.sources:
            return {(): version}
        return {
            (source.name, *way): found
            for source in self.sources
            for way, found in rows_of(source, self.partition).items()
        }


@dataclass(eq=False)
class Table:
    name: str
    shares: dict[tuple, Share] = field(default_factory=dict)
    is_view: bool = False
    is_partitioned: bool = False
    exists: bool = False
    written_at: datetime | None = None
    delivered_at: datetime | None = None
    """When it last got rows that were no backfill."""

    @property
    def sources(self):
        return list(dict.fromkeys(source for share in self.shares.values() for source in share.sources))

    def with_upstream(self):
        return list(dict.fromkeys([self, *(table for source in self.sources for table in source.with_upstream())]))

    def can_be_read(self):
        return self.exists and not (self.is_view and not all(source.can_be_read() for source in self.sources))

    def holds(self, partition=None) -> Rows:
        return self._rows(partition, lambda share: share.gather(Table.holds, 0) if self.is_view else share.rows)

    def should_hold(self, partition=None) -> Rows:
        """What it would hold if all were built again from the feeds' data that the warehouse has loaded."""
        return self._rows(partition, lambda share: share.gather(Table.should_hold, share.version))

    def _rows(self, partition, rows_of):
        return {
            (key, *way): version
            for key, share in self.shares.items()
            if partition is None or share.partition in (None, partition)
            for way, version in rows_of(share).items()
        }

    def is_stale(self):
        wanted = self.should_hold()
        return any(version < wanted[way] for way, version in self.holds().items())

    def lacks_rows(self):
        return self.holds().keys() != self.should_hold().keys()

    def last_delivery(self):
        return max(source.last_delivery() for source in self.sources) if self.is_view else self.delivered_at

    def last_rewrite(self):
        return max(source.last_rewrite() for source in self.sources) if self.is_view else self.written_at

    def has_rewritten_source(self):
        """Something upstream was written after it was read, though perhaps with the same rows as before."""
        return any(
            share.read_at < source.last_rewrite()
            for table in self.with_upstream()
            if not table.is_view
            for share in table.shares.values()
            for source in share.sources
        )

    def truncate(self):
        for share in self.shares.values():
            share.rows = {}

    def drop(self):
        self.truncate()
        self.exists = False
