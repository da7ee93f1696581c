"""The dataset fact: what events say about one dataset name. Aliases are resolved later."""

from collections.abc import Iterable
from functools import reduce

from runfold.rules import indexes, marks
from runfold.rules.merging import Latest, Stored, later, latest, unite, value_of
from runfold.rules.names import SEPARATOR
from runfold.rules.reading import Reader
from runfold.rules.tables import Entries, FactTable

# A link's key is one of these types and the name that it points to.
TABLE_LINK, LOCATION_LINK, OTHER_LINK = "T", "L", "O"


class Assertion(Stored):
    failed: bool | None
    """None if it never ran."""
    name: str
    column: str | None
    severity: str | None


class DatasetFact(Stored):
    fields: Latest[bytes] = None
    """The schema's names and types as JSON: most events repeat them, and only a view needs them decoded."""
    owners: Latest[tuple[str, ...]] = None
    description: Latest[str | None] = None
    is_view: Latest[bool] = None
    links: dict[str, int] | None = None
    """When each symlink was last declared."""
    assertions: dict[str, tuple[int, Assertion]] | None = None
    write: Latest[tuple[str | None, bool]] = None
    """A dataset event's (version, dropped)."""
    partitioned: bool = False
    links_deleted: Latest[None] = None
    assertions_deleted: Latest[None] = None

    def current_links(self) -> set[str]:
        deleted = self.links_deleted
        return {link for link, at in (self.links or {}).items() if deleted is None or at > deleted[0]}

    def quality(self) -> list[tuple[int, Assertion]]:
        deleted = self.assertions_deleted
        results = sorted((self.assertions or {}).items(), key=lambda entry: entry[0])
        return [result for _, result in results if deleted is None or result[0] > deleted[0]]

    def failing(self) -> tuple[str, ...]:
        if not self.assertions:
            return ()
        return tuple(sorted(assertion.name for _, assertion in self.quality() if assertion.failed))


NOTHING_KNOWN = DatasetFact()


def merge_assertions(a: tuple[int, Assertion], b: tuple[int, Assertion]) -> tuple[int, Assertion]:
    """A test that never ran does not replace a result."""
    if (a[1].failed is None) != (b[1].failed is None):
        return b if a[1].failed is None else a
    return later(a, b)


def merge_datasets(a: DatasetFact, b: DatasetFact) -> DatasetFact:
    if b == NOTHING_KNOWN:
        return a
    return DatasetFact(
        latest(a.fields, b.fields),
        (a.owners or b.owners) and latest(a.owners, b.owners),
        (a.description or b.description) and latest(a.description, b.description),
        (a.is_view or b.is_view) and latest(a.is_view, b.is_view),
        unite(a.links, b.links, max) if a.links and b.links else a.links or b.links,
        unite(a.assertions, b.assertions, merge_assertions)
        if a.assertions and b.assertions
        else a.assertions or b.assertions,
        (a.write or b.write) and latest(a.write, b.write),
        a.partitioned or b.partitioned,
        (a.links_deleted or b.links_deleted) and latest(a.links_deleted, b.links_deleted),
        (a.assertions_deleted or b.assertions_deleted) and latest(a.assertions_deleted, b.assertions_deleted),
    )


def _entries(name: str, fact: DatasetFact) -> Entries:
    return {(indexes.LINKED_FROM + link[1:], name): 0 for link in fact.current_links()} if fact.links else {}


def _what_status_reads(fact: DatasetFact) -> tuple[object, ...]:
    # With their times, since those decide between the facets of a dataset's several names.
    return fact.is_view, fact.assertions, fact.assertions_deleted, fact.write, fact.partitioned


def _marks(name: str, old: DatasetFact | None, new: DatasetFact) -> list[str]:
    found = []
    if old is None or _what_status_reads(old) != _what_status_reads(new):
        found.append(marks.DATASET + name)
    if new.links and new.current_links() != (old.current_links() if old else set()):
        found.append(marks.LINKS + name)
    return found


DATASET_FACTS = FactTable("dataset", DatasetFact, _entries, merge=merge_datasets, marks=_marks)


async def combined_fact(read: Reader, names: Iterable[str]) -> DatasetFact:
    """What is known of one dataset under all its names."""
    facts = (await read.many(DATASET_FACTS, names)).values()
    return reduce(merge_datasets, facts) if facts else NOTHING_KNOWN


def is_view(fact: DatasetFact) -> bool:
    return bool(value_of(fact.is_view))


def _partition_entries(key: str, _: bool) -> Entries:
    namespace, name, partition = key.split(SEPARATOR, 2)
    return {(f"{indexes.PARTITIONS}{namespace}{SEPARATOR}{name}", partition): 0}


PARTITION_FACTS = FactTable("partition", bool, _partition_entries, merge=max)
"""That a partition exists. The key is the dataset name and the partition's id."""
