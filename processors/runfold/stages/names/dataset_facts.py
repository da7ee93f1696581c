"""The dataset fact: what events say about one dataset name. Aliases are resolved later."""

from collections.abc import Iterable
from functools import reduce
from typing import Final, TypeAlias

from msgspec import json
from msgspec.structs import replace

from runfold.engine.merging import (
    Key,
    Latest,
    Merge,
    Stored,
    Value,
    holds_since,
    later,
    latest,
    newest,
    union,
    unite,
)
from runfold.engine.reading import Reader
from runfold.engine.signals import Signal
from runfold.engine.tables import Entries, FactTable
from runfold.events.run_tests import is_warning
from runfold.names import SEPARATOR
from runfold.stages.names import keys as dataset_keys

RENAMED_AWAY: Final = "RENAMED"
"""The `lifecycle` of an input that the run renamed, and so dropped."""


Sources: TypeAlias = tuple[tuple[str, tuple[str, ...]], ...]
"""Outputs, each with the inputs that the `lineage` facet gives it."""


class Use(Stored):
    """A run's use of one dataset name."""

    at: int
    rows: Latest[int | None] = None
    version: Latest[str | None] = None
    lifecycle: Latest[str | None] = None
    partitions: Latest[tuple[str, ...]] = None
    implied: bool = False
    """Only column lineage names this input, so it may be no dataset at all."""

    paths: tuple[str, ...] = ()
    """The partitions that the run named by path, which add up over events. An empty path means the whole dataset."""
    schema: Latest[int] = None
    column_map: Latest[int | None] = None
    """`schema` and `column_map` hold content ids; see contents.py."""
    size: Latest[int | None] = None
    lead: int = 0
    """How far `at` was ahead of the time that its event was received; see ahead.py."""
    inferred: bool = False
    """No event of the run lists this dataset on this side, but the run's SQL names it."""
    sources: tuple[str, ...] = ()
    """The inputs that SQL or column lineage shows to feed this output, if the run has several; see pairings.py."""
    only_deletes: bool = False
    """Each event that lists this output has SQL that only deletes some rows."""

    @property
    def named_partitions(self) -> tuple[str, ...]:
        if self.paths:
            return self.paths if self.paths[0] else ()
        return () if self.partitions is None else self.partitions[1]


def merge_uses(a: Use, b: Use) -> Use:
    return Use(
        a.at if a.at > b.at else b.at,
        (a.rows or b.rows) and latest(a.rows, b.rows),
        (a.version or b.version) and latest(a.version, b.version),
        (a.lifecycle or b.lifecycle) and latest(a.lifecycle, b.lifecycle),
        (a.partitions or b.partitions) and latest(a.partitions, b.partitions),
        a.implied and b.implied,
        (a.paths or b.paths) and union(a.paths or ("",), b.paths or ("",)),
        (a.schema or b.schema) and latest(a.schema, b.schema),
        (a.column_map or b.column_map) and latest(a.column_map, b.column_map),
        (a.size or b.size) and latest(a.size, b.size),
        (a.lead or b.lead) and max((a.at, a.lead), (b.at, b.lead))[1],
        (a.inferred or b.inferred) and (a.inferred or a.implied) and (b.inferred or b.implied),
        (a.sources or b.sources) and union(a.sources, b.sources),
        a.only_deletes and b.only_deletes,
    )


def inferred_names(inputs: dict[str, Use], outputs: dict[str, Use]) -> list[str]:
    return [name for uses in (inputs, outputs) for name, use in uses.items() if use.inferred]


# A link's key is one of these types and the name that it points to.
TABLE_LINK, LOCATION_LINK, OTHER_LINK = "T", "L", "O"


CLAIMS_KEPT = 100


class Assertion(Stored):
    failed: bool | None
    """None if the test never ran."""
    name: str
    column: str | None
    severity: str | None
    job: str | None = None
    """Empty for a dataset event, and None in a result from format 1."""
    expected: str | None = None
    actual: str | None = None
    lapses: bool = False
    """Whether the result is dropped once a build ends without reporting it."""
    definition: tuple[str, ...] = ()
    """Digests of the job's SQL and of the expected value, each empty if unknown. A result that lapses has none."""
    tables: tuple[str, ...] = ()
    """The names of the datasets that were given this one result, if the test read several."""


def is_serious(result: Assertion) -> bool:
    return bool(result.failed) and not is_warning(result.severity)


def schema_rank(typed: bool, from_writer: bool) -> int:
    return 2 * typed + from_writer


WRITTEN = schema_rank(typed=True, from_writer=True)


Results: TypeAlias = dict[str, tuple[int, Assertion]]
Claims: TypeAlias = tuple[tuple[int, str | None, str | None], ...]


class Stamped(Stored):
    """A dataset's claims and test results as their events stamped them, with the leads of those that were ahead."""

    claims: Claims
    assertions: Results | None
    cleared_failures: Results | None
    leads: dict[str, int]


class Measurement(Stored):
    """What someone found by looking at a dataset's rows."""

    newest_row_at: int
    measured_at: int | None


class DatasetFact(Stored):
    schemas: dict[int, tuple[int, bytes]] | None = None
    """The latest schema of each `schema_rank`, as JSON [name, type] pairs.

    It stays encoded because most events repeat it, and only a view needs it decoded.
    """
    owners: Latest[tuple[str, ...]] = None
    description: Latest[str | None] = None
    is_view: Latest[bool] = None
    links: dict[str, int] | None = None
    """When each symlink was last declared."""
    assertions: Results | None = None
    claims: Claims = ()
    """The time, version and lifecycle change of the latest dataset events, newest first."""
    partitioned: bool = False
    links_deleted: Latest[None] = None
    assertions_deleted: Latest[None] = None
    schemas_deleted: Latest[None] = None
    not_run: dict[str, int] | None = None
    """When each assertion was last reported as never having run."""
    named_at: int | None = None
    """When an event last listed this name."""
    retirement: Latest[bool] = None
    was_retired: bool = False
    """A round found the dataset retired under another name. From then on, each event must wake its status."""
    tags: Latest[tuple[str, ...]] = None
    cleared_failures: Results | None = None
    """The last failure of each assertion that now passes. It counts again if the pass proves to be stamped ahead."""
    stamped: Stamped | None = None
    """Set only if an event was stamped ahead. `claims` and `assertions` are then made from it; see ahead.py."""
    testers: dict[str, int] | None = None
    """When each job first reported an assertion."""
    measurement: Latest[Measurement] = None

    @property
    def retired(self) -> bool:
        return holds_since(self.retirement, self.named_at)

    def current_links(self) -> set[str]:
        deleted = self.links_deleted
        if deleted is None:
            return set(self.links or ())
        return {link for link, at in (self.links or {}).items() if at > deleted[0]}

    def schema(self) -> bytes:
        deleted = self.schemas_deleted
        best_first = sorted((self.schemas or {}).items(), reverse=True)
        return next((fields for _, (at, fields) in best_first if deleted is None or at > deleted[0]), b"[]")

    def written_schema(self) -> bytes | None:
        """Return the latest typed schema that a writer gave, unless it has been deleted since."""
        found, deleted = self.schemas.get(WRITTEN) if self.schemas else None, self.schemas_deleted
        return found[1] if found and (deleted is None or found[0] > deleted[0]) else None


NOTHING_KNOWN = DatasetFact()


def merge_assertions(a: tuple[int, Assertion], b: tuple[int, Assertion]) -> tuple[int, Assertion]:
    """Keep the later of two results, except that a test that never ran does not replace one that did."""
    if (a[1].failed is None) != (b[1].failed is None):
        return b if a[1].failed is None else a
    return later(a, b)


def _merge_maps(a: dict[Key, Value] | None, b: dict[Key, Value], merge: Merge[Value]) -> dict[Key, Value]:
    return unite(a, b, merge) if a else b


def _merge_claims(a: Claims, b: Claims) -> Claims:
    """Keep the latest claims, and the latest of each lifecycle change, so that upkeep cannot push out a write."""
    every = newest(a, b, len(a) + len(b))
    latest_of_kind = {claim[2]: claim for claim in reversed(every)}.values()
    return every[:CLAIMS_KEPT] + tuple(claim for claim in every[CLAIMS_KEPT:] if claim in latest_of_kind)


def merge_datasets(a: DatasetFact, b: DatasetFact) -> DatasetFact:
    """Merge two facts about one name. Most fields are empty in `b`, and testing for that is quicker than a call."""
    if a.stamped or b.stamped:
        leads = unite(a.stamped.leads if a.stamped else {}, b.stamped.leads if b.stamped else {}, max)
        return _as_received(merge_datasets(as_stamped(a), as_stamped(b)), leads)
    fact = replace(a)
    if b.named_at is not None and (a.named_at is None or b.named_at > a.named_at):
        fact.named_at = b.named_at
    if b.schemas:
        fact.schemas = _merge_maps(a.schemas, b.schemas, later)
    if b.links:
        fact.links = _merge_maps(a.links, b.links, max)
    if b.assertions:
        fact.assertions = _merge_maps(a.assertions, b.assertions, merge_assertions)
        fact.cleared_failures = _cleared_failures(a, b, fact.assertions)
    if b.testers:
        fact.testers = _merge_maps(a.testers, b.testers, min)
    if b.measurement:
        fact.measurement = latest(a.measurement, b.measurement)
    if b.not_run:
        fact.not_run = _merge_maps(a.not_run, b.not_run, max)
    if b.claims:
        fact.claims = _merge_claims(a.claims, b.claims)
    if b.owners or b.tags or b.description:
        fact.owners, fact.tags = latest(a.owners, b.owners), latest(a.tags, b.tags)
        fact.description = latest(a.description, b.description)
    if b.is_view:
        fact.is_view = latest(a.is_view, b.is_view)
    if b.links_deleted or b.assertions_deleted or b.schemas_deleted or b.retirement:
        fact.links_deleted = latest(a.links_deleted, b.links_deleted)
        fact.assertions_deleted = latest(a.assertions_deleted, b.assertions_deleted)
        fact.schemas_deleted = latest(a.schemas_deleted, b.schemas_deleted)
        fact.retirement = latest(a.retirement, b.retirement)
    if b.partitioned or b.was_retired:
        fact.partitioned, fact.was_retired = a.partitioned or b.partitioned, a.was_retired or b.was_retired
    return fact


def _cleared_failures(a: DatasetFact, b: DatasetFact, standing: Results) -> Results | None:
    failures: Results = {}
    for results in (a.cleared_failures, b.cleared_failures, a.assertions, b.assertions):
        for key, result in results.items() if results else ():
            if result[1].failed and not standing[key][1].failed:
                failures[key] = later(failures.get(key, result), result)
    return failures or None


def dataset_with_lead(fact: DatasetFact, lead: int) -> DatasetFact:
    """Note on the fact of a single event that it was received this long before its stamp."""
    return _as_received(fact, dict.fromkeys(_lead_keys(fact), lead))


def as_stamped(fact: DatasetFact) -> DatasetFact:
    """Return the fact with its times as its events gave them."""
    if (given := fact.stamped) is None:
        return fact
    return replace(
        fact, claims=given.claims, assertions=given.assertions, cleared_failures=given.cleared_failures, stamped=None
    )


def _as_received(fact: DatasetFact, leads: dict[str, int]) -> DatasetFact:
    """Take a fact with its times as stamped, and move each claim and test result back by its lead."""
    if not (leads := {key: leads[key] for key in _lead_keys(fact) if key in leads}):
        return fact

    def moved(results: Results | None) -> Results:
        given = (results or {}).items()
        return {key: (at - leads.get(_lead_key(at, key, one.failed), 0), one) for key, (at, one) in given}

    claims = tuple((claim[0] - leads.get(_lead_key(*claim), 0), claim[1], claim[2]) for claim in fact.claims)
    # Results that were received at one instant keep the order of their stamps.
    assertions = unite(moved(fact.assertions), moved(fact.cleared_failures), lambda a, b: b if b[0] > a[0] else a)
    stamped = Stamped(fact.claims, fact.assertions, fact.cleared_failures, leads)
    return replace(
        fact,
        claims=_merge_claims(claims, ()),
        assertions=assertions or None,
        cleared_failures=None,
        stamped=stamped,
    )


def _lead_keys(fact: DatasetFact) -> list[str]:
    results = (*(fact.assertions or {}).items(), *(fact.cleared_failures or {}).items())
    return [
        *(_lead_key(*claim) for claim in fact.claims),
        *(_lead_key(at, key, one.failed) for key, (at, one) in results),
    ]


def _lead_key(stamp: int, *subject: str | bool | None) -> str:
    """Name one claim or result, so that a lead moves no other that has the same stamp."""
    return json.encode((stamp, *subject)).decode()


def _entries(name: str, fact: DatasetFact) -> Entries:
    return {(dataset_keys.LINKED_FROM + link[1:], name): 0 for link in fact.current_links()} if fact.links else {}


DATASET_FACTS = FactTable("dataset", DatasetFact, _entries, merge=merge_datasets, recurs=True)


LISTED = Signal("listed", recorded=True)
"""An event listed this dataset name for the first time."""


async def combined_fact(read: Reader, names: Iterable[str]) -> DatasetFact:
    """Merge what is known of one dataset under all its names."""
    facts = (await read.many(DATASET_FACTS, names)).values()
    return reduce(merge_datasets, facts) if facts else NOTHING_KNOWN


async def listed_inputs(read: Reader, inputs: dict[str, Use]) -> tuple[dict[str, Use], list[str]]:
    """Split a run's inputs into real inputs, and names from its column lineage that no event lists as a dataset."""
    implied = [name for name, use in inputs.items() if use.implied]
    if not implied:
        return inputs, []
    listed = await read.many(DATASET_FACTS, implied)
    kept = {name: use for name, use in inputs.items() if not use.implied or name in listed}
    return kept, [name for name in implied if name not in listed]


def partition_key(dataset: str, partition: str) -> str:
    return dataset + SEPARATOR + partition


def split_partition_key(key: str) -> tuple[str, str]:
    namespace, name, partition = key.split(SEPARATOR, 2)
    return namespace + SEPARATOR + name, partition


def _partition_entries(key: str, _: bool) -> Entries:
    dataset, partition = split_partition_key(key)
    return {(dataset_keys.PARTITIONS + dataset, partition): 0}


PARTITION_FACTS = FactTable("partition", bool, _partition_entries, merge=max)
"""Records that a partition exists. The key is the dataset name and the partition's id."""

PARTITION_TESTS = FactTable[dict[str, tuple[int, bool]]](
    "partition-tests", dict[str, tuple[int, bool]], merge=lambda a, b: unite(a, b, max)
)
"""For each partition, when each assertion last ran on it and whether it failed, by the digest of the assertion's key.

A warning counts as a pass. The dataset's own fact has only the latest result, whichever partition that was for.
"""
