"""When each distinct schema of a dataset name was given."""

from functools import lru_cache
from typing import NamedTuple

from msgspec import json

from runfold.engine.merging import Span, Stored, widen
from runfold.engine.tables import Entries, Facts, FactTable
from runfold.events import wire
from runfold.events.identifiers import MAX_NAME_LENGTH
from runfold.events.limits import Tally
from runfold.events.repeated import RepeatedFacet
from runfold.names import SEPARATOR
from runfold.stages.contents import Content, content_of
from runfold.stages.names import schema_keys as keys


class Sightings(Stored):
    seen: Span
    by_writer: bool = False


def merge_sightings(a: Sightings, b: Sightings) -> Sightings:
    return Sightings(widen(a.seen, b.seen), a.by_writer or b.by_writer)


def _entries(key: str, _: Sightings) -> Entries:
    name, _separator, content_key = key.rpartition(SEPARATOR)
    return {(keys.SCHEMAS + name, content_key): 0}


SIGHTINGS = FactTable("schema-seen", Sightings, _entries, merge=merge_sightings, recurs=True)


def keep_schema(facts: Facts, dataset: str, content: Content, at: int, by_writer: bool) -> int:
    facts.append((SIGHTINGS, dataset + SEPARATOR + content.key, Sightings((at, at), by_writer)))
    return content.keep(facts, at)


class Schema(NamedTuple):
    content: Content | None
    """JSON [name, type] pairs. None if the facet is deleted."""
    is_typed: bool = False
    is_empty: bool = True
    characters: int = 0
    """How many characters were added by flattening the schema's nested fields."""


def _schema(facet: wire.Schema) -> Schema:
    if facet.deleted:
        return Schema(None)
    tally, flat = Tally(), list[tuple[str, str | None]]()
    pending = [("", field) for field in reversed(facet.fields or ())]
    while pending:
        prefix, field = pending.pop()
        flat.append((name := (prefix + field.name)[:MAX_NAME_LENGTH], field.type))
        if field.fields:
            tally.add_details(0, len(field.fields) * len(name))
            pending += [(name + ".", inner) for inner in reversed(field.fields)]
    return Schema(content_of(json.encode(flat)), any(kind for _, kind in flat), not flat, tally.characters)


def with_partition_columns(schema: Content, partition: str) -> Content:
    """Add a partition's columns, which a producer leaves out when it uses that partition's folder."""
    return _completed(schema, tuple(part.partition("=")[0] for part in partition.split("/") if "=" in part[1:]))


@lru_cache(maxsize=256)
def _completed(schema: Content, columns: tuple[str, ...]) -> Content:
    fields = json.decode(schema.value)
    known = {name.casefold() for name, _ in fields}
    missing = [(name, None) for name in dict.fromkeys(columns) if name.casefold() not in known]
    return content_of(json.encode(fields + missing)) if missing else schema


read_schema = RepeatedFacet("schema", wire.Schema, _schema)
