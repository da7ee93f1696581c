"""Turns an event's datasets into facts: the inputs and outputs that it lists, and those that only its facets name."""

import re
from collections.abc import Collection, Iterator
from typing import TypeAlias

from msgspec import json

from runfold.engine.merging import Latest, value_of
from runfold.engine.tables import Facts
from runfold.events import wire
from runfold.events.identifiers import kept_text, ref_of, safe_excerpt, within_limit
from runfold.events.limits import DATASETS
from runfold.events.meaning import Meaning
from runfold.events.memo import remembered
from runfold.events.producers import ASSERTION_FACETS
from runfold.events.secrets import name_without_secrets, without_secrets
from runfold.events.statements import MAX_SQL_LENGTH, only_deletes
from runfold.names import SEPARATOR, join, short_digest
from runfold.spellings import BIGQUERY, without_partition
from runfold.stages.names import dataset_facts
from runfold.stages.names.arrival import Arrival
from runfold.stages.names.column_maps import (
    DECLARED_MAPS,
    Lineage,
    lineage_of_entry,
    read_column_lineage,
    read_dataset_lineage,
    without_columns,
)
from runfold.stages.names.dataset_facts import (
    NOTHING_KNOWN,
    Assertion,
    DatasetFact,
    Measurement,
    Sources,
    Use,
    is_serious,
    merge_uses,
    partition_key,
)
from runfold.stages.names.label_facets import owners_of, tags_of
from runfold.stages.names.pairings import note_sources
from runfold.stages.names.paths import add_dataset_fact, by_dataset, dataset_of, is_folder_of
from runfold.stages.names.schema_facts import Schema, keep_schema, read_schema, with_partition_columns
from runfold.stages.names.sql import add_inferred

_LINK_TYPES = {"TABLE": dataset_facts.TABLE_LINK, "LOCATION": dataset_facts.LOCATION_LINK}
_LIFECYCLE_CHANGES = {"ALTER", "CREATE", "DROP", "OVERWRITE", "RENAME", "TRUNCATE"}
_VALUE_LENGTH = 200
_MOST_SHARED_RESULTS = 50
_MOST_COPIED_RESULTS = 200
_COMMENT = re.compile(r"(?P<literal>'[^']*+')|--[^\n]*+|/\*.*?(?:\*/|\Z)", re.DOTALL)
_TIME_OR_RUN_ID = re.compile(
    r"""[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12} | (?<!\d) 1[6-9]\d{8} (?:\d{3})? (?!\d)
    | (?<!\d) 20\d\d [-_/]? (?:0[1-9]|1[0-2]) [-_/]? [0-3]\d (?:[T\ ]\d[\d:.+-]*+)? (?!\d)""",
    re.VERBOSE,
)
_encode = json.Encoder().encode


Uses: TypeAlias = dict[str, Use]


def _add_use(uses: Uses, name: str, use: Use) -> None:
    uses[name] = merge_uses(uses[name], use) if name in uses else use


def read_datasets(arrival: Arrival) -> None:
    facts, event, meaning, job = arrival.facts, arrival.event, arrival.meaning, arrival.job
    inputs, outputs, at = arrival.inputs, arrival.outputs, meaning.at
    if event.job is None and event.dataset is not None:
        _add_dataset_event(facts, event.dataset, meaning)
        return
    facet = event.job.facets.sql if event.job and event.job.facets else None
    sql = facet.query if facet is not None and not facet.deleted else None
    tested = _tested_together(event, meaning.tests) if meaning.tests else ()
    for dataset in event.inputs or ():
        name, use = _add_dataset(facts, dataset, meaning, job, sql, is_written=False, tested=tested)
        _add_use(inputs, name, use)
    traced: dict[str, Collection[str] | None] = {}
    for dataset in event.outputs or ():
        name, use = _add_dataset(facts, dataset, meaning, job, sql, is_written=True)
        for found in _column_facets(dataset, meaning):
            use.column_map = found.keep(facts, meaning) or use.column_map
            for source in found.named:
                if source not in inputs:
                    meaning.tally.add_datasets(1, len(source))
                    inputs[source] = Use(at, implied=True)
            _list_sources(facts, found, at)
            traced[name] = found.named
        _add_use(outputs, name, use)
        if use.lifecycle is not None and (previous := _renamed_from(dataset)) is not None and previous != name:
            meaning.tally.add_datasets(1, len(previous))
            add_dataset_fact(facts, previous, DatasetFact(named_at=at))
            _add_use(inputs, previous, Use(at, lifecycle=(at, dataset_facts.RENAMED_AWAY)))
    lineage = event.job.facets.lineage if event.job and event.job.facets else None
    if event.job is not None and lineage is not None:
        arrival.sources = at, _add_lineage(facts, event.job, lineage, inputs, outputs, meaning)
    if (inference := arrival.inference) is not None:
        add_inferred(arrival, inference)
        traced.update(inference.outputs)  # SQL also shows filters and joins, which column lineage often leaves out.
    if sql and outputs and only_deletes(sql):
        for use in outputs.values():
            use.only_deletes = True
    if traced and len(outputs) > 1 and len(inputs) > 1:
        note_sources(inputs, outputs, traced)
    arrival.inputs, arrival.outputs = inputs and by_dataset(inputs), outputs and by_dataset(outputs)


def _tested_together(event: wire.Event, tests: wire.Assertions) -> tuple[str, ...]:
    """Name the inputs that share a run's test results, if there are several. Each result stores all the names."""
    inputs = event.inputs or ()
    if len(inputs) < 2 or len(inputs) * len(tests.assertions or ()) > _MOST_SHARED_RESULTS:
        return ()
    return tuple(sorted({dataset_of(ref_of(one.namespace, one.name)) for one in inputs}))


def _list_sources(facts: Facts, found: Lineage, at: int) -> None:
    for source in found.named if found.lists_datasets else ():
        add_dataset_fact(facts, source, DatasetFact(named_at=at))


def _column_facets(dataset: wire.Dataset, meaning: Meaning) -> Iterator[Lineage]:
    """Yield the lineage in each of a dataset's column facets. Callers let a later column map replace an earlier one."""
    for facets in _facet_groups(dataset):
        if facets.columnLineage is not None and (found := read_column_lineage(facets.columnLineage, meaning)):
            yield found
        if facets.lineage is not None and (found := read_dataset_lineage(facets.lineage, meaning)):
            yield found


def _add_lineage(
    facts: Facts, job: wire.Job, facet: wire.Lineage, inputs: Uses, outputs: Uses, meaning: Meaning
) -> Sources:
    at, tally = meaning.at, meaning.tally

    def add_entity(uses: Uses, entity: wire.InputField) -> str | None:
        if entity.type != "DATASET" or entity.namespace is None or entity.name is None:
            return None
        name = ref_of(entity.namespace, entity.name)
        if name not in uses:
            tally.add_datasets(1, len(name))
        add_dataset_fact(facts, name, DatasetFact(named_at=at))
        _add_use(uses, name, Use(at))
        return name

    def is_own_job(entity: wire.InputField) -> bool:
        is_named = (entity.namespace, entity.name) == (job.namespace, job.name)
        return entity.type == "JOB" and (entity.name is None or is_named)

    sources: dict[str, set[str]] = {}
    for entry in () if facet.deleted else facet.entries or ():
        output = add_entity(outputs, entry)
        if output is None and not is_own_job(entry):
            continue
        given = [*(entry.inputs or ()), *(one for field in (entry.fields or {}).values() for one in field.inputs or ())]
        names = {name for entity in given if (name := add_entity(inputs, entity)) is not None}
        if output is not None and (given or entry.inputs is not None) and not any(map(is_own_job, given)):
            tally.add_details(len(names), len(names) * len(output) + sum(map(len, names)))
            sources.setdefault(dataset_of(output), set()).update(map(dataset_of, names))
        if output is not None and (column_map := lineage_of_entry(entry).keep(facts, meaning)):
            outputs[output].column_map = column_map
    return tuple((output, tuple(sorted(names))) for output, names in sorted(sources.items()))


def description_of(facet: wire.Documentation) -> str | None:
    return None if facet.deleted else facet.description and kept_text(facet.description)


def _facet_groups(dataset: wire.Dataset) -> Iterator[wire.DatasetFacets]:
    return filter(None, (dataset.facets, dataset.inputFacets, dataset.outputFacets))


def _add_dataset_event(facts: Facts, dataset: wire.Dataset, meaning: Meaning) -> None:
    name, use = _add_dataset(facts, dataset, meaning, job="", sql=None, is_written=True)
    for found in _column_facets(dataset, meaning):
        _list_sources(facts, found, meaning.at)
        # No job reads the sources, so only a column map can record that the dataset depends on them.
        kept = without_columns(found.named) if found.named and found.content is None else found
        if (column_map := kept.keep(facts, meaning)) is not None:
            meaning.tally.add_datasets(len(found.named), sum(map(len, found.named)))
            facts.append((DECLARED_MAPS, dataset_of(name), (meaning.at, (column_map[1], found.named))))
    given = (facet for facets in _facet_groups(dataset) for facet in (facets.version, facets.lifecycleStateChange))
    measurement = _measurement(dataset, meaning.at)
    if measurement or any(facet is not None and not facet.deleted for facet in given):
        claim = meaning.at, value_of(use.version), value_of(use.lifecycle)
        add_dataset_fact(facts, name, DatasetFact(claims=(claim,), measurement=measurement))
    if (previous := _renamed_from(dataset)) not in (None, name):
        add_dataset_fact(facts, previous or "", DatasetFact(claims=((meaning.at, None, "DROP"),)))


def _measurement(dataset: wire.Dataset, newest_row_at: int) -> Latest[Measurement]:
    if dataset.facets is None or (facet := dataset.facets.runfold_measurement) is None:
        return None
    measured_at = facet.measuredAt and max(facet.measuredAt, newest_row_at)
    return measured_at or newest_row_at, Measurement(newest_row_at, measured_at)


def _renamed_from(dataset: wire.Dataset) -> str | None:
    for facets in _facet_groups(dataset):
        change = facets.lifecycleStateChange
        if change is not None and _lifecycle(change) == "RENAME" and change.previousIdentifier is not None:
            return ref_of(change.previousIdentifier.namespace, change.previousIdentifier.name)
    return None


def _add_dataset(
    facts: Facts,
    dataset: wire.Dataset,
    meaning: Meaning,
    job: str,
    sql: str | None,
    is_written: bool,
    tested: tuple[str, ...] = (),
) -> tuple[str, Use]:
    """Add the facts about one dataset of an event, and return its name and how the event's run uses it."""
    name, at = ref_of(dataset.namespace, dataset.name), meaning.at
    if "=" in name:
        name = _table_in(name, dataset) or name
    fact, use, tally = DatasetFact(named_at=at), Use(at), meaning.tally
    tally.add_datasets(1, len(name))
    schema = None
    for facets in _facet_groups(dataset):
        if facets.schema is not None:
            schema = read_schema(facets.schema, meaning) or schema
        if facets.ownership is not None:
            fact.owners = (at, owners_of(facets.ownership))
        if facets.tags is not None:
            fact.tags = (at, tags_of(facets.tags))
        if facets.documentation is not None:
            fact.description = (at, description_of(facets.documentation))
        if facets.symlinks is not None:
            _add_links(facts, fact, facets.symlinks, meaning, name)
        for facet_name in ASSERTION_FACETS:
            if (results := getattr(facets, facet_name)) is not None:
                _add_assertions(fact, results, meaning, job, sql)
        # Readers often call a view a table, and that must not stop it being looked through.
        if facets.datasetType is not None and ((is_view := _is_view(facets.datasetType)) or is_written):
            fact.is_view = (at, is_view)
        if (statistics := facets.outputStatistics) is not None:
            use.rows = (at, None if statistics.deleted else statistics.rowCount)
            use.size = None if statistics.size is None and not statistics.deleted else (at, statistics.size)
        if (version := facets.version) is not None:
            number = None if version.deleted else version.datasetVersion
            use.version = (at, None if number is None else without_secrets(str(number)))
        if facets.lifecycleStateChange is not None and is_written:
            use.lifecycle = (at, _lifecycle(facets.lifecycleStateChange))
        if facets.subset is not None and dataset_of(name) == name:
            partitions = _partitions(facets.subset, dataset.name)
            tally.add_datasets(len(partitions), len(partitions) * len(name) + sum(map(len, partitions)))
            use.partitions, fact.partitioned = (at, partitions), fact.partitioned or bool(partitions)
            facts += [(dataset_facts.PARTITION_FACTS, name + SEPARATOR + partition, True) for partition in partitions]
    if meaning.tests is not None and not is_written:
        _add_assertions(fact, meaning.tests, meaning, job, sql, tested)
    if fact.assertions:
        _add_partition_tests(facts, name, use, fact.assertions)
    if schema is not None:
        _add_schema(facts, name, fact, use, schema, meaning, is_written)
    if meaning.views and (by_dialect := meaning.views.get((dataset.namespace, dataset.name))) is not None:
        fact.is_view = (at, by_dialect)
    add_dataset_fact(facts, name, fact)
    return name, use


def _table_in(path: str, dataset: wire.Dataset) -> str | None:
    facets = (one.symlinks for one in _facet_groups(dataset) if one.symlinks and not one.symlinks.deleted)
    linked = (ref_of(link.namespace, link.name) for facet in facets for link in facet.identifiers or ())
    return next((table for table in linked if is_folder_of(path, table)), None)


def _lifecycle(facet: wire.LifecycleStateChange) -> str | None:
    change = (facet.lifecycleStateChange or "").upper()
    return change if change in _LIFECYCLE_CHANGES and not facet.deleted else None


def _is_view(facet: wire.DatasetType) -> bool:
    is_view = not facet.deleted and (facet.datasetType or "").upper() == "VIEW"
    return is_view and "MATERIALIZED" not in (facet.subType or "").upper()


def _add_schema(
    facts: Facts, sent: str, fact: DatasetFact, use: Use, schema: Schema, meaning: Meaning, is_written: bool
) -> None:
    at, content = meaning.at, schema.content
    if content is None:
        fact.schemas_deleted = (at, None)
        return
    if schema.characters:
        meaning.tally.add_details(0, schema.characters)
    if not schema.is_empty:
        dataset, in_path = without_partition(sent) if "=" in sent or BIGQUERY in sent else (sent, None)
        if partition := in_path or (use.partitions and next(iter(use.named_partitions), None)):
            content = with_partition_columns(content, partition)
        use.schema = at, keep_schema(facts, dataset, content, at, is_written)
    fact.schemas = {dataset_facts.schema_rank(schema.is_typed, is_written): (at, content.value)}


def _add_links(facts: Facts, fact: DatasetFact, facet: wire.Symlinks, meaning: Meaning, name: str) -> None:
    at = meaning.at
    if facet.deleted:
        fact.links_deleted = (at, None)
        return
    for identifier in facet.identifiers or ():
        other = ref_of(identifier.namespace, identifier.name)
        meaning.tally.add_datasets(1, len(name) + len(other))
        if is_folder_of(other, name):
            continue
        fact.links = fact.links or {}
        fact.links[_LINK_TYPES.get((identifier.type or "").upper(), dataset_facts.OTHER_LINK) + dataset_of(other)] = at
        add_dataset_fact(facts, other, NOTHING_KNOWN)


def _add_assertions(
    fact: DatasetFact, facet: wire.Assertions, meaning: Meaning, job: str, sql: str | None, tables: tuple[str, ...] = ()
) -> None:
    at, by_name_alone = meaning.at, meaning.owns_every_test
    if facet.deleted:
        fact.assertions_deleted = (at, None)
        return
    meaning.tally.add_details(len(facet.assertions or ()), 0)
    fact.testers = {job: at} if facet.assertions else fact.testers
    query = _digest_of_sql(sql) if sql and not by_name_alone else ""
    for given in facet.assertions or ():
        name = within_limit(given.name or given.assertion or "", "an assertion's name")
        # Without a name, one kind of test on two columns is still two results.
        column = () if given.name else (given.column or "",)
        test = join(name, *column) if by_name_alone else join(name, *column or ("",), short_digest(job))
        # Each job's result is kept even of a test that jobs share, since a policy may come to ignore one of the jobs.
        key = test + SEPARATOR + short_digest(job) if by_name_alone else test
        failed = None if given.success is None else not given.success
        expected, actual = (_shown(value) if failed else None for value in (given.expected, given.actual))
        assertion = Assertion(failed, name, given.column, given.severity, job, expected, actual, by_name_alone)
        assertion.tables = tables
        if not by_name_alone and (query or given.expected is not None):
            assertion.definition = query, short_digest(text) if (text := _shown(given.expected)) else ""
        result = at, assertion
        fact.assertions = fact.assertions or {}
        fact.assertions[key] = dataset_facts.merge_assertions(fact.assertions.get(key, result), result)
        if failed is None:
            fact.not_run = fact.not_run or {}
            fact.not_run[key] = at


def _add_partition_tests(facts: Facts, sent: str, use: Use, results: dataset_facts.Results) -> None:
    """Keep the results for each partition that was tested. With several partitions, there is a limit on the copies."""
    dataset, in_path = without_partition(sent) if "=" in sent or BIGQUERY in sent else (sent, None)
    partitions = (in_path,) if in_path else use.named_partitions
    if not partitions or (len(partitions) - 1) * len(results) > _MOST_COPIED_RESULTS:
        return
    ran = ((key, at, result) for key, (at, result) in results.items() if result.failed is not None)
    if verdicts := {short_digest(key): (at, is_serious(result)) for key, at, result in ran}:
        facts += [(dataset_facts.PARTITION_TESTS, partition_key(dataset, one), verdicts) for one in partitions]


@remembered
def _digest_of_sql(sql: str) -> str:
    """Make a digest of SQL that leaves out its comments, times and run ids, since those may differ in each run."""
    # Secrets are removed as they are in the archive, so that a rebuild gives the same digest.
    text = _COMMENT.sub(lambda found: found["literal"] or " ", without_secrets(sql)[:MAX_SQL_LENGTH])
    return short_digest(" ".join(_TIME_OR_RUN_ID.sub("0", text).split()))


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
    DATASETS.check(len(found))  # Check the limit first, since hiding secrets in each id is slow.
    return tuple(sorted({name_without_secrets(within_limit(id_, "a partition's id")) for id_ in found}))


def _below(dataset: str, location: str) -> str:
    """Return a location's path below the dataset, or an empty string if it is not below the dataset.

    The location may start with a scheme and a host, which the dataset's name lacks.
    """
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
