"""Reading schemas, and telling how two differ."""

from msgspec import json

from runfold.engine.reading import Reader
from runfold.stages.contents import read_content
from runfold.stages.datasets.schema_models import RetypedField, SchemaDifference, SchemaField
from runfold.stages.names.aliases import all_names
from runfold.stages.names.dataset_facts import combined_fact

Fields = list[tuple[str, str | None]]
decode_fields = json.Decoder(Fields).decode


async def current_fields(read: Reader, dataset: str) -> Fields:
    return decode_fields((await combined_fact(read, await all_names(read, dataset))).schema())


async def fields_with_id(read: Reader, id_: int | None) -> Fields | None:
    value = await read_content(read, id_)
    return None if value is None else decode_fields(value)


def field_views(fields: Fields) -> list[SchemaField]:
    return [SchemaField(name=name, type=kind) for name, kind in fields]


def difference(before: Fields | None, after: Fields | None) -> SchemaDifference | None:
    """Find the fields that were added, removed or retyped between two schemas.

    Return None if either schema is unknown, or if they differ only in order, in letter case, or by a missing type.
    """
    if before is None or after is None:
        return None
    old, new = ({name.casefold(): (name, kind) for name, kind in fields} for fields in (before, after))
    retyped = [
        RetypedField(name=name, before=was, after=kind)
        for key, (name, kind) in new.items()
        if kind and key in old and (was := old[key][1]) and was.casefold() != kind.casefold()
    ]
    added = field_views([field for key, field in new.items() if key not in old])
    removed = field_views([field for key, field in old.items() if key not in new])
    return SchemaDifference(added=added, removed=removed, retyped=retyped) if added or removed or retyped else None
