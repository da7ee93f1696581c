"""One mention of a dataset to facts."""

from msgspec import json

from runfold.engine.merging import value_of
from runfold.engine.tables import Facts
from runfold.events import wire
from runfold.events.identifiers import MAX_NAME_LENGTH, MOST_OWNERS, kept_text, ref_of, safe_excerpt, within_limit
from runfold.events.limits import DATASETS, Tally
from runfold.events.meaning import Meaning
from runfold.events.secrets import without_secrets
from runfold.features.datasets.facts import (
    DATASET_FACTS,
    LOCATION_LINK,
    NOTHING_KNOWN,
    OTHER_LINK,
    PARTITION_FACTS,
    TABLE_LINK,
    Assertion,
    DatasetFact,
    Use,
    merge_assertions,
    schema_rank,
)
from runfold.names import SEPARATOR, join, short_digest

_LINK_TYPES = {"TABLE": TABLE_LINK, "LOCATION": LOCATION_LINK}
_LIFECYCLE_CHANGES = {"ALTER", "CREATE", "DROP", "OVERWRITE", "RENAME", "TRUNCATE"}
_VALUE_LENGTH = 200
_encode = json.Encoder().encode


def owners_of(facet: wire.Ownership) -> tuple[str, ...]:
    return () if facet.deleted else tuple([kept_text(owner.name) for owner in (facet.owners or ())[:MOST_OWNERS]])


def description_of(facet: wire.Documentation) -> str | None:
    return None if facet.deleted else facet.description and kept_text(facet.description)


def facet_groups(dataset: wire.Dataset) -> list[wire.DatasetFacets]:
    return [facets for facets in (dataset.facets, dataset.inputFacets, dataset.outputFacets) if facets is not None]


def add_dataset_event(facts: Facts, dataset: wire.Dataset, meaning: Meaning) -> None:
    name, use = add_dataset(facts, dataset, meaning, job="", is_written=True)
    given = (facet for facets in facet_groups(dataset) for facet in (facets.version, facets.lifecycleStateChange))
    if any(facet is not None and not facet.deleted for facet in given):
        claim = meaning.at, value_of(use.version), value_of(use.lifecycle)
        facts.append((DATASET_FACTS, name, DatasetFact(claims=(claim,))))
    if (previous := renamed_from(dataset)) not in (None, name):
        facts.append((DATASET_FACTS, previous or "", DatasetFact(claims=((meaning.at, None, "DROP"),))))


def renamed_from(dataset: wire.Dataset) -> str | None:
    for facets in facet_groups(dataset):
        change = facets.lifecycleStateChange
        if change is not None and _lifecycle(change) == "RENAME" and change.previousIdentifier is not None:
            return ref_of(change.previousIdentifier.namespace, change.previousIdentifier.name)
    return None


def add_dataset(facts: Facts, dataset: wire.Dataset, meaning: Meaning, job: str, is_written: bool) -> tuple[str, Use]:
    """Return its name, and how a run that mentions it uses it."""
    name, at = ref_of(dataset.namespace, dataset.name), meaning.at
    fact, use, tally = DatasetFact(), Use(at), meaning.tally
    tally.add_datasets(1, len(name))
    for facets in facet_groups(dataset):
        if facets.schema is not None:
            _add_schema(fact, facets.schema, meaning, is_written)
        if facets.ownership is not None:
            fact.owners = (at, owners_of(facets.ownership))
        if facets.documentation is not None:
            fact.description = (at, description_of(facets.documentation))
        if facets.symlinks is not None:
            _add_links(facts, fact, facets.symlinks, meaning, name)
        if facets.dataQualityAssertions is not None:
            _add_assertions(fact, facets.dataQualityAssertions, meaning, job)
        if facets.greatExpectations_assertions is not None:
            _add_assertions(fact, facets.greatExpectations_assertions, meaning, job)
        # Readers often call a view a table, and that must not stop it being looked through.
        if facets.datasetType is not None and ((is_view := _is_view(facets.datasetType)) or is_written):
            fact.is_view = (at, is_view)
        if (statistics := facets.outputStatistics) is not None:
            use.rows = (at, None if statistics.deleted else statistics.rowCount)
        if (version := facets.version) is not None:
            number = None if version.deleted else version.datasetVersion
            use.version = (at, None if number is None else without_secrets(str(number)))
        if facets.lifecycleStateChange is not None and is_written:
            use.lifecycle = (at, _lifecycle(facets.lifecycleStateChange))
        if facets.subset is not None:
            partitions = _partitions(facets.subset, dataset.name)
            tally.add_datasets(len(partitions), len(partitions) * len(name) + sum(map(len, partitions)))
            use.partitions, fact.partitioned = (at, partitions), fact.partitioned or bool(partitions)
            facts += [(PARTITION_FACTS, name + SEPARATOR + partition, True) for partition in partitions]
    if meaning.views and (by_dialect := meaning.views.get((dataset.namespace, dataset.name))) is not None:
        fact.is_view = (at, by_dialect)
    facts.append((DATASET_FACTS, name, fact))
    return name, use


def _lifecycle(facet: wire.LifecycleStateChange) -> str | None:
    change = (facet.lifecycleStateChange or "").upper()
    return change if change in _LIFECYCLE_CHANGES and not facet.deleted else None


def _is_view(facet: wire.DatasetType) -> bool:
    is_view = not facet.deleted and (facet.datasetType or "").upper() == "VIEW"
    return is_view and "MATERIALIZED" not in (facet.subType or "").upper()


def _add_schema(fact: DatasetFact, facet: wire.Schema, meaning: Meaning, is_written: bool) -> None:
    at = meaning.at
    if facet.deleted:
        fact.schemas_deleted = (at, None)
        return
    fields = facet.fields or []
    if any(field.fields for field in fields):
        fields = _flattened(fields, meaning.tally)
    rank = schema_rank(any(field.type for field in fields), is_written)
    fact.schemas = {rank: (at, _encode([(field.name, field.type) for field in fields]))}


def _flattened(fields: list[wire.SchemaField], tally: Tally) -> list[wire.SchemaField]:
    flat, pending = [], [("", field) for field in reversed(fields)]
    while pending:
        prefix, field = pending.pop()
        flat.append(wire.SchemaField(name := (prefix + field.name)[:MAX_NAME_LENGTH], field.type))
        if field.fields:
            tally.add_details(0, len(field.fields) * len(name))
            pending += [(name + ".", inner) for inner in reversed(field.fields)]
    return flat


def _add_links(facts: Facts, fact: DatasetFact, facet: wire.Symlinks, meaning: Meaning, name: str) -> None:
    at = meaning.at
    if facet.deleted:
        fact.links_deleted = (at, None)
        return
    for identifier in facet.identifiers or ():
        other = ref_of(identifier.namespace, identifier.name)
        meaning.tally.add_datasets(1, len(name) + len(other))
        fact.links = fact.links or {}
        fact.links[_LINK_TYPES.get((identifier.type or "").upper(), OTHER_LINK) + other] = at
        facts.append((DATASET_FACTS, other, NOTHING_KNOWN))


def _add_assertions(fact: DatasetFact, facet: wire.Assertions, meaning: Meaning, job: str) -> None:
    at, by_name_alone = meaning.at, meaning.owns_every_test
    if facet.deleted:
        fact.assertions_deleted = (at, None)
        return
    meaning.tally.add_details(len(facet.assertions or ()), 0)
    for given in facet.assertions or ():
        name = within_limit(given.name or given.assertion or "", "an assertion's name")
        # Without a name, one kind of test on two columns is still two results.
        column = () if given.name else (given.column or "",)
        key = join(name, *column) if by_name_alone else join(name, *column or ("",), short_digest(job))
        failed = None if given.success is None else not given.success
        expected, actual = (_shown(value) if failed else None for value in (given.expected, given.actual))
        result = (at, Assertion(failed, name, given.column, given.severity, job, expected, actual, by_name_alone))
        fact.assertions = fact.assertions or {}
        fact.assertions[key] = merge_assertions(fact.assertions.get(key, result), result)
        if failed is None:
            fact.not_run = fact.not_run or {}
            fact.not_run[key] = at


def _shown(value: object) -> str | None:
    if value is None:
        return None
    return safe_excerpt(value if isinstance(value, str) else _encode(value).decode(), _VALUE_LENGTH)


def _partitions(facet: wire.Subset, dataset: str) -> tuple[str, ...]:
    found: set[str] = set()
    for condition in () if facet.deleted else filter(None, (facet.outputCondition, facet.inputCondition)):
        if condition.type == "partition":
            found.update(filter(None, map(_partition_id, condition.partitions or ())))
        elif condition.type == "location":
            found.update(_below(dataset, location) for location in condition.locations or ())
    if "" in found:
        return ()
    DATASETS.check(len(found))  # Before the slow part.
    return tuple(sorted({without_secrets(within_limit(id_, "a partition's id")) for id_ in found}))


def _below(dataset: str, location: str) -> str:
    """Empty unless the location is below the dataset. It may start with a scheme and a host, which the name lacks."""
    path, top = location.strip("/"), dataset.strip("/") + "/"
    for candidate in (path, path.partition(":")[2].lstrip("/"), path.partition("://")[2].partition("/")[2]):
        if candidate.startswith(top):
            return candidate.removeprefix(top)
    return ""


def _partition_id(partition: wire.Partition) -> str:
    if partition.identifier not in (None, ""):
        return str(partition.identifier)
    dimensions = sorted((partition.dimensions or {}).items())
    return "/".join(
        f"{key}={value if isinstance(value, str) else _encode(value).decode()}" for key, value in dimensions
    )
