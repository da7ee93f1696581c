"""Removing secrets from a stored fact of any table, so that it matches what its events would give today.

Ids that are digests stay as they are, since the text that they were made from is gone or other facts refer to them.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

from msgspec import Struct, msgpack
from msgspec.structs import replace

from runfold.engine.tables import Facts, FactTable
from runfold.events.secrets import is_secret_name, name_without_secrets, without_secrets
from runfold.names import SEPARATOR
from runfold.stages.contents import CONTENTS
from runfold.stages.inventories.facts import PARTS
from runfold.stages.journals.facts import JOURNAL_PAGES
from runfold.stages.names.column_maps import ColumnMap
from runfold.stages.names.dataset_facts import Use, merge_uses
from runfold.stages.names.exposures import EXPOSURES
from runfold.stages.runs.table import RUNS

_Clean = Callable[[str], str]

_SHOWN_AS_SENT = (PARTS, JOURNAL_PAGES)
_SORTED_SETS = frozenset({"edges", "former_names", "partitions", "paths", "sources", "tags"})
_SCHEMA_START, _COLUMN_MAP_START = b"[[", b"\x94"


@lru_cache(maxsize=16_384)
def clean_name(ref: str) -> str:
    """Clean each part of a job's or a dataset's name, or of a key that holds one."""
    return SEPARATOR.join(map(name_without_secrets, ref.split(SEPARATOR)))


def clean_facts(facts: Facts) -> Facts:
    """Return the facts without secrets. Two keys may become one, so merge the result."""
    return [(table, *_clean_fact(table, key, fact)) for table, key, fact in facts]


def _clean_fact(table: FactTable[Any], key: str, fact: Any) -> tuple[str, Any]:
    if table in _SHOWN_AS_SENT:
        return key, fact
    if table is CONTENTS:
        return key, (fact[0], _clean_content(fact[1]))
    clean = without_secrets if table is EXPOSURES else _clean_if_a_name
    return key if table is RUNS else clean_name(key), _clean_value(fact, clean)


def _clean_content(value: bytes) -> bytes:
    """Clean a column map or a SQL text. A schema is shown as it was sent."""
    if value.startswith(_SCHEMA_START):
        return value
    if not value.startswith(_COLUMN_MAP_START):
        return without_secrets(value.decode()).encode()
    columns = msgpack.decode(value, type=ColumnMap)
    steps = tuple(
        tuple(step._replace(description=without_secrets(step.description)) for step in path) for path in columns.steps
    )
    return msgpack.encode(replace(columns, sources=tuple(map(clean_name, columns.sources)), steps=steps))


def _clean_if_a_name(text: str) -> str:
    """Clean a text only if it is a name. Others that `_BY_FIELD` does not list are ids, or are shown as sent."""
    return clean_name(text) if SEPARATOR in text else text


def _clean_tag(tag: str) -> str:
    key = tag.partition(":")[0]
    return key if is_secret_name(key) else without_secrets(tag)


_BY_FIELD: dict[str, _Clean] = {
    **dict.fromkeys(("error", "description", "owners", "version", "revision", "log_url"), without_secrets),
    **dict.fromkeys(("claims", "expected", "actual", "code_version"), without_secrets),
    **dict.fromkeys(("partitions", "paths"), name_without_secrets),
    "tags": _clean_tag,
}


def _clean_value(value: Any, clean: _Clean, is_sorted: bool = False) -> Any:
    if isinstance(value, str):
        return clean(value)
    if isinstance(value, tuple):
        items = tuple([_clean_value(item, clean, is_sorted) for item in value])
        is_set = is_sorted and items != value and all(isinstance(item, str) for item in items)
        return tuple(sorted(set(items))) if is_set else items
    if isinstance(value, dict):
        return _clean_members(value, clean)
    if isinstance(value, Struct):
        fields = ((name, field) for name in value.__struct_fields__ if (field := getattr(value, name)))
        return replace(
            value, **{name: _clean_value(one, _BY_FIELD.get(name, clean), name in _SORTED_SETS) for name, one in fields}
        )
    return value


def _clean_members(members: dict[Any, Any], clean: _Clean) -> dict[Any, Any]:
    """Clean a dictionary, merging the uses of or links to datasets whose names differed only in a secret."""
    cleaned: dict[Any, Any] = {}
    for given_key, given in members.items():
        key, member = _clean_value(given_key, clean), _clean_value(given, clean)
        if key in cleaned and isinstance(member, Use | int):
            member = merge_uses(cleaned[key], member) if isinstance(member, Use) else max(cleaned[key], member)
        cleaned[key] = member
    return cleaned
