"""The `ownership` and `tags` facets, as they are stored."""

from runfold.events import wire
from runfold.events.identifiers import MOST_LABELS, kept_text
from runfold.events.memo import remembered
from runfold.events.secrets import is_secret_name, without_secrets


def owners_of(facet: wire.Ownership) -> tuple[str, ...]:
    return () if facet.deleted else tuple([kept_text(owner.name) for owner in (facet.owners or ())[:MOST_LABELS]])


def tags_of(facet: wire.Tags) -> tuple[str, ...]:
    """Return a facet's tags as sorted text, leaving out tags on columns, which do not apply to the dataset."""
    if facet.deleted or not facet.tags:
        return ()
    tags = [tag for tag in facet.tags[:MOST_LABELS] if tag.key and not tag.field]
    return tuple(sorted({_text(tag.key, _spelled(tag.value)) for tag in tags}))


def _spelled(value: object) -> str:
    return "" if value is None else value if isinstance(value, str) else str(value).lower()


@remembered
def _text(key: str, value: str) -> str:
    """Write a tag as `key:value`, or as just its key if it is a plain tag or its key names a secret.

    The facet requires a value, so producers send a plain tag with "true", or with its key again.
    """
    key, value = without_secrets(key), without_secrets(value)
    return kept_text(key if value in ("", "true", key) or is_secret_name(key) else f"{key}:{value}")
