"""One mention of a dataset to facts."""

from msgspec import json

from runfold.events import wire
from runfold.events.identifiers import ref_of, within_limit
from runfold.events.producers.dialect import Meaning
from runfold.rules.datasets import (
    DATASET_FACTS,
    LOCATION_LINK,
    NOTHING_KNOWN,
    OTHER_LINK,
    PARTITION_FACTS,
    TABLE_LINK,
    Assertion,
    DatasetFact,
    merge_assertions,
)
from runfold.rules.merging import value_of
from runfold.rules.names import SEPARATOR, join
from runfold.rules.runs import Use
from runfold.rules.tables import Facts

_LINK_TYPES = {"TABLE": TABLE_LINK, "LOCATION": LOCATION_LINK}
_encode = json.Encoder().encode


def owners_of(facet: wire.Ownership) -> tuple[str, ...]:
    return () if facet.deleted else tuple([owner.name for owner in facet.owners or ()])


def add_dataset(facts: Facts, dataset: wire.Dataset, meaning: Meaning, may_write: bool = False) -> tuple[str, Use]:
    """Return its name, and how a run that mentions it uses it. `may_write` is for a dataset event."""
    name, at = ref_of(dataset.namespace, dataset.name), meaning.at
    fact, use = DatasetFact(), Use(at)
    for facets in (dataset.facets, dataset.inputFacets, dataset.outputFacets):
        if facets is None:
            continue
        if (schema := facets.schema) is not None:
            fact.fields = (at, b"[]" if schema.deleted else _encode(schema.fields or ()))
        if facets.ownership is not None:
            fact.owners = (at, owners_of(facets.ownership))
        if (documentation := facets.documentation) is not None:
            fact.description = (at, None if documentation.deleted else documentation.description)
        if facets.symlinks is not None:
            _add_links(facts, fact, facets.symlinks, at)
        if facets.dataQualityAssertions is not None:
            _add_assertions(fact, facets.dataQualityAssertions, at)
        if (statistics := facets.outputStatistics) is not None:
            use.rows = (at, None if statistics.deleted else statistics.rowCount)
        if (version := facets.version) is not None:
            number = None if version.deleted else version.datasetVersion
            use.version = (at, None if number is None else str(number))
        if (lifecycle := facets.lifecycleStateChange) is not None:
            use.dropped = (at, not lifecycle.deleted and (lifecycle.lifecycleStateChange or "").upper() == "DROP")
        if facets.subset is not None:
            partitions = _partitions(facets.subset)
            use.partitions, fact.partitioned = (at, partitions), fact.partitioned or bool(partitions)
            facts += [(PARTITION_FACTS, name + SEPARATOR + partition, True) for partition in partitions]
        if may_write and ((version and not version.deleted) or (lifecycle and not lifecycle.deleted)):
            fact.write = (at, (value_of(use.version), bool(value_of(use.dropped))))
    if meaning.views and (is_view := meaning.views.get((dataset.namespace, dataset.name))) is not None:
        fact.is_view = (at, is_view)
    facts.append((DATASET_FACTS, name, fact))
    return name, use


def _add_links(facts: Facts, fact: DatasetFact, facet: wire.Symlinks, at: int) -> None:
    if facet.deleted:
        fact.links_deleted = (at, None)
        return
    for identifier in facet.identifiers or ():
        other = ref_of(identifier.namespace, identifier.name)
        fact.links = fact.links or {}
        fact.links[_LINK_TYPES.get((identifier.type or "").upper(), OTHER_LINK) + other] = at
        facts.append((DATASET_FACTS, other, NOTHING_KNOWN))


def _add_assertions(fact: DatasetFact, facet: wire.Assertions, at: int) -> None:
    if facet.deleted:
        fact.assertions_deleted = (at, None)
        return
    for given in facet.assertions or ():
        name = within_limit(given.name or given.assertion or "", "an assertion's name")
        # Without a name, one kind of test on two columns is still two results.
        key = join(name) if given.name else join(name, given.column or "")
        failed = None if given.success is None else not given.success
        result = (at, Assertion(failed, name, given.column, given.severity))
        fact.assertions = fact.assertions or {}
        fact.assertions[key] = merge_assertions(fact.assertions.get(key, result), result)


def _partitions(facet: wire.Subset) -> tuple[str, ...]:
    found = {
        _partition_id(partition)
        for condition in (facet.outputCondition, facet.inputCondition)
        if not facet.deleted and condition is not None and condition.type == "partition"
        for partition in condition.partitions or ()
    }
    return tuple(sorted(within_limit(id_, "a partition's id") for id_ in found if id_))


def _partition_id(partition: wire.Partition) -> str:
    if partition.identifier not in (None, ""):
        return str(partition.identifier)
    dimensions = sorted((partition.dimensions or {}).items())
    return "/".join(
        f"{key}={value if isinstance(value, str) else _encode(value).decode()}" for key, value in dimensions
    )
