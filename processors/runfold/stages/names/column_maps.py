"""A column map says where one dataset's columns come from. The `columnLineage` and `lineage` facets each give one."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from msgspec import msgpack

from runfold.engine.merging import Latest, Stored, later, union
from runfold.engine.tables import Entries, Facts, FactTable
from runfold.events import wire
from runfold.events.identifiers import MAX_NAME_LENGTH, ref_of, safe_excerpt
from runfold.events.literals import masked_sql
from runfold.events.meaning import Meaning
from runfold.events.memo import remembered
from runfold.events.repeated import RepeatedFacet
from runfold.stages.contents import Content, content_of
from runfold.stages.names.column_keys import DECLARED_READERS
from runfold.stages.names.paths import dataset_of

_MOST_LINKS = 100_000
_TOO_MANY = f"column lineage was not kept: a dataset's has more than the limit of {_MOST_LINKS:,} input fields"
_TEXT_LENGTH = 200
_MOST_STEPS = 10


class Step(NamedTuple):
    """One transformation of a column. A text field is empty if the event did not give it."""

    type: str
    subtype: str
    description: str
    masking: bool


Link = tuple[int, str, int]
"""(position in `ColumnMap.sources`, the source's column, position in `ColumnMap.steps`)."""


class ColumnMap(Stored):
    sources: tuple[str, ...]
    steps: tuple[tuple[Step, ...], ...]
    columns: dict[str, tuple[Link, ...]]
    dataset_wide: tuple[Link, ...]


class Lineage(NamedTuple):
    """What was read from one `columnLineage` or `lineage` facet."""

    named: tuple[str, ...] = ()
    content: Content | None = None
    """The encoded `ColumnMap`, or None if the facet links no columns or is too large."""
    is_deleted: bool = False
    is_too_large: bool = False
    lists_datasets: bool = False
    """The `lineage` facet says that its sources are datasets. `columnLineage` also names temporary tables."""

    def keep(self, facts: Facts, meaning: Meaning) -> Latest[int | None]:
        if self.is_too_large:
            meaning.warnings = union(meaning.warnings, (_TOO_MANY,))
        if self.content is not None:
            return meaning.at, self.content.keep(facts, meaning.at)
        return (meaning.at, None) if self.is_deleted or self.is_too_large else None


def _step(given: wire.Transformation) -> Step:
    description = given.description and masked_sql(given.description)[:_TEXT_LENGTH]
    return Step(_word(given.type or ""), _word(given.subtype or ""), description or "", bool(given.masking))


@remembered
def _word(given: str) -> str:
    return safe_excerpt(given, _TEXT_LENGTH).upper()


@remembered
def _column_name(given: str) -> str:
    return safe_excerpt(given, MAX_NAME_LENGTH)


def _source(given: wire.InputField) -> str | None:
    if given.namespace is None or not given.name or given.type not in (None, "DATASET"):
        return None
    is_short = max(len(given.namespace), len(given.name)) <= MAX_NAME_LENGTH
    return ref_of(given.namespace, given.name) if is_short else None


Inputs = tuple[Sequence[wire.InputField], Sequence[wire.Transformation]]
"""A column's input fields, and the transformations to use for any field that gives none of its own."""


def _lineage(columns: Mapping[str, Inputs], dataset_wide: Sequence[wire.InputField]) -> Lineage:
    every = [*dataset_wide, *(one for given, _ in columns.values() for one in given)]
    named = tuple(sorted(set(filter(None, map(_source, every)))))
    if len(every) > _MOST_LINKS:
        return Lineage(named, is_too_large=True)
    if not any(one.field for one in every) and not columns:
        return Lineage(named)
    sources = {name: position for position, name in enumerate(named)}
    steps: dict[tuple[Step, ...], int] = {}

    def links(given: Iterable[wire.InputField], usual: Sequence[wire.Transformation]) -> tuple[Link, ...]:
        found = {
            (
                sources[source],
                _column_name(one.field),
                tuple(map(_step, (one.transformations or usual)[:_MOST_STEPS])),
            )
            for one in given
            if one.field and (source := _source(one))
        }
        return tuple((source, column, steps.setdefault(its, len(steps))) for source, column, its in sorted(found))

    named_columns = {_column_name(name): inputs for name, inputs in columns.items() if name}
    linked = {name: links(*named_columns[name]) for name in sorted(named_columns)}
    wide = links(dataset_wide, ())
    return Lineage(named, content_of(msgpack.encode(ColumnMap(named, tuple(steps), linked, wide))))


def _of_column_lineage(facet: wire.ColumnLineage) -> Lineage:
    def inputs(column: wire.ColumnInputs) -> Inputs:
        kind, text = column.transformationType, column.transformationDescription
        older_form = [wire.Transformation("DIRECT", kind, text, kind == "MASKED")] if kind or text else []
        return column.inputFields or (), older_form

    if facet.deleted:
        return Lineage(is_deleted=True)
    return _lineage({name: inputs(column) for name, column in (facet.fields or {}).items()}, facet.dataset or ())


def _of_dataset_lineage(facet: wire.DatasetLineage) -> Lineage:
    return Lineage(is_deleted=True) if facet.deleted else lineage_of_entry(facet)._replace(lists_datasets=True)


def without_columns(named: tuple[str, ...]) -> Lineage:
    return Lineage(named, content_of(msgpack.encode(ColumnMap(named, (), {}, ()))))


def lineage_of_entry(entry: wire.LineageEntry | wire.DatasetLineage) -> Lineage:
    return _lineage({name: (one.inputs or (), ()) for name, one in (entry.fields or {}).items()}, entry.inputs or ())


read_column_lineage = RepeatedFacet("columnLineage", wire.ColumnLineage, _of_column_lineage)
read_dataset_lineage = RepeatedFacet("lineage", wire.DatasetLineage, _of_dataset_lineage)

Declared = tuple[int, tuple[int | None, tuple[str, ...]]]
"""(time, (the map's content id, the names of its sources))."""


def _entries(name: str, declared: Declared) -> Entries:
    return {(DECLARED_READERS + dataset_of(source), name): 0 for source in declared[1][1]}


DECLARED_MAPS = FactTable[Declared](
    "declared-columns", tuple[int, tuple[int | None, tuple[str, ...]]], _entries, merge=later
)
"""For each dataset name, the latest column map that a dataset event gave. Such a map belongs to no job."""
