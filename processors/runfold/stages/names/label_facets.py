"""The `ownership` and `tags` facets, as they are stored."""

from runfold.events import wire
from runfold.events.identifiers import MOST_LABELS, kept_text
from runfold.events.secrets import is_secret_name, without_secrets


def owners_of(facet: wire.Ownership) -> tuple[str, ...]:
    return () if facet.deleted else tuple([kept_text(owner.name) for owner in (facet.owners or ())[:MOST_LABELS]])


def tags_of(facet: wire.Tags) -> tuple[str, ...]:
    """Sorted. A column's tag is not its dataset's."""
    if facet.deleted or not facet.tags:
        return ()
    return tuple(sorted({_text(tag.key, tag.value) for tag in facet.tags[:MOST_LABELS] if tag.key and not tag.field}))


def _text(key: str, value: object) -> str:
    """Every tag must have a value, so for a plain one dbt and Spark send "true", and Airflow the key again."""
    key = without_secrets(key)
    value = "" if value is None else without_secrets(value) if isinstance(value, str) else str(value).lower()
    return kept_text(key if value in ("", "true", key) or is_secret_name(key) else f"{key}:{value}")
